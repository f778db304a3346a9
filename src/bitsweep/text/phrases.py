"""Findings in words, for every place that shows them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from bitsweep.core import ranges
from bitsweep.method import patterns
from bitsweep.protocol.settings import as_typed
from bitsweep.results import Crossing, Difference, Pattern, Results, Series, Threshold


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 or noun.endswith("series") else "s")


def listed(items: Iterable[object], most: int = 6, last: str = "and") -> str:
    """Such as "a, b and c"."""
    words = [str(item) for item in items]
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def lower(sentence: str) -> str:
    """A sentence, to follow a comma or a colon."""
    return sentence[:1].lower() + sentence[1:]


value = as_typed


def settings(values: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={as_typed(setting)}" for name, setting in values.items())


def verdict(name: str | None) -> str:
    return (name or "").replace("_", " ")


def _stretch(stretch: patterns.Stretch, end: int) -> str:
    if not stretch.period:
        return str(stretch.first)
    until = f" to {stretch.last}" if stretch.last + stretch.period <= end else ""
    if stretch.period == 1:
        return f"every size from {stretch.first}{until}"
    start = ", ".join(str(stretch.first + offset) for offset in stretch.offsets)
    return f"{start}, then every {stretch.period}{until}"


def _fits(threshold: Threshold, pattern: Pattern) -> bool:
    """Whether a change past the end of a pattern is what the pattern would give."""
    due = patterns.following(pattern, threshold.previous) <= threshold.size
    tail = not pattern.last_rows_only or patterns.last_rows(threshold, pattern.period)
    return threshold.size > pattern.last and due and tail


def thresholds(one: Series, most: int = 8) -> str:
    """Such as "2, 4, then every 4, last rows only". Changes that were not narrowed to one size come last."""
    pattern = one.pattern
    fitting = {t.size for t in one.thresholds if pattern and one.search == "adaptive" and _fits(t, pattern)}
    others = [t for t in one.thresholds if t.size not in fitting]
    stretches = patterns.fold([t.size for t in others if t.previous == t.size - 1])
    loose = [t for t in others if t.previous != t.size - 1]
    parts = []
    for stretch in stretches[:most]:
        parts.append(_stretch(stretch, one.measured[-1][1]))
        if pattern and pattern.first == stretch.first:
            if pattern.last_rows_only:
                parts[-1] += ", last rows only" if stretch is stretches[-1] else " (last rows only)"
            if fitting:
                parts[-1] += f" ({len(fitting):,} sampled changes up to {max(fitting)} fit that period)"
    if stretches[most:]:
        parts.append(f"and {sum(s.count for s in stretches[most:]):,} more up to {stretches[-1].last}")
    if len(loose) > 3:
        parts.append(f"{len(loose)} gaps between measured sizes from {loose[0].previous} to {loose[-1].size}")
    else:
        parts += [f"somewhere in {t.previous + 1}..{t.size}" for t in loose]
    return ", ".join(parts)


def crossing_sizes(crossing: Crossing) -> str:
    """Where two series differ. A span that holds unmeasured sizes is never given as a plain range."""
    differs, compared = crossing.differs, crossing.compared
    if differs == compared and ranges.count(compared) > 1:
        return "every size" if len(compared) == 1 else "every measured size"
    first = differs[0][0]
    if len(differs) > 1 and differs == tuple((max(a, first), b) for a, b in compared if b >= first):
        return f"every measured size from {first}"
    if len(differs) <= 6:
        return ranges.text(differs)
    later = sum(b - max(a, first) + 1 for a, b in compared if b >= first)
    return f"{ranges.count(differs):,} of the {later:,} measured sizes from {first}"


def magnitude(differences: Iterable[Difference]) -> str:
    """Such as "up to 3.9 eps, an argmax flips"; empty where nothing was measured."""
    found = list(differences)
    parts = []
    eps = [d.max_eps for d in found if d.max_eps is not None]
    largest = max((d.max_abs for d in found if d.max_abs is not None), default=None)
    if eps and largest:
        parts.append(
            f"up to {max(eps):.2g} eps" if max(eps) < 100 else f"up to {largest:.2g} ({max(eps):.1e} eps)"
        )
    elif largest:
        parts.append(f"up to {largest:.3g}")
    elif largest == 0 and not any(d.dtypes or d.nonfinite for d in found):
        parts.append("only in signs of zero or non-finite values")
    if any(d.argmax_flips for d in found):
        parts.append("an argmax flips")
    parts += [f"output {a} becomes {b}" for a, b in dict.fromkeys(d.dtypes for d in found if d.dtypes)][:1]
    parts += [
        f"non-finite values go from {d.nonfinite[0]} to {d.nonfinite[1]}" for d in found if d.nonfinite
    ][:1]
    return ", ".join(parts)


def changed_fields(differences: Iterable[Difference]) -> str:
    """The output fields that changed; empty where the output is a single array."""
    names = list(dict.fromkeys(name for difference in differences for name in difference.fields))
    return "" if names == ["output"] else listed(names, 3)


def at(label: str, sizes: str) -> str:
    """Such as "batch size 2, 4" or "every batch size from 3"."""
    worded = re.match(r"(every|[\d,]+ of the [\d,]+) (measured )?size", sizes)
    return sizes.replace("size", label, 1) if worded else f"{label} {sizes}"


def finding(one: Series) -> str:
    """What a series shows, without its magnitude or verdict."""
    if one.status != "ok":
        return f"{one.status}: {one.reason}"
    parts = []
    if one.thresholds:
        fields = changed_fields(one.thresholds)
        parts.append(f"bits{fields and ' of '}{fields} change at {at(one.label, thresholds(one))}")
    if one.nondeterministic_from is not None:
        parts.append(f"nondeterministic from {one.label} {one.nondeterministic_from}")
    if parts:
        return "; ".join(parts)
    if one.verdict == "no_change":
        return f"no change with {one.label}"
    return "compared across settings only" if one.verdict == "not_compared" else "undetermined"


def coverage(measured: ranges.Ranges) -> str:
    if len(measured) <= 3:
        return ranges.text(measured)
    return f"{ranges.count(measured):,} sizes in {measured[0][0]}..{measured[-1][1]}"


def errors(one: Series) -> str:
    sizes = ranges.text(ranges.of(error.size for error in one.errors))
    return f"raised at {one.label} {sizes}: {one.errors[0].message}"


def series(one: Series) -> str:
    if one.status != "ok":
        return f"{one.task}: {finding(one)}"
    size = magnitude(one.thresholds)
    lines = [
        f"{one.task}: {finding(one)}{size and f' ({size})'}.",
        f"Verdict: {verdict(one.verdict)}. {one.evidence or ''}".strip(),
    ]
    if one.position_dependent:
        lines.append("A row's bits depend on its position among the rows.")
    if one.errors:
        lines.append(f"It {errors(one)}")
    lines.append(
        f"Measured {coverage(one.measured)} on {counted(one.trials, 'trial')}; {settings(one.settings)}."
    )
    return "\n".join(lines)


def results(sweep: Results, most: int = 20) -> str:
    differing = sum(crossing.status == "differs" for crossing in sweep.crossings)
    lines = [
        f"Sweep {sweep.id}{'' if sweep.complete else ' (incomplete)'}: {counted(len(sweep.series), 'series')}, "
        f"{differing} of {counted(len(sweep.crossings), 'crossing')} differ"
    ]
    lines += [f"  {one.task} {settings(one.settings)}: {finding(one)}" for one in sweep.series[:most]]
    if len(sweep.series) > most:
        lines.append(f"  and {len(sweep.series) - most:,} more in .series")
    return "\n".join(lines)
