"""A comparison of two sweeps in words."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from bitsweep.core import ranges, records
from bitsweep.method.compare import Comparison, CrossingChange, Doubt, SeriesChange, Unknown, end_alike, match
from bitsweep.protocol.settings import as_typed
from bitsweep.results import Results, Series
from bitsweep.text import command_runs, layout, outlines, phrases, terms
from bitsweep.text.names import Namer

# Entries under a heading, and series under an entry. `--json` has them all.
MOST_ENTRIES, MOST_SERIES = 20, 4

DOUBTS: dict[Doubt, str] = {
    "first_incomplete": "the first sweep is incomplete",
    "second_incomplete": "the second sweep is incomplete",
    "no_shared_series": "the sweeps share no series",
    "no_shared_size": "no size of a series was measured in both sweeps",
    "bits_unknown": "the bits of some series cannot be compared",
}
UNKNOWNS: dict[Unknown, str] = {
    "inputs": "the outputs differ, but so do the inputs (another seed, largest size or task source)",
    "trials": "the bits cannot be compared, since the number of trials differs",
    "sizes": "no size was measured in both",
    "nondeterministic": "nondeterministic in both, so only the sizes below that were compared",
    "step_kinds": "the runs cannot be compared, since a step is another thing in each",
    "unsteady_files": "the files cannot be compared, since other entries of them vary from run to run in each sweep",
}


def document(comparison: Comparison) -> dict[str, Any]:
    """Return what `bitsweep compare --json` prints."""
    fields = records.encode(comparison)
    del fields["doubt"]
    reason = DOUBTS[comparison.doubt] if comparison.doubt else None
    return {"status": comparison.status, "reason": reason, **fields}


def text(comparison: Comparison, first: Results, second: Results) -> str:
    namer = Namer((series.task, series.settings) for series in (*first.series, *second.series))
    old, new = ({series.id: series for series in sweep.series} for sweep in (first, second))
    several = max(len(first.hardware), len(second.hardware)) > 1

    def name(series: Series) -> str:
        return namer(series, with_hardware=several)

    def changes(differs: bool, is_note: bool = False) -> Iterator[tuple[str, str]]:
        for change in comparison.changes:
            if (change.differs, change.is_note) == (differs, is_note):
                after = new[change.series[1]]
                yield "; ".join(_clauses(change, old[change.series[0]], after)), name(after)

    crossings = (
        (
            f"{c.axis}={as_typed(c.values[0])} against {as_typed(c.values[1])} {_then_and_now(c, new)}",
            name(new[c.series[0]]),
        )
        for c in comparison.crossings
    )
    sections = {
        "Changed": _grouped(changes(True)),
        "Differences between settings that changed": _grouped(crossings),
        "Note: equal bits, which another release of bitsweep reads differently": _grouped(
            changes(False, True)
        ),
        "Not compared in full": _grouped(changes(False)),
        "Only in A": _capped([name(old[id]) for id in comparison.only_in_first], MOST_ENTRIES),
        "Only in B": _capped([name(new[id]) for id in comparison.only_in_second], MOST_ENTRIES),
        "Environment": _capped(
            [f"{e.name}: {_arrow(*(_fact(value) for value in e.values))}" for e in comparison.environment],
            MOST_ENTRIES,
        ),
    }
    is_command = command_runs.is_command(first) and command_runs.is_command(second)
    pairs = [(a, b) for a, b in match(first, second) if a.command and b.command] if is_command else []
    lines = [
        _of_commands(comparison, pairs) if pairs else _answer(comparison),
        *(f"  {side}: {s.name} {s.id}" for side, s in (("A", first), ("B", second))),
    ]
    for heading, entries in sections.items():
        lines += ["", heading, *(f"  {entry}" for entry in entries)] if entries else []
    if comparison.cells_on_one_side:
        skipped = phrases.counted(comparison.cells_on_one_side, "step" if is_command else "size")
        lines += ["", f"Not compared: {skipped} in all, which only one sweep measured."]
    if any(any(map(command_runs.has_files, pair)) and not end_alike(*pair) for pair in pairs):
        lines += ["", f"Not compared: {command_runs.FILES}, since size= ended a run early."]
    key = layout.wrapped(terms.Key(second).under(" ".join(lines)), " ")
    return "\n".join([*lines, *[""] * bool(key), *key])


def _sizes(sizes: ranges.Ranges, label: str | None = None) -> str:
    return outlines.of_ranges(sizes).words(label) if sizes else "no size"


def _then_and_now(change: CrossingChange, by_id: dict[str, Series]) -> str:
    before, after = change.differs
    if not by_id[change.series[0]].command:
        return f"differed at {_sizes(before)}; now at {_sizes(after)}"
    if not (before and after):
        return "agreed; now they differ" if after else "differed; now they agree"
    return f"differed at {_sizes(before, 'step')}; now at {_sizes(after, 'step')}"


def _of_commands(comparison: Comparison, pairs: list[tuple[Series, Series]]) -> str:
    if comparison.status != "same":
        steps = [change.bits[0][0] for change in comparison.changes if change.bits and not comparison.doubt]
        first = f" The runs first part at step {min(steps):,}." if steps else ""
        return _answer(comparison) + first
    shorter = [min(pair, key=lambda side: len(side.digests)) for pair in pairs]
    repeating = [side for side in shorter if side.nondeterministic_from is None]
    with_files = all(end_alike(*pair) for pair in pairs)
    over = f", over {command_runs.extent(repeating, with_files)}" if repeating else ""
    return f"No difference in {phrases.counted(comparison.compared, 'shared series')}{over}."


def _command_clauses(change: SeriesChange, before: Series, after: Series) -> Iterator[str]:
    if change.bits:
        yield f"the runs part at step {change.bits[0][0]:,}"
    if change.steps:
        a, b = (
            "at least " * bool(side.command and side.command.stopped) + phrases.counted(count, "step")
            for side, count in zip((before, after), change.steps, strict=True)
        )
        yield f"it takes {a} in A, and {b} in B"
    if change.files:
        agree = command_runs.steps(after) and not (change.bits or change.steps)
        yield "every step agrees, and then " * bool(agree) + f"{command_runs.FILES} differ"
    if change.verdict:
        steady, varying = "BA" if before.nondeterministic_from else "AB"
        yield f"it repeats its own bits in {steady}, and not in {varying}"
    if change.unknown == "nondeterministic":
        yield "it does not repeat its own bits in either, so only the steps before that shows were compared"
    elif change.unknown:
        yield UNKNOWNS[change.unknown]


def _answer(comparison: Comparison) -> str:
    if comparison.doubt:
        return f"Cannot tell: {DOUBTS[comparison.doubt]}."
    shared = phrases.counted(comparison.compared, "shared series")
    if comparison.status == "same":
        return f"No difference in {shared}, over {phrases.counted(comparison.cells, 'size')} in all."
    changed = sum(change.differs for change in comparison.changes)
    alone = len(comparison.only_in_first) + len(comparison.only_in_second)
    rest = f", and {alone:,} {'is' if alone == 1 else 'are'} on one side only" if alone else ""
    return f"The sweeps differ: {changed:,} of {shared} changed{rest}."


def _clauses(change: SeriesChange, before: Series, after: Series) -> Iterator[str]:
    if before.command and after.command:
        yield from _command_clauses(change, before, after)
        return
    if change.status:
        reason = after.reason or before.reason
        yield f"status {_arrow(*change.status)}" + (f" ({reason})" if reason else "")
    if change.moved:
        moves = phrases.listed(f"from {old} to {new}" for old, new in change.moved)
        yield f"threshold{'s' * (len(change.moved) > 1)} moved {moves}"
    if change.appeared:
        yield _thresholds(change.appeared, "appeared at")
    if change.vanished:
        yield _thresholds(change.vanished, "vanished at")
    if change.verdict:
        yield f"verdict {_arrow(*map(phrases.verdict, change.verdict))}"
    if change.bits:
        steady = not (
            change.moved or change.appeared or change.vanished or change.unchecked or change.verdict
        )
        though = ", though the thresholds did not" if steady and after.verdict != "not_compared" else ""
        yield f"bits changed at {_sizes(change.bits, after.label)}{though}"
    if change.errors:
        yield f"{_sizes(change.errors, after.label)} raises on one side only"
    if change.unchecked:
        yield f"one side did not measure the other's {_thresholds(change.unchecked, 'at')}"
    if change.unknown:
        yield UNKNOWNS[change.unknown]


def _thresholds(sizes: Sequence[int], verb: str) -> str:
    return f"threshold{'s' * (len(sizes) > 1)} {verb} {outlines.of_sizes(sizes).words()}"


def _arrow(before: str, after: str) -> str:
    return f"{before} -> {after}"


def _fact(value: object) -> str:
    return "none" if value is None else as_typed(value)


def _capped(lines: list[str], most: int) -> list[str]:
    return lines if len(lines) <= most else [*lines[: most - 1], f"and {len(lines) - most + 1:,} more"]


def _grouped(entries: Iterable[tuple[str, str]]) -> list[str]:
    """Lay out (sentence, name) pairs: each sentence once, above the series that it is true of."""
    groups = defaultdict(list)
    for sentence, name in entries:
        groups[sentence].append(name)
    blocks = ["\n    ".join([sentence, *_capped(names, MOST_SERIES)]) for sentence, names in groups.items()]
    return _capped(blocks, MOST_ENTRIES)
