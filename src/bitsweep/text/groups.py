"""Naming a set of series by the fewest settings that tell it from the rest."""

from __future__ import annotations

from collections.abc import Sequence

from bitsweep.protocol.settings import as_typed
from bitsweep.results import Series

Labels = dict[str, str]

# The name of a group that leaves no series out.
ALL = "all"

# Their values speak for themselves.
_BARE = ("task", "framework", "device", "dtype")


class GroupNamer:
    def __init__(self, everyone: Sequence[Series]) -> None:
        names = dict.fromkeys(name for one in everyone for name in one.settings)
        self._labels = {one.id: _labels(one, list(names)) for one in everyone}
        self._names = [name for name in ("task", *names, "hardware") if len(self._values(name)) > 1]

    def _values(self, name: str) -> set[str | None]:
        return {labels.get(name) for labels in self._labels.values()}

    def name(self, group: Sequence[Series], most: int = 2) -> str:
        """Such as "torch float32 threads=1,2". Every series that the words fit is in the group."""
        inside = {one.id for one in group}
        outside = [labels for name, labels in self._labels.items() if name not in inside]
        left = [self._labels[one.id] for one in group]
        parts: list[str] = []
        while left and len(parts) < most:
            box = self._box(left, outside)
            parts.append(" ".join(_words(name, values) for name, values in box.items()) or ALL)
            left = [labels for labels in left if not _fits(labels, box)]
        return ", or ".join(parts) + (f", and {len(left):,} more series" if left else "")

    def _box(self, left: list[Labels], outside: list[Labels]) -> dict[str, list[str | None]]:
        """Start from one series' settings; drop or widen each as far as no outsider comes in."""
        box: dict[str, list[str | None]] = {name: [left[0].get(name)] for name in self._names}
        for name in reversed(self._names):
            rest = {other: values for other, values in box.items() if other != name}
            barred = {labels.get(name) for labels in outside if _fits(labels, rest)}
            if barred:
                wanted = dict.fromkeys(labels.get(name) for labels in left if _fits(labels, rest))
                box[name] = [value for value in wanted if value not in barred] or box[name]
            else:
                del box[name]
        return box


def _labels(one: Series, names: list[str]) -> Labels:
    # Where a setting was left at its default, the value in force says more than "default".
    values = {name: one.effective[name] for name in names if name in one.effective} | one.settings
    return {"task": one.task, "hardware": one.hardware or "none"} | {
        name: "unset" if value is None and name.startswith("env.") else _short(as_typed(value))
        for name, value in values.items()
    }


def _short(text: str, most: int = 40) -> str:
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-most // 2 :]}"


def _fits(labels: Labels, box: dict[str, list[str | None]]) -> bool:
    return all(labels.get(name) in values for name, values in box.items())


def _words(name: str, values: list[str | None]) -> str:
    shown = ["default" if value is None else value for value in values]
    text = ",".join(shown) if len(shown) <= 6 else f"{','.join(shown[:4])} (+{len(shown) - 4})"
    return text if name in _BARE else f"{name}={text}"
