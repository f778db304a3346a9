from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from bitsweep.publish.tracking import labels, runs
from bitsweep.results import Hardware, Series, Threshold
from bitsweep.text import phrases
from support import planted


def described(series, name="name", hardware=None, varied=()):
    return runs.child(series, name, hardware, runs.SweepFacts("7ee4 before", 0, varied))


def metrics(series):
    return described(series).metrics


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
    params = described(series).params
    assert (len(params["params.größe_0_"]), params["env.A"]) == (5000, "\\udcff")


def test_what_is_in_force_is_a_param_unless_the_series_asked_for_something():
    hardware = Hardware(cpu="A CPU", python="3.11", environment={"MKL_CBWR": "AUTO", "CUPY_TF32": "1"})
    in_force = {"blas": "mkl", "mkldnn": True, "grad": False}
    series = planted.series(settings={"env.MKL_CBWR": "COMPATIBLE", "python": "other"}, effective=in_force)
    run = described(series, hardware=hardware, varied=["mkldnn"])
    params = run.context | run.params
    assert not run.context.keys() & run.params.keys()
    assert (params["blas"], params["mkldnn"], params["env.MKL_CBWR"]) == ("mkl", "true", "COMPATIBLE")
    assert (params["env.CUPY_TF32"], params["env.NVIDIA_TF32_OVERRIDE"]) == ("1", "unset")
    assert not {"grad", "version.python"} & run.context.keys()


def test_a_name_has_the_series_the_sweep_the_finding_and_the_other_settings():
    series = planted.series(4, 10, settings={"params.n": 3})
    name = described(series, "steps params.n=3", varied=["params.n"]).tags["mlflow.runName"]
    assert name.startswith(f"steps params.n=3 (7ee4 before): {phrases.finding(series)} [")
    assert (name.count("params.n"), name.count("threads=1")) == (1, 1)


def test_a_long_name_keeps_its_sweep_and_its_last_setting_and_cuts_no_size():
    sizes = [n**3 for n in range(100, 108)]
    thresholds = tuple(Threshold(size=n, previous=n - 1, verdict="rounding") for n in sizes)
    series = replace(planted.series(), thresholds=thresholds, measured=((1, sizes[-1]),))
    for length in range(20, 41):
        name = labels.of_run(series, "\udcff" + "x" * 400 + " threads=2", "s" * length, ())
        assert (len(name.encode().decode()) <= 250, name[-1]) == (True, "…")
        start, _, finding = name.partition("): ")
        assert start.endswith(f"threads=2 ({'s' * length}")
        assert set(finding.split()[:-1]) < set(phrases.finding(series).split())


def test_sweeps_of_one_name_differ_in_their_labels_first_ten_characters():
    plans = [SimpleNamespace(id=f"20261225-153845-{end}", name="linear-batch") for end in ("7ee4", "60d3")]
    assert [labels.of_sweep(plan, Path("runs", plan.id))[:10] for plan in plans] == [
        "7ee4 linea",
        "60d3 linea",
    ]
    assert labels.of_sweep(plans[0], Path("runs/before")) == "7ee4 before"
