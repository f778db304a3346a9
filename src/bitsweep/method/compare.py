"""What moved between two sweeps. Nothing is claimed of a size that only one of them measured."""

from __future__ import annotations

import json
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from itertools import product
from typing import Any

from bitsweep.core import ranges
from bitsweep.core.ranges import Ranges, common, without
from bitsweep.results import Results, Series, Threshold

Pair = tuple[Series, Series]


@dataclass(frozen=True, kw_only=True)
class Change:
    """How a series of the second sweep stands to its match in the first. Every pair is (first, second)."""

    task: str
    settings: dict[str, Any]
    series: tuple[str, str]
    status: tuple[str, str] | None = None
    verdict: tuple[str | None, str | None] | None = None
    appeared: tuple[int, ...] = ()
    vanished: tuple[int, ...] = ()
    moved: tuple[tuple[int, int], ...] = ()
    # Sizes whose outputs differ, though the inputs are the same.
    bits: Ranges = ranges.EMPTY
    # Sizes that raise on one side and run on the other.
    errors: Ranges = ranges.EMPTY
    # Thresholds of one side at sizes that the other passed over.
    unchecked: tuple[int, ...] = ()
    # Why the bits cannot be compared: "inputs", "trials", "sizes" or "nondeterministic".
    unknown: str | None = None

    @property
    def differs(self) -> bool:
        return any(
            (self.status, self.verdict, self.appeared, self.vanished, self.moved, self.bits, self.errors)
        )


@dataclass(frozen=True, kw_only=True)
class CrossingChange:
    """`series` names the two sides in the second sweep; `differs` holds the sizes in each sweep."""

    axis: str
    values: tuple[Any, Any]
    series: tuple[str, str]
    differs: tuple[Ranges, Ranges]


