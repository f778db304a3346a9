"""Real operators whose thresholds come as steps, islands, parities and periods, against a brute-force loop."""

import pytest

from bitsweep.core import ranges
from support import brute
from support.probing import only, sweep


def sizes(series):
    return [threshold.size for threshold in series.thresholds]


@pytest.fixture(scope="module")
def operators():
    return sweep("task=linear,bmm,conv2d,softmax,layer_norm", "dtype=float32,float64,bfloat16")


@pytest.mark.parametrize(
    ("task", "dtype"),
    [
        ("linear", "float32"),
        ("linear", "float64"),
        ("bmm", "float32"),
        ("conv2d", "float32"),
        ("softmax", "float32"),
        ("layer_norm", "float32"),
    ],
)
def test_thresholds_are_those_of_a_brute_force_loop(operators, task, dtype):
    series = only(operators, task, dtype=dtype)
    assert sizes(series) == brute.thresholds(task, dtype=dtype)
    assert series.measured == ((1, 64),)
    expected = "rounding" if series.thresholds else "no_change"
    assert series.verdict == expected


def test_bfloat16_linear_raises_no_false_alarm_and_is_not_silent(operators):
    expected = brute.thresholds("linear", dtype="bfloat16")
    series = only(operators, "linear", dtype="bfloat16")
    assert (series.status, series.measured) == ("ok", ((1, 64),))
    assert set(sizes(series)) <= set(expected)
    assert bool(series.thresholds) == bool(expected)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_types_show_changes_that_normal_inputs_hide(write, dtype):
    write(
        "half.py",
        """
        from bitsweep import Workload
        def order(case):
            def total(x):
                terms = x.float() if len(x) < 80 else x.float().flip(1)
                return sum(terms.unbind(1)).to(x.dtype)
            return Workload(total, case.randn(case.max_size, 32))
        def tail(case):
            return Workload(lambda x: x.clamp(min=-5) if len(x) >= 80 else x, case.randn(case.max_size, 4))
        """,
    )
    results = sweep("task=half.py:order,half.py:tail", "size=78..81", f"dtype={dtype}")
    assert [(sizes(series), series.verdict) for series in results.series] == [
        ([80], "rounding"),
        ([80], "not_rounding"),
    ]


@pytest.mark.slow
def test_a_change_in_few_values_is_found(write):
    write(
        "rare.py",
        """
        from bitsweep import Workload
        def sigmoid(case):
            return Workload(case.xp.sigmoid, case.randn(case.max_size, 1))
        """,
    )
    [series] = sweep("task=rare.py:sigmoid", "size=1..160").series
    assert sizes(series) == brute.thresholds("sigmoid", 160)


@pytest.mark.slow
@pytest.mark.parametrize("blas", ["openblas", "blis", "reference"])
def test_each_blas_gives_its_own_thresholds(blas):
    expected = brute.thresholds("linear", 20, blas=blas)
    [series] = sweep("task=linear", "size=1..20", f"blas={blas}").series
    assert series.effective["blas"] == blas
    assert sizes(series) == expected


@pytest.mark.slow
def test_islands_between_thread_counts_are_found():
    [crossing] = sweep(
        "task=linear", "params.inputs=384", "params.outputs=384", "threads=1,2", "size=1..24"
    ).crossings
    expected = brute.differing("linear384", 1, 24)
    assert ranges.expand(crossing.differs) == expected
    assert crossing.status == ("differs" if expected else "same")
    assert crossing.compared == ((1, 24),)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "arguments", "first", "last"),
    [
        ("sum", ["task=sum"], 32750, 32800),
        ("numpy_dot", ["task=dot", "framework=numpy", "dtype=float64"], 9980, 10030),
    ],
)
def test_a_scalar_crossing_has_its_exact_edge_and_no_gaps(name, arguments, first, last):
    # Four trials alone would often agree by chance.
    results = sweep(*arguments, "threads=1,2", f"size={first}..{last}", "trials=4")
    [crossing] = results.crossings
    assert ranges.expand(crossing.differs) == brute.differing(name, first, last)
    assert crossing.repeated
    assert crossing.max_abs > 0
    assert {series.verdict for series in results.series} == {"not_compared"}


@pytest.mark.slow
def test_an_adaptive_search_finds_the_edge_of_a_sum_among_a_million_sizes():
    edge = brute.differing("sum", 32750, 32800)[0]
    results = sweep("task=sum", "threads=1,2", "size=1..1e6")
    [crossing] = results.crossings
    assert crossing.differs[0][0] == edge
    assert ranges.contains(crossing.compared, edge - 1)
    assert all(
        series.search == "adaptive" and ranges.count(series.measured) < 2000 for series in results.series
    )
