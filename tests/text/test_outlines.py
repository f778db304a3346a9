"""A printed list of sizes has one reading. The parser here knows only what the manual says of the notation."""

import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bitsweep.core import ranges
from bitsweep.method import patterns
from bitsweep.results import Crossing, Pattern, Series, Threshold
from bitsweep.text import outlines

ITEM = re.compile(
    r"""(?:
        \((?P<starts>\d+(?:,\ \d+)+)\)\ repeating\ every\ (?P<period>\d+)\ up\ to\ (?P<end>\d+)
      | somewhere\ in\ (?P<low>\d+)\.\.(?P<high>\d+)
      | and\ (?P<more>[\d,]+)\ more\ up\ to\ (?P<until>\d+)
      | (?P<first>\d+)(?:\.\.(?P<last>\d+)(?:\ in\ steps\ of\ (?P<step>\d+))?)?
    )(?:\ \(last\ rows\ only\))?(?:,\ (?:then\ )?|$)""",
    re.VERBOSE,
)


def read(text):
    """Return the (previous, size) of each change that is listed, and the count and last size of those left out."""
    changes, left_out, at = [], None, 0
    while at < len(text):
        item = ITEM.match(text, at)
        assert item, text[at:]
        assert left_out is None
        at, sizes = item.end(), []
        if item["starts"]:
            starts = map(int, item["starts"].split(", "))
            sizes = sorted(
                n for start in starts for n in range(start, int(item["end"]) + 1, int(item["period"]))
            )
        elif item["low"]:
            changes.append((int(item["low"]) - 1, int(item["high"])))
        elif item["more"]:
            left_out = int(item["more"].replace(",", "")), int(item["until"])
        else:
            sizes = range(int(item["first"]), int(item["last"] or item["first"]) + 1, int(item["step"] or 1))
        changes += [(size - 1, size) for size in sizes]
    return changes, left_out


def assert_reads_as(text, changes):
    listed, left_out = read(text)
    assert listed == changes[: len(listed)], text
    rest = changes[len(listed) :]
    assert left_out == ((len(rest), rest[-1][1]) if rest else None), text


@st.composite
def size_lists(draw):
    """Cycles of gaps, each repeated some times and cut off anywhere, as a tiled kernel's thresholds are."""
    sizes = [draw(st.sampled_from([2, 3, 998, 32769]))]
    for cycle in draw(st.lists(st.lists(st.integers(1, 9), min_size=1, max_size=6), max_size=6)):
        for gap in (cycle * 30)[: draw(st.integers(1, 30))]:
            sizes.append(sizes[-1] + gap)
    return sizes


def series(changes, **fields):
    thresholds = tuple(Threshold(previous=before, size=size, verdict="rounding") for before, size in changes)
    measured = ranges.of(size for change in changes for size in change)
    return Series(
        id="a", task="t", settings={}, status="ok", measured=measured, thresholds=thresholds, **fields
    )


MOST = st.sampled_from([None, 1, 4, 8])
seeded = settings(derandomize=True, deadline=None, max_examples=200)


@seeded
@given(size_lists(), MOST, st.booleans(), st.data())
def test_a_list_of_thresholds_reads_back_as_the_changes_measured(sizes, most, last_rows_only, data):
    # Below a few of them, the sizes since the threshold before were not measured.
    after_gaps = data.draw(st.sets(st.sampled_from(sizes), max_size=5))
    changes = [
        (before if n in after_gaps else n - 1, n) for before, n in zip([1, *sizes], sizes, strict=False)
    ]
    period = patterns.longest([n for before, n in changes if before == n - 1])
    pattern = period and Pattern(
        period=period.period,
        offsets=period.offsets,
        first=period.first,
        last=period.last,
        last_rows_only=last_rows_only,
    )
    text = outlines.of_thresholds(series(changes, pattern=pattern), most).words()
    assert_reads_as(text, changes)
    assert most or "more" not in text


@seeded
@given(size_lists(), MOST)
def test_a_list_of_sizes_that_differ_reads_back_as_those_sizes(sizes, most):
    crossing = Crossing(
        axis="threads",
        values=(1, 2),
        series=("a", "b"),
        status="differs",
        compared=ranges.span(1, sizes[-1] + 1),
        differs=ranges.of(sizes),
    )
    changes = [(size - 1, size) for size in sizes]
    assert_reads_as(outlines.of_crossing(crossing, most).words(), changes)
    assert_reads_as(outlines.of_sizes(sizes, most).words(), changes)


@pytest.mark.parametrize(
    ("sizes", "words"),
    [
        ([2, 4], "2, 4"),
        ([2, *range(7, 65)], "2, 7..64"),
        ([2, *range(4, 65, 4)], "2, 4..64 in steps of 4"),
        ([*range(4, 65, 4), 70], "4..64 in steps of 4, then 70"),
        ([4, 8, 12, 16], "4, 8, 12, 16"),
        ([2, *sorted([*range(23, 64, 8), *range(25, 64, 8)])], "2, (23, 25) repeating every 8 up to 63"),
    ],
)
def test_the_notation(sizes, words):
    assert outlines.of_sizes(sizes).words() == words


def test_changes_that_a_search_only_sampled_are_not_given_as_a_range():
    pattern = Pattern(period=4, offsets=(0,), first=4, last=16, last_rows_only=False)
    changes = [(3, 4), (7, 8), (11, 12), (15, 16), (16, 100), (100, 1000)]
    sampled = series(changes, search="adaptive", pattern=pattern)
    assert outlines.of_thresholds(sampled).words() == (
        "4..16 in steps of 4 (2 sampled changes up to 1000 fit that period)"
    )
    assert_reads_as(outlines.of_thresholds(sampled, None).words(), changes)


def test_sizes_that_were_not_compared_are_not_said_to_differ():
    compared = ranges.of([1, 2, 4, 8, 16])
    crossing = Crossing(axis="x", values=(1, 2), series=("a", "b"), status="differs", compared=compared)
    words = [
        outlines.of_crossing(replace(crossing, differs=ranges.of(sizes))).words("length")
        for sizes in ([1, 2, 4, 8, 16], [4, 8, 16], [4, 8])
    ]
    assert words == ["every measured length", "every measured length from 4", "length 4, 8"]
