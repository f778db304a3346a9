from dataclasses import replace

from bitsweep.publish.tracking import examples
from bitsweep.results import Crossing, Hardware
from support import planted


def sweep(*thresholds, **fields):
    """A series for each tuple of thresholds, with its place as `params.n`."""
    members = [planted.series(*sizes, settings={"params.n": n}) for n, sizes in enumerate(thresholds)]
    return planted.results(*members, **fields)


def places(pairs):
    return [(pair.first.id, pair.second.id, pair.changed) for pair in pairs]


def test_charts_open_on_distinct_lines_with_faults_first_and_flat_ones_last():
    results = sweep((), (), (4,), (4,), (4, 8), (6,))
    faulty = replace(results.series[5], verdict="not_rounding")
    results = replace(results, series=(*results.series[:5], faulty))
    assert [series.id for series in examples.varied(results)] == ["s5", "s2", "s4", "s0"]
    assert list(examples.charted(sweep((), (2,), (3,), (4,), (5,), (6,)))) == ["s1", "s2", "s3", "s4"]


def test_each_task_gets_a_line_before_any_gets_a_second():
    members = [planted.series(size, task=task) for task, size in zip("aaaab", range(2, 7), strict=True)]
    assert [series.task for series in examples.varied(planted.results(*members))] == list("abaaa")


def test_without_thresholds_the_lines_are_the_gaps_between_series():
    crossing = Crossing(
        axis="params.n", values=(1, 2), series=("s1", "s2"), status="differs", gaps=((3, 0.5),)
    )
    assert [series.id for series in examples.varied(sweep((), (), (), crossings=(crossing,)))] == ["s1", "s0"]


def test_no_two_lines_have_one_name():
    # MLflow would merge them into one line.
    members = [planted.series(4), planted.series(6, hardware="two"), planted.series(8, task="other")]
    assert len(set(examples.charted(planted.results(*members)).values())) == 3


def test_each_distinct_change_has_a_pair_and_moved_thresholds_come_first():
    before, after = sweep((2,), (3,), (4,), (4,)), sweep((2,), (3,), (6,), (6,))
    other_bits = replace(planted.series(3, scale=2, settings={"params.n": 1}), id="s1")
    after = replace(after, series=(after.series[0], other_bits, *after.series[2:]))
    assert places(examples.paired(before, after)) == [("s2", "s2", True), ("s1", "s1", True)]


def test_equal_sweeps_have_one_pair_that_has_thresholds_and_no_difference():
    results = sweep((), (4,))
    [pair] = examples.paired(results, results)
    assert (places([pair]), examples.differences(results, results, pair)) == ([("s1", "s1", False)], [])


def test_more_sizes_are_no_change():
    wider = planted.results(planted.series(4, 20, sizes="1..32"))
    assert places(examples.paired(planted.results(planted.series(4)), wider)) == [("s0", "s0", False)]


def test_sweeps_are_paired_across_a_setting_that_they_do_not_share():
    before = sweep((4,), (5,))
    members = [planted.series(size, settings={"params.n": n, "threads": 2}) for n, size in ((1, 8), (0, 4))]
    after = planted.results(
        *members, hardware={"one": Hardware(cpu="CPU one", environment={"MKL_CBWR": "AUTO"})}
    )
    [pair] = examples.paired(before, after)
    assert places([pair]) == [("s1", "s0", True)]
    assert examples.differences(before, after, pair) == ["threads", "env.MKL_CBWR"]
    assert examples.paired(before, planted.results(planted.series(4, task="other"))) == []
