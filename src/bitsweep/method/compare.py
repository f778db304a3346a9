"""What moved between two sweeps.

Series are matched by task and settings, and not by id, since an id includes the hardware class and an upgrade
changes that. Each matched pair is then compared in two ways. Its digests show whether the outputs changed, but
only if the inputs and the number of trials did not. Its thresholds are compared as intervals (previous, size],
because a sweep may have passed over sizes. Nothing is claimed of a size that only one sweep measured.

For example, let the first sweep measure 1..16 and have thresholds at 2, 4 and 6.

    the second measured   its thresholds   what is reported
    1..16                 2, 4, 9          6 moved to 9: one vanished and one appeared, after the same kept one
    1..4, 8, 16           2, 4, 8          nothing: (4, 8] holds the change at 6
    1..4, 8, 16           2, 4             6 is unchecked: 5 and 6 did not run, and 4 and 8 may agree by chance

A command has no thresholds or inputs. Its digests give the first step at which the runs part, and those of its files
follow the last step's. A run that ends sooner differs, unless it was `size=` that ended it.

The answer is "cannot_tell" where "same" would promise more than was measured. `Doubt` lists the cases.
"""

from __future__ import annotations

import json
import operator
import shlex
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Any, Literal, NamedTuple

from bitsweep.core import ranges
from bitsweep.core.ranges import Ranges, common, without
from bitsweep.core.redaction import redact
from bitsweep.method import hashing
from bitsweep.protocol.commands import of_files, without_files
from bitsweep.protocol.settings import VARIABLE
from bitsweep.results import Command, Results, Series, Status, Threshold, Verdict

# A series of the first sweep, and its match in the second.
Pair = tuple[Series, Series]

ComparisonStatus = Literal["same", "differs", "cannot_tell"]
# Why it cannot tell.
Doubt = Literal["first_incomplete", "second_incomplete", "no_shared_series", "no_shared_size", "bits_unknown"]
# Why the bits of a pair cannot be compared, or not at every size.
Unknown = Literal["inputs", "trials", "sizes", "nondeterministic", "step_kinds", "unsteady_files"]


