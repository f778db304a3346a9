from hypothesis import given, settings
from hypothesis import strategies as st

from bitsweep.core import ranges

SIZES = st.sets(st.integers(0, 24))


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(SIZES, SIZES)
def test_ranges_subtract_and_intersect_as_sets_do(these, those):
    assert ranges.without(ranges.of(these), ranges.of(those)) == ranges.of(these - those)
    assert {size for size in range(-1, 26) if ranges.contains(ranges.of(these), size)} == these
    assert ranges.common(ranges.of(these), ranges.of(those)) == ranges.of(these & those)
