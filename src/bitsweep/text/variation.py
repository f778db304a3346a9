"""Nondeterminism across a sweep, in sentences: from which size, how large, and under which settings."""

from __future__ import annotations

from bitsweep.results import Results, Series
from bitsweep.text import phrases
from bitsweep.text.groups import GroupNamer


def sentences(results: Results, ran: list[Series], label: str) -> list[str]:
    varying = [series for series in ran if series.nondeterministic_from is not None]
    if not varying:
        return []
    first = min(series.nondeterministic_from or 0 for series in varying)
    size = phrases.magnitude(series.variation for series in varying if series.variation)
    where = f"nondeterministic, from {label} {first}{size and f' ({size})'}"
    if len(ran) == 1:
        return [f"The result is {where}."]
    which = "" if len(varying) == len(ran) else f": only {GroupNamer(ran).name(varying)}"
    verb = "is" if len(varying) == 1 else "are"
    cures = _cures(results)
    return [
        f"Of {len(ran):,} series, {len(varying):,} {verb} {where}{which}.",
        *([f"With {phrases.listed(cures, last='or')} the bits repeated."] if cures else []),
    ]


def _cures(results: Results) -> list[str]:
    """List the settings that alone turn a varying series into a steady one, wherever they were tried."""
    by_id = {series.id: series for series in results.series}
    cures: dict[str, bool] = {}
    for crossing in results.crossings:
        sides = [by_id[name] for name in crossing.series]
        for own, other, value in zip(sides, reversed(sides), crossing.values, strict=True):
            if crossing.status == "nondeterministic" and other.nondeterministic_from is not None:
                is_steady = own.nondeterministic_from is None and other.nondeterministic_from in own.digests
                setting = phrases.settings({crossing.axis: value})
                cures[setting] = cures.get(setting, True) and is_steady
    return [setting for setting, always in cures.items() if always]
