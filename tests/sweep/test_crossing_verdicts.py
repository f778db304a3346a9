"""Crossings are judged like thresholds, where they are largest too; and variation between processes is studied."""

import pytest

from bitsweep.publish import summary
from bitsweep.sweep import explaining, fixing
from bitsweep.text import effects
from support import probing

TASKS = """
import os
import numpy as np
from bitsweep import Workload

def total(a, backwards):
    return (a[:, ::-1] if backwards else a).cumsum(1, dtype=a.dtype)[:, -1]

def sums(case, fault="none", other=False):
    def add(x):
        wrong = other and (fault == "always" or len(x) == 5)
        y = total(x, other)
        if fault == "text":
            return {"y": y, "note": "odd" if wrong else "fine"}
        if fault == "shape":
            return np.stack([y] * (2 + wrong), 1)
        return y + {"none": 0, "invalid": np.nan}.get(fault, 0.01) if wrong else y
    return Workload(add, case.randn(case.max_size, 200), compare="settings")

def by_process(case, other=False):
    def add(x):
        y = total(x, other != (len(x) >= 3))
        return y + np.float32(os.getpid() % 9973 / 1e4) * (len(x) >= 6 and os.environ["OMP_NUM_THREADS"] != "1")
    return Workload(add, case.randn(case.max_size, 200))

def racy(case):
    own = np.random.default_rng()
    def add(x):
        races = len(x) >= 6 and os.environ["OMP_NUM_THREADS"] != "1"
        return total(x[:, own.permutation(200)] if races else x, len(x) >= 3)
    return Workload(add, case.randn(case.max_size, 200))

def elsewhere(case):
    import subprocess
    def ask(x):
        subprocess.run(["true"])
        return x * 2
    return Workload(ask, case.place(np.ones((case.max_size, 2))))
"""


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    path = tmp_path_factory.mktemp("crossings") / "judged.py"
    path.write_text(TASKS)
    return path


@pytest.fixture(scope="module")
def swept(tasks):
    faults = "params.fault=none,always,once,invalid,text,shape"
    plan = probing.plan_of(
        f"task={tasks}:sums",
        "framework=numpy",
        "size=1..9",
        "dtype=float32,float64",
        faults,
        "variant.other=false,true",
    )
    with probing.running(plan) as sweep:
        return sweep.state.results()


def crossing(results, fault, dtype="float32"):
    first = probing.only(results, params_fault=fault, dtype=dtype, variant_other=False)
    return next(c for c in results.crossings if c.series[0] == first.id)


def words(results):
    return " ".join(summary.text(results).split())


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_each_param_and_dtype_has_its_own_verdict(swept, dtype):
    assert (crossing(swept, "none", dtype).verdict, crossing(swept, "always", dtype).verdict) == (
        "rounding",
        "not_rounding",
    )
    named = {effect.name(): effect.verdict() for effect in effects.of(swept)}
    assert named[f"variant.other=false against true, for {dtype} params.fault=always"] == "not rounding"


@pytest.mark.parametrize("fault", ["once", "invalid", "text", "shape"])
def test_a_fault_at_one_size_in_the_middle_is_found_under_the_rounding(swept, fault):
    found = crossing(swept, fault)
    assert (found.differs, found.verdict, found.judged[-1]) == (((1, 9),), "not_rounding", 5)
    assert found.evidence.startswith("At batch size 5")


def test_its_size_is_the_largest_and_its_flip_and_shapes_are_given(swept):
    assert crossing(swept, "once").max_abs == pytest.approx(0.01, rel=0.01)
    assert crossing(swept, "text").flip.values == ("fine", "odd")
    assert crossing(swept, "shape").shapes == ((5, 2), (5, 3))


def test_neither_side_of_a_fault_is_called_accurate_against_itself(swept):
    assert probing.only(swept, params_fault="none", dtype="float32", variant_other=True).accuracy
    assert not any(s.accuracy for s in swept.series if s.settings["params.fault"] == "always")


def test_it_is_explained_where_it_is_worst_and_where_it_starts_and_gets_no_remedy(tasks):
    plan = probing.plan_of(
        f"task={tasks}:sums", "framework=numpy", "size=1..9", "params.fault=once", "variant.other=false,true"
    )
    with probing.running(plan) as sweep:
        explaining.explain(sweep)
        fixing.fix(sweep)
        results = sweep.state.results()
    cause = results.crossings[0].cause
    assert (cause.details["size"], cause.details["start"]["size"]) == (5, 1)
    assert "kernel" not in cause.details["parts"]
    assert all("not rounding" in series.failed_remedies[0].summary for series in results.series)


@pytest.mark.parametrize(("task", "between"), [("racy", False), ("by_process", True)])
@pytest.mark.slow
def test_nondeterminism_has_a_size_its_settings_and_a_remedy_and_keeps_the_thresholds_below(
    tasks, task, between
):
    with probing.running(
        probing.plan_of(f"task={tasks}:{task}", "framework=numpy", "size=1..9", "threads=1,2")
    ) as sweep:
        fixing.fix(sweep)
        results = sweep.state.results()
    series = probing.only(results, threads=2)
    assert (series.nondeterministic_from, series.variation.between_processes) == (6, between)
    assert (series.variation.max_abs > 0, [t.size for t in series.thresholds]) == (True, [3])
    [remedy] = series.remedies
    assert remedy.summary.startswith("threads=1: held")
    assert "still change at batch size 3" in remedy.summary
    assert "only for threads=2. With threads=1 the bits repeated" in words(results)
    assert "No change was seen" not in words(results)


def test_a_setting_that_may_not_reach_a_child_process_is_never_called_harmless_and_a_cast_is_reported(tasks):
    results = probing.sweep(
        f"task={tasks}:elsewhere", "framework=numpy", "size=1..2", "trials=1", "threads=1,2"
    )
    assert (results.crossings[0].status, results.crossings[0].unverified) == ("same", True)
    assert "No change was seen" not in words(results)
    assert "ran in another process" in words(results)
    assert "Cast to float32: float64 inputs" in words(results)
