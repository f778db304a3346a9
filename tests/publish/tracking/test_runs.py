from dataclasses import replace

import numpy as np

from bitsweep.publish.tracking import runs
from bitsweep.results import Series, Threshold
from support import planted


def metrics(series):
    return runs.child(series, "name", None).metrics


def test_a_series_without_thresholds_has_the_same_charts_and_no_first_threshold():
    changing, steady = metrics(planted.series(4)), metrics(planted.series())
    assert set(changing) - set(steady) == {"first_threshold", "last_threshold"}
    assert steady["thresholds"] == [(1, 0), (16, 0)]


def test_a_long_series_logs_few_points_that_draw_the_same_lines():
    sizes, edges = range(1, 5001), (2, 3, 700, 5000)
    thresholds = tuple(Threshold(size=n, previous=n - 1, verdict="rounding", max_eps=2.0) for n in edges)
    logged = metrics(replace(planted.series(), digests=dict.fromkeys(sizes, ""), thresholds=thresholds))
    expected = {
        "bits_changed": [size in edges for size in sizes],
        "change_eps": [2 * (size in edges) for size in sizes],
        "thresholds": [sum(edge <= size for edge in edges) for size in sizes],
    }
    for name, values in expected.items():
        assert len(logged[name]) <= 10
        assert np.interp(sizes, *zip(*logged[name], strict=True)).tolist() == values


def test_sizes_that_were_not_compared_have_no_step():
    assert [step for step, _ in metrics(planted.noisy())["bits_changed"]] == list(range(1, 9))
    assert "bits_changed" not in metrics(replace(planted.series(), bit_classes=(), verdict="not_compared"))


def test_any_setting_fits_mlflows_rules_for_params():
    series = Series(
        id="x", task="t", settings={"params.größe[0]": "x" * 9000, "env.A": "\udcff"}, status="failed"
    )
    params = runs.child(series, "name", None).params
    assert (len(params["params.größe_0_"]), params["env.A"]) == (5000, "\\udcff")
