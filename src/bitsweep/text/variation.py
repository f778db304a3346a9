"""Nondeterminism across a sweep, in sentences: from which size, how large, and under which settings."""

from __future__ import annotations

from bitsweep.results import Results, Series
from bitsweep.text import labels, phrases
from bitsweep.text.groups import GroupNamer


def sentences(results: Results, ran: list[Series], label: str) -> list[str]:
    varying = [series for series in ran if series.nondeterministic_from is not None]
    if not varying:
        return []
    first = min(series.nondeterministic_from or 0 for series in varying)
    gaps = [series.variation.max_abs or 0 for series in varying if series.variation]
    size = f", by up to {max(gaps):.2g}" if any(gaps) else ""
    where = f"The bits vary from run to run, from {labels.at(label, first)}"
    which = "" if len(varying) == len(ran) else f", only for {GroupNamer(ran).name(varying)}"
    return [f"{where}{size}{which}.", *cures(results)]


def cures(results: Results) -> list[str]:
    found = _cures(results)
    return [f"With {phrases.listed(found, last='or')} the bits repeated."] if found else []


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
