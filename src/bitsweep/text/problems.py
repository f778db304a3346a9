"""Series that compute the same thing from the same inputs, and so can be ranked against each other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from bitsweep.protocol.settings import PARAM, as_typed
from bitsweep.results import Crossing, Results, Series
from bitsweep.text import phrases
from bitsweep.text.findings import grouped, measured
from bitsweep.text.groups import GroupNamer


@dataclass(frozen=True)
class Problem:
    title: str
    series: Sequence[Series]
    crossings: Sequence[Crossing]

    @property
    def iterates(self) -> bool:
        return self.series[0].iterates

    def name(self, group: Sequence[Series]) -> str:
        """Name a group, as in "numpy and opencl fma=false". A setting means little without its framework."""
        everyone = grouped(self.series, _framework)
        parts = []
        for framework, own in grouped(group, _framework).items():
            words = [framework] if len(everyone) > 1 else []
            words += (
                [GroupNamer(everyone[framework]).name(own)] if len(own) < len(everyone[framework]) else []
            )
            parts.append(" ".join(words) or "every series")
        return phrases.listed(parts)


def _framework(series: Series) -> str:
    return str(series.settings["framework"])


def _defining(series: Series) -> set[str]:
    """List the settings that change the problem itself, and not only how it is computed."""
    return {
        as_typed(value) if name == "dtype" else phrases.settings({name: value})
        for name, value in series.settings.items()
        if name == "dtype" or name.startswith(PARAM)
    }


def titles(results: Results) -> dict[str, str]:
    """Name each series' problem, by the series' id: its task, and the dtype and params where those vary."""
    named: dict[str, str] = {}
    for task, own in grouped(measured(results), lambda series: series.task).items():
        common = set.intersection(*map(_defining, own))
        named |= {series.id: " ".join([task, *sorted(_defining(series) - common)]) for series in own}
    return named


def problems(results: Results) -> list[Problem]:
    crossings = grouped(results.crossings, lambda crossing: crossing.series[0])
    named, separate = titles(results), []
    for (title, _), members in grouped(measured(results), lambda s: (named[s.id], s.inputs_digest)).items():
        ids = {series.id for series in members}
        inside = [c for series in members for c in crossings[series.id] if c.series[1] in ids]
        separate.append(Problem(title, members, inside))
    return separate
