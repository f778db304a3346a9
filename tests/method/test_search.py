"""Adaptive search on planted bit classes."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bitsweep
from bitsweep.core import ranges
from bitsweep.method import search

EVERYTHING = ((1, 10**8),)


def explore(bit_class, allowed=EVERYTHING):
    """The sizes that were measured, and the changes between neighbours."""
    sizes = search.first_sizes(allowed, "adaptive", 0)
    measured = set(sizes)

    def changed(a, b):
        measured.update((a, b))
        return bit_class(a) != bit_class(b)

    search.narrow(allowed, sizes, changed)
    return measured, [(a, b) for a, b in pairwise(sorted(measured)) if bit_class(a) != bit_class(b)]


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.sets(st.integers(2, 10**8), max_size=5))
def test_steps_are_narrowed_to_neighbouring_sizes(steps):
    measured, changes = explore(lambda size: sum(size >= step for step in steps))
    assert changes == [(step - 1, step) for step in sorted(steps)]
    assert len(measured) < 1000


@pytest.mark.parametrize("island", [(77, 77), (4096, 4096), (10_001, 10_001), (300_000, 340_000)])
def test_islands_at_likely_sizes_are_found(island):
    _, changes = explore(lambda size: island[0] <= size <= island[1])
    assert changes == [(island[0] - 1, island[0]), (island[1], island[1] + 1)]


@pytest.mark.parametrize("bit_class", [lambda n: n % 2, lambda n: n // 4, lambda n: n // 1000, lambda n: n])
def test_a_period_is_not_chased(bit_class):
    measured, _ = explore(bit_class)
    assert len(measured) < 1100


def test_a_step_under_a_parity_is_still_found():
    _, changes = explore(lambda size: (size % 2, size >= 123_457))
    assert (123_456, 123_457) in changes


def test_only_allowed_sizes_are_measured():
    allowed = ((5, 9), (1000, 90_000), (10**6, 10**6))
    measured, changes = explore(lambda size: (size > 500, size > 77_777), allowed)
    assert all(ranges.contains(allowed, size) for size in measured)
    assert changes == [(9, 1000), (77_777, 77_778)]


def test_a_large_range_is_searched_adaptively_and_claims_only_what_ran():
    def tail_and_step(x):
        x[len(x) // 8 * 8 :] += 1
        return x * (2 if len(x) >= 23_457 else 1)

    series = bitsweep.check(tail_and_step, np.ones((40_000, 1), np.float32))
    assert series.search == "adaptive"
    assert sorted(series.digests) == ranges.expand(series.measured)
    assert ranges.count(series.measured) < 2000
    assert (series.pattern.period, series.pattern.last_rows_only) == (8, True)
    assert (23_456, 23_457) in [(t.previous, t.size) for t in series.thresholds]
    assert "fit that period), then 23457" in series.summary
