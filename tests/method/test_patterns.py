import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bitsweep.core import ranges
from bitsweep.method import patterns
from bitsweep.results import Crossing
from bitsweep.text import outlines

seeded = settings(derandomize=True, deadline=None)
size_sets = st.sets(st.integers(1, 60))


@seeded
@given(size_sets)
def test_ranges_hold_exactly_their_sizes(sizes):
    spans = ranges.of(sizes)
    assert ranges.expand(spans) == sorted(sizes)
    assert ranges.count(spans) == len(sizes)
    assert all(ranges.contains(spans, size) == (size in sizes) for size in range(62))


@seeded
@given(size_sets, st.integers(1, 9), st.integers(1, 90))
def test_stretches_neither_invent_nor_lose_a_size(noise, period, start):
    sizes = sorted(noise | set(range(start, 120, period)))
    rebuilt = []
    for stretch in patterns.stretches(sizes):
        rebuilt.append(stretch.first)
        while rebuilt[-1] < stretch.last:
            rebuilt.append(patterns.following(stretch, rebuilt[-1]))
    assert rebuilt == sizes


@pytest.mark.parametrize(
    ("compared", "differs", "text"),
    [
        (((1, 64),), ((5, 7), (9, 11)), "5..7, 9..11"),
        (((1, 64),), ((1, 64),), "every size"),
        (((1, 9), (20, 20), (90, 90)), ((8, 9), (20, 20), (90, 90)), "every measured size from 8"),
    ],
)
def test_a_crossing_claims_no_size_that_did_not_run(compared, differs, text):
    crossing = Crossing(
        axis="threads", values=(1, 2), series=("a", "b"), status="differs", compared=compared, differs=differs
    )
    assert outlines.of_crossing(crossing).words() == text