@dataclass(frozen=True, kw_only=True)
class SeriesChange:
    """How a series of the second sweep differs from its match in the first. Every pair is (first, second)."""

    task: str
    settings: dict[str, Any]
    series: tuple[str, str]
    status: tuple[Status, Status] | None = None
    verdict: tuple[Verdict | None, Verdict | None] | None = None
    appeared: tuple[int, ...] = ()
    vanished: tuple[int, ...] = ()
    moved: tuple[tuple[int, int], ...] = ()
    # Sizes whose outputs differ, though the inputs are the same.
    bits: Ranges = ranges.EMPTY
    # Sizes that raise on one side and run on the other.
    errors: Ranges = ranges.EMPTY
    # Thresholds of one side at sizes that the other passed over.
    unchecked: tuple[int, ...] = ()
    unknown: Unknown | None = None
    # The bits are equal, and another release of bitsweep read them differently. That is no difference.
    is_note: bool = False
    # For a command: the steps that each run took, if one ended by itself before the other; and whether its files differ.
    steps: tuple[int, int] | None = None
    files: bool = False

    @property
    def differs(self) -> bool:
        thresholds = self.appeared or self.vanished or self.moved
        return not self.is_note and any(
            (self.status, self.verdict, thresholds, self.bits, self.errors, self.steps, self.files)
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
    """The whole of `bitsweep compare --json`, which gives `doubt` in words, as "reason"."""

    status: ComparisonStatus
    doubt: Doubt | None
    sweeps: tuple[str, str]
    # Matched series that ran on at least one side.
    compared: int
    # Sizes of those series that were measured in both sweeps, and in only one.
    cells: int
    cells_on_one_side: int
    changes: tuple[SeriesChange, ...]
    crossings: tuple[CrossingChange, ...]
    only_in_first: tuple[str, ...]
    only_in_second: tuple[str, ...]
    environment: tuple[EnvironmentChange, ...]


def compare(first: Results, second: Results) -> Comparison:
    pairs = [pair for pair in match(first, second) if any(side.status != "unsupported" for side in pair)]
    compared = [_change(*pair, first.version == second.version) for pair in pairs]
    changes = tuple(
        change
        for change in compared
        if change.differs or change.unknown or change.unchecked or change.is_note
    )
    alone = _unmatched(first, {a.id for a, _ in pairs}), _unmatched(second, {b.id for _, b in pairs})
    cells = sum(ranges.count(common(a.measured, b.measured)) for a, b in pairs)
    differs = any(alone) or any(change.differs for change in changes)
    doubt = _doubt(first, second, compared, cells, differs)
    return Comparison(
        status="cannot_tell" if doubt else "differs" if differs else "same",
        doubt=doubt,
        sweeps=(first.id, second.id),
        compared=len(pairs),
        cells=cells,
        cells_on_one_side=sum(ranges.count(side.measured) for pair in pairs for side in pair) - 2 * cells,
        changes=changes,
        crossings=tuple(_crossings(first, second, compared)),
        only_in_first=alone[0],
        only_in_second=alone[1],
        environment=_environment(first, second, pairs),
    )


def match(first: Results, second: Results) -> Iterator[Pair]:
    """Pair the series that have the same task and settings.

    Where several hardware classes ran them, pair those of one class first, then those with the same CPU and
    GPU, and then each that is left with every other. Two commands match whatever their scripts are called.
    """
    are_commands = all(any(series.command for series in sweep.series) for sweep in (first, second))
    groups: dict[str, tuple[list[Series], list[Series]]] = defaultdict(lambda: ([], []))
    for side, sweep in enumerate((first, second)):
        for series in sweep.series:
            task = None if are_commands else series.task
            groups[json.dumps([task, series.settings], sort_keys=True)][side].append(series)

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


def _doubt(
    first: Results, second: Results, compared: list[SeriesChange], cells: int, differs: bool
) -> Doubt | None:
    if not first.complete:
        return "first_incomplete"
    if not second.complete:
        return "second_incomplete"
    if not compared:
        return "no_shared_series"
    if not cells:
        return "no_shared_size"
    # That a series still does not repeat its bits is a finding, and must not block the others for ever.
    unknown = [change.unknown for change in compared if change.unknown]
    if not differs and (set(unknown) - {"nondeterministic"} or len(unknown) == len(compared)):
        return "bits_unknown"
    return None


def _change(a: Series, b: Series, same_release: bool) -> SeriesChange:
    agree = operator.eq if same_release else hashing.agree
    unchanged = SeriesChange(task=a.task, settings=a.settings, series=(a.id, b.id))
    if a.status != b.status:
        return replace(unchanged, status=(a.status, b.status))
    if a.status != "ok":
        return unchanged
    if a.command and b.command:
        return _of_commands(unchanged, (a, b), (a.command, b.command))
    (vanished, skipped_by_b), (appeared, skipped_by_a) = _unshared(a, b), _unshared(b, a)
    kept = sorted({t.size for t in a.thresholds} & {t.size for t in b.thresholds})
    moved = _moved(vanished, appeared, kept)
    sources, targets = {old for old, _ in moved}, {new for _, new in moved}
    digested = a.digests.keys() & b.digests.keys()
    bits = ranges.of(size for size in digested if not agree(a.digests[size], b.digests[size]))
    unknown: Unknown | None = None
    if bits and (a.trials != b.trials or a.inputs_digest != b.inputs_digest):
        unknown, bits = "trials" if a.trials != b.trials else "inputs", ranges.EMPTY
    elif a.verdict == b.verdict == "nondeterministic":
        unknown = "nondeterministic"
    elif not common(a.measured, b.measured):
        unknown = "sizes"
    rejudged = a.verdict != b.verdict and (
        a.measured == b.measured or vanished or appeared or _rejudged(a, b)
    )
    change = replace(
        unchanged,
        verdict=(a.verdict, b.verdict) if rejudged else None,
        appeared=tuple(size for size in appeared if size not in targets),
        vanished=tuple(size for size in vanished if size not in sources),
        moved=tuple(moved),
        bits=bits,
        errors=ranges.merge([*_raising(a, b), *_raising(b, a)]),
        unchecked=tuple(sorted({*skipped_by_a, *skipped_by_b})),
        unknown=unknown,
    )
    # A size that has lost its digest has become nondeterministic, which no release can be shown to have missed.
    both = common(a.measured, b.measured)
    now_varies = any(ranges.contains(both, size) for size in a.digests.keys() - b.digests.keys())
    equal_bits = not (bits or change.errors or now_varies or unknown in ("inputs", "trials"))
    return replace(change, is_note=True) if change.differs and equal_bits and not same_release else change


def end_alike(a: Series, b: Series) -> bool:
    """Tell whether two commands' files can be compared: each ran to its end, or `size=` ended both at one step."""
    stopped = [bool(side.command and side.command.stopped) for side in (a, b)]
    return not any(stopped) or (all(stopped) and a.measured == b.measured)


def _of_commands(unchanged: SeriesChange, pair: Pair, commands: tuple[Command, Command]) -> SeriesChange:
    a, b = pair
    if commands[0].step != commands[1].step:
        return replace(unchanged, unknown="step_kinds")
    first, second = ({step: without_files(d) for step, d in side.digests.items()} for side in pair)
    lengths = ranges.count(a.measured), ranges.count(b.measured)
    ends_sooner = lengths[0] != lengths[1] and not commands[lengths[1] < lengths[0]].stopped
    # A run that was ended before the other's first varying step cannot show that it would have repeated there.
    rejudged = a.verdict != b.verdict and (_rejudged(a, b) or ends_sooner)
    change = replace(
        unchanged,
        verdict=(a.verdict, b.verdict) if rejudged else None,
        bits=ranges.of(step for step in first.keys() & second.keys() if first[step] != second[step]),
        steps=lengths if ends_sooner else None,
    )
    if "nondeterministic" in (a.verdict, b.verdict):
        return replace(change, unknown="nondeterministic") if a.verdict == b.verdict else change
    files = {of_files(side.digests.get(len(side.digests), "")) for side in pair}
    if len(files) == 1 or not end_alike(a, b):
        return change
    # One digest covers all the entries that were steady, so it shows nothing where those are not the same ones.
    if set(commands[0].unsteady) != set(commands[1].unsteady):
        return replace(change, unknown="unsteady_files")
    return replace(change, files=True)


class _Unshared(NamedTuple):
    """The thresholds of a series that its match does not have, by size."""

    # The match measured both of their sizes, and saw no change.
    lacking: list[int]
    # They lie within the match's range, at sizes that it passed over.
    skipped: list[int]


def _unshared(series: Series, other: Series) -> _Unshared:
    ends = [threshold.size for threshold in other.thresholds]

    def overlapped(threshold: Threshold) -> bool:
        after = bisect_left(ends, threshold.previous + 1)
        return after < len(ends) and other.thresholds[after].previous < threshold.size

    lacking, skipped = [], []
    low, high = min(other.digests, default=0), max(other.digests, default=0)
    for threshold in series.thresholds:
        if overlapped(threshold):
            continue
        if threshold.previous in other.digests and threshold.size in other.digests:
            lacking.append(threshold.size)
        elif low <= threshold.previous and threshold.size <= high:
            skipped.append(threshold.size)
    return _Unshared(lacking, skipped)


def _moved(vanished: list[int], appeared: list[int], kept: list[int]) -> list[tuple[int, int]]:
    """Pair thresholds as (old, new) wherever, between two that stayed, as many appeared as vanished."""
    between: dict[int, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, sizes in enumerate((vanished, appeared)):
        for size in sizes:
            between[bisect_left(kept, size)][side].append(size)
    return [
        move for old, new in between.values() if len(old) == len(new) for move in zip(old, new, strict=True)
    ]


def _rejudged(a: Series, b: Series) -> bool:
    """Tell whether two series with different sizes disagree in a verdict at sizes that both measured."""
    verdicts = {(t.previous, t.size): t.verdict for t in a.thresholds}
    return any(verdicts.get((t.previous, t.size), t.verdict) != t.verdict for t in b.thresholds) or any(
        series.nondeterministic_from in other.digests for series, other in ((a, b), (b, a))
    )


def _raising(series: Series, other: Series) -> Ranges:
    """Return the sizes at which `series` raised and `other` ran."""
    return common(ranges.of(error.size for error in series.errors), other.measured)


def _crossings(first: Results, second: Results, compared: list[SeriesChange]) -> Iterator[CrossingChange]:
    """Find the crossings that now differ at other sizes, among those of series whose bits changed."""
    earlier = {change.series[1]: change.series[0] for change in compared if not change.unknown}
    changed = {change.series[1] for change in compared if change.bits or change.files}
    decided = ("same", "differs")
    before = {frozenset(c.series): c for c in first.crossings if c.status in decided}
    for new in second.crossings:
        old = before.get(frozenset(earlier.get(side, "") for side in new.series))
        if old and new.status in decided and changed.intersection(new.series):
            differs = (common(old.differs, new.compared), common(new.differs, old.compared))
            if without(*differs) or without(*reversed(differs)):
                yield CrossingChange(axis=new.axis, values=new.values, series=new.series, differs=differs)


def _facts(sweep: Results, series: Series) -> dict[str, Any]:
    """Collect what is known of where a series ran: versions, hardware, variables and values in force."""
    facts: dict[str, Any] = {"bitsweep": sweep.version, "seed": sweep.seed}
    if hardware := sweep.hardware.get(series.hardware or ""):
        facts |= {"cpu": hardware.cpu, "gpu": hardware.gpu, "driver": hardware.driver}
        facts |= {"instructions": " ".join(hardware.instructions), "python": hardware.python}
        facts |= {VARIABLE + name: text for name, text in hardware.environment.items()} | hardware.libraries
    if series.command:
        facts["command"] = redact(shlex.join(series.command.arguments))
    facts |= series.libraries | {f"effective.{name}": value for name, value in series.effective.items()}
    return facts | (asdict(series.fingerprint) if series.fingerprint else {})


def _environment(first: Results, second: Results, pairs: list[Pair]) -> tuple[EnvironmentChange, ...]:
    changes: dict[str, EnvironmentChange] = {}
    for a, b in pairs:
        if a.status == b.status == "ok":
            old, new = _facts(first, a), _facts(second, b)
            for name in old | new:
                if (values := (old.get(name), new.get(name)))[0] != values[1]:
                    changes.setdefault(repr((name, values)), EnvironmentChange(name=name, values=values))
    return tuple(changes.values())
