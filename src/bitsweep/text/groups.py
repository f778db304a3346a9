"""Naming a group of series by the fewest settings that tell it from the rest.

A name is a list of filters. A filter gives some settings a few values each, and fits the series that have
one of those values for every such setting. To make one, start with all the settings of one series of the group.
Take each setting in turn, the last first: drop it if no series outside the group would then fit, and else let
it take every value of the group that lets no such series in. Series that the filter misses get the next one.

For example, in a sweep of framework=torch,numpy and threads=1,2,4, take the group of torch at 1 and 2 threads.
The start is "torch threads=1". Without `threads`, torch at 4 would fit, so it widens to 1,2. Without
`framework`, NumPy would fit, so it stays. The name is "torch threads=1,2". The search is greedy: a name fits
no series outside its group, but a shorter one may exist.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from bitsweep.protocol.settings import HARDWARE, VARIABLE, as_typed
from bitsweep.results import Series

# A series' task, hardware class and settings, as they are shown.
_Values = dict[str, str]
# The values that fit, by setting. None stands for a series that lacks the setting.
_Filter = dict[str, list[str | None]]

# Their values speak for themselves.
_BARE = ("task", "framework", "device", "dtype")


class GroupNamer:
    def __init__(self, everyone: Sequence[Series]) -> None:
        self._everyone = everyone

    @cached_property
    def _names(self) -> list[str]:
        return list(dict.fromkeys(name for series in self._everyone for name in series.settings))

    @cached_property
    def _values(self) -> dict[str, _Values]:
        return {series.id: _shown_values(series, self._names) for series in self._everyone}

    @cached_property
    def _varying(self) -> list[str]:
        return [
            name
            for name in ("task", *self._names, HARDWARE)
            if len({values.get(name) for values in self._values.values()}) > 1
        ]

    def needs_name(self, group: Sequence[Series]) -> bool:
        """Tell whether some series lies outside the group, and settings can tell series apart."""
        return bool(self._varying and self._outside(group))

    def name(self, group: Sequence[Series], most: int = 2) -> str:
        """Name a group by at most `most` filters, and count the series that those miss."""
        outside = self._outside(group)
        unnamed = [self._values[series.id] for series in group]
        parts: list[str] = []
        while unnamed and len(parts) < most:
            chosen = self._widest_filter(unnamed, outside)
            parts.append(" ".join(_words(name, values) for name, values in chosen.items()) or "all")
            unnamed = [values for values in unnamed if not _fits(values, chosen)]
        return ", or ".join(parts) + (f", and {len(unnamed):,} more" if unnamed else "")

    def which(self, group: Sequence[Series]) -> str:
        """Return "for" the group or "except for" the rest, whichever is shorter; or nothing, if there is no rest."""
        if not self.needs_name(group):
            return ""
        inside = {series.id for series in group}
        rest = [series for series in self._everyone if series.id not in inside]
        return min(f"for {self.name(group)}", f"except for {self.name(rest)}", key=len)

    def _outside(self, group: Sequence[Series]) -> list[_Values]:
        inside = {series.id for series in group}
        return [values for name, values in self._values.items() if name not in inside]

    def _widest_filter(self, unnamed: list[_Values], outside: list[_Values]) -> _Filter:
        chosen: _Filter = {name: [unnamed[0].get(name)] for name in self._varying}
        for name in reversed(self._varying):
            rest = {other: values for other, values in chosen.items() if other != name}
            barred = {values.get(name) for values in outside if _fits(values, rest)}
            if barred:
                wanted = dict.fromkeys(values.get(name) for values in unnamed if _fits(values, rest))
                chosen[name] = [value for value in wanted if value not in barred] or chosen[name]
            else:
                del chosen[name]
        return chosen


def _shown_values(series: Series, names: list[str]) -> _Values:
    # Where a setting was left at its default, the value in force says more than "default".
    values = {name: series.effective[name] for name in names if name in series.effective} | series.settings
    return {"task": series.task, HARDWARE: series.hardware or "none"} | {
        name: "unset" if value is None and name.startswith(VARIABLE) else _short(as_typed(value))
        for name, value in values.items()
    }


def _short(text: str, most: int = 40) -> str:
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-most // 2 :]}"


def _fits(values: _Values, chosen: _Filter) -> bool:
    return all(values.get(name) in allowed for name, allowed in chosen.items())


def _words(name: str, values: list[str | None]) -> str:
    shown = ["default" if value is None else value for value in values]
    text = ",".join(shown) if len(shown) <= 6 else f"{','.join(shown[:4])} (+{len(shown) - 4})"
    return text if name in _BARE else f"{name}={text}"
