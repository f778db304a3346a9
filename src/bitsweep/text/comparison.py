"""A comparison of two sweeps in words."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from bitsweep.core import ranges, records
from bitsweep.method.compare import Comparison, Doubt, SeriesChange, Unknown
from bitsweep.protocol.settings import as_typed
from bitsweep.results import Results, Series
from bitsweep.text import layout, outlines, phrases, terms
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
            f"{c.axis}={as_typed(c.values[0])} against {as_typed(c.values[1])} differed at "
            f"{_sizes(c.differs[0])}; now at {_sizes(c.differs[1])}",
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
    lines = [
        _answer(comparison),
        *(f"  {side}: {s.name} {s.id}" for side, s in (("A", first), ("B", second))),
    ]
    for heading, entries in sections.items():
        lines += ["", heading, *(f"  {entry}" for entry in entries)] if entries else []
    if comparison.cells_on_one_side:
        skipped = phrases.counted(comparison.cells_on_one_side, "size")
        lines += ["", f"Not compared: {skipped} in all, which only one sweep measured."]
    key = layout.wrapped(terms.Key().under(" ".join(lines)), " ")
    return "\n".join([*lines, *[""] * bool(key), *key])


def _sizes(sizes: ranges.Ranges, label: str | None = None) -> str:
    return outlines.of_ranges(sizes).words(label) if sizes else "no size"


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
