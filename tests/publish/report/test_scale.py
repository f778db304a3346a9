from itertools import pairwise

import pytest

from bitsweep.core import ranges
from bitsweep.publish.report.scale import WIDTH, Scale


@pytest.mark.parametrize(
    "sizes",
    [((1, 1),), ((1, 64),), ((1, 4096),), ((32700, 32800), (10**6, 10**6)), ((0, 3), (8, 8), (64, 64))],
)
def test_sizes_fill_the_axis_in_order_with_a_gap_where_none_was_measured(sizes):
    scale = Scale(sizes)
    each = ranges.expand(sizes)
    assert (scale.left(each[0]), scale.right(each[-1])) == pytest.approx((0, WIDTH))
    for before, after in pairwise(each):
        gap = scale.left(after) - scale.right(before)
        assert gap == pytest.approx(0) if after == before + 1 else gap > 4
    labels = [size for _, size in scale.ticks([])]
    assert (labels[0], labels[-1]) == (each[0], each[-1])


def test_the_first_sizes_of_a_long_axis_stay_visible():
    scale = Scale(((1, 4096),))
    assert scale.right(3) - scale.left(3) > 2


def test_a_single_size_is_drawn_and_thousands_make_a_short_path():
    scale = Scale(((1, 100_000),))
    assert "h1v" in scale.bars([(99_999, 99_999)])
    assert len(scale.bars((size, size) for size in range(1, 100_000, 2))) < 2000