@dataclass(frozen=True, kw_only=True)
class EnvironmentChange:
    name: str
    values: tuple[Any, Any]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The whole of `bitsweep compare --json`. `status` is "same", "differs" or "cannot_tell"."""

    status: str
    # Why it cannot tell.
    reason: str | None
    sweeps: tuple[str, str]
    # Matched series that ran on at least one side.
    compared: int
    # Sizes of those series that were measured in both sweeps, and in only one.
    cells: int
    cells_on_one_side: int
    changes: tuple[Change, ...]
    crossings: tuple[CrossingChange, ...]
    only_in_first: tuple[str, ...]
    only_in_second: tuple[str, ...]
    environment: tuple[EnvironmentChange, ...]


def compare(first: Results, second: Results) -> Comparison:
    pairs = [pair for pair in match(first, second) if any(side.status != "unsupported" for side in pair)]
    found = [_change(*pair) for pair in pairs]
    changes = tuple(change for change in found if change.differs or change.unknown or change.unchecked)
    alone = _unmatched(first, {a.id for a, _ in pairs}), _unmatched(second, {b.id for _, b in pairs})
    cells = sum(ranges.count(common(a.measured, b.measured)) for a, b in pairs)
    differs = any(alone) or any(change.differs for change in changes)
    reason = _doubt(first, second, found, cells, differs)
    return Comparison(
        status="cannot_tell" if reason else "differs" if differs else "same",
        reason=reason,
        sweeps=(first.id, second.id),
        compared=len(pairs),
        cells=cells,
        cells_on_one_side=sum(ranges.count(side.measured) for pair in pairs for side in pair) - 2 * cells,
        changes=changes,
        crossings=tuple(_crossings(first, second, found)),
        only_in_first=alone[0],
        only_in_second=alone[1],
        environment=_environment(first, second, pairs),
    )


def match(first: Results, second: Results) -> Iterator[Pair]:
    """By task and settings. Among several hardware classes: the same class, the same chips, then the rest."""
    groups: dict[str, tuple[list[Series], list[Series]]] = defaultdict(lambda: ([], []))
    for side, sweep in enumerate((first, second)):
        for series in sweep.series:
            groups[json.dumps([series.task, series.settings], sort_keys=True)][side].append(series)

    def chips(sweep: Results, series: Series) -> object:
        hardware = sweep.hardware.get(series.hardware or "")
        return hardware and (hardware.cpu, hardware.gpu)

    rules: list[Callable[[Series, Series], bool]] = [
        lambda a, b: a.hardware == b.hardware,
        lambda a, b: chips(first, a) == chips(second, b),
        lambda a, b: True,
    ]
    for left, right in groups.values():
        for alike in rules:
            pairs = [pair for pair in product(left, right) if alike(*pair)]
            yield from pairs
            left = [a for a in left if not any(a is pair[0] for pair in pairs)]
            right = [b for b in right if not any(b is pair[1] for pair in pairs)]


def _unmatched(sweep: Results, matched: set[str]) -> tuple[str, ...]:
    return tuple(s.id for s in sweep.series if s.id not in matched and s.status != "unsupported")


def _doubt(first: Results, second: Results, found: list[Change], cells: int, differs: bool) -> str | None:
    for name, sweep in (("first", first), ("second", second)):
        if not sweep.complete:
            return f"the {name} sweep is incomplete"
    if not found:
        return "the sweeps share no series"
    if not cells:
        return "no size of a series was measured in both sweeps"
    # That a series still does not repeat its bits is a finding, and must not block the others for ever.
    unknown = [change.unknown for change in found if change.unknown]
    if not differs and (set(unknown) - {"nondeterministic"} or len(unknown) == len(found)):
        return "the bits of some series cannot be compared"
    return None


def _change(a: Series, b: Series) -> Change:
    named: dict[str, Any] = {"task": a.task, "settings": a.settings, "series": (a.id, b.id)}
    if a.status != b.status:
        return Change(**named, status=(a.status, b.status))
    if a.status != "ok":
        return Change(**named)
    (vanished, hidden_from_b), (appeared, hidden_from_a) = _missing(a, b), _missing(b, a)
    kept = sorted({t.size for t in a.thresholds} & {t.size for t in b.thresholds})
    moved = _moved(vanished, appeared, kept)
    sources, targets = {old for old, _ in moved}, {new for _, new in moved}
    digested = a.digests.keys() & b.digests.keys()
    bits = ranges.of(size for size in digested if a.digests[size] != b.digests[size])
    unknown = None
    if bits and (a.trials != b.trials or a.inputs_digest != b.inputs_digest):
        unknown, bits = "trials" if a.trials != b.trials else "inputs", ranges.EMPTY
    elif a.verdict == b.verdict == "nondeterministic":
        unknown = "nondeterministic"
    elif not common(a.measured, b.measured):
        unknown = "sizes"
    rejudged = a.verdict != b.verdict and (
        a.measured == b.measured or vanished or appeared or _rejudged(a, b)
    )
    return Change(
        **named,
        verdict=(a.verdict, b.verdict) if rejudged else None,
        appeared=tuple(size for size in appeared if size not in targets),
        vanished=tuple(size for size in vanished if size not in sources),
        moved=tuple(moved),
        bits=bits,
        errors=ranges.merge([*_raising(a, b), *_raising(b, a)]),
        unchecked=tuple(sorted({*hidden_from_a, *hidden_from_b})),
        unknown=unknown,
    )


def _missing(one: Series, other: Series) -> tuple[list[int], list[int]]:
    """The thresholds of one that the other is known to lack, and those whose sizes it passed over."""
    ends = [threshold.size for threshold in other.thresholds]

    def overlapped(threshold: Threshold) -> bool:
        after = bisect_left(ends, threshold.previous + 1)
        return after < len(ends) and other.thresholds[after].previous < threshold.size

    lacking, passed = [], []
    low, high = min(other.digests, default=0), max(other.digests, default=0)
    for threshold in one.thresholds:
        if overlapped(threshold):
            continue
        if threshold.previous in other.digests and threshold.size in other.digests:
            lacking.append(threshold.size)
        elif low <= threshold.previous and threshold.size <= high:
            passed.append(threshold.size)
    return lacking, passed


def _moved(vanished: list[int], appeared: list[int], kept: list[int]) -> list[tuple[int, int]]:
    """Between two thresholds that stayed, as many vanishing as appearing count as moves."""
    between: dict[int, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, sizes in enumerate((vanished, appeared)):
        for size in sizes:
            between[bisect_left(kept, size)][side].append(size)
    return [
        move for old, new in between.values() if len(old) == len(new) for move in zip(old, new, strict=True)
    ]


def _rejudged(a: Series, b: Series) -> bool:
    """Whether series that cover other sizes disagree in a verdict at sizes that both measured."""
    verdicts = {(t.previous, t.size): t.verdict for t in a.thresholds}
    return any(verdicts.get((t.previous, t.size), t.verdict) != t.verdict for t in b.thresholds) or any(
        one.nondeterministic_from in other.digests for one, other in ((a, b), (b, a))
    )


def _raising(one: Series, other: Series) -> Ranges:
    return common(ranges.of(error.size for error in one.errors), other.measured)


def _crossings(first: Results, second: Results, found: list[Change]) -> Iterator[CrossingChange]:
    earlier = {change.series[1]: change.series[0] for change in found if not change.unknown}
    changed = {change.series[1] for change in found if change.bits}
    decided = ("same", "differs")
    before = {frozenset(c.series): c for c in first.crossings if c.status in decided}
    for new in second.crossings:
        old = before.get(frozenset(earlier.get(side, "") for side in new.series))
        if old and new.status in decided and changed.intersection(new.series):
            differs = (common(old.differs, new.compared), common(new.differs, old.compared))
            if without(*differs) or without(*reversed(differs)):
                yield CrossingChange(axis=new.axis, values=new.values, series=new.series, differs=differs)


def _facts(sweep: Results, series: Series) -> dict[str, Any]:
    facts: dict[str, Any] = {"bitsweep": sweep.version, "seed": sweep.seed}
    if hardware := sweep.hardware.get(series.hardware or ""):
        facts |= {"cpu": hardware.cpu, "gpu": hardware.gpu, "driver": hardware.driver}
        facts |= {"instructions": " ".join(hardware.instructions), "python": hardware.python}
        facts |= {f"env.{name}": text for name, text in hardware.environment.items()} | hardware.libraries
    facts |= series.libraries | {f"effective.{name}": value for name, value in series.effective.items()}
    return facts | (asdict(series.fingerprint) if series.fingerprint else {})


def _environment(first: Results, second: Results, pairs: list[Pair]) -> tuple[EnvironmentChange, ...]:
    found: dict[str, EnvironmentChange] = {}
    for a, b in pairs:
        if a.status == b.status == "ok":
            old, new = _facts(first, a), _facts(second, b)
            for name in old | new:
                if (values := (old.get(name), new.get(name)))[0] != values[1]:
                    found.setdefault(repr((name, values)), EnvironmentChange(name=name, values=values))
    return tuple(found.values())
