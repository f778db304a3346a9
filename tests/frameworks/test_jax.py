"""JAX as a framework, and JAX's arrays in the series of another."""

import json
import os
import subprocess
import sys

import pytest

from support import scripts, skips
from support.probing import explained, only, sweep
from support.remedying import by_name, fixed

pytestmark = pytest.mark.slow

pytest.importorskip("jax", reason="needs the jax extra")

TASKS = """
import jax, jax.numpy as jnp
from bitsweep import Workload

def columns(case):
    return Workload(lambda x: jnp.asarray(x).sum(0), case.randn(case.max_size, 16), compare="settings")

@jax.jit
def scaled(x):
    return x * 0.1 if len(x) < 3 else x * 0.7 * jnp.reciprocal(jnp.full_like(x, 7) + 0 * x)

def planted(case):
    return Workload(scaled, case.randn(case.max_size, 64))

def centred(case):
    return Workload(jax.jit(lambda x: x - x.mean(0)), case.randn(case.max_size, 8))
"""


def test_the_bundled_operators_get_numpys_inputs_and_give_right_results():
    names = "attention,bmm,conv2d,descent,dot,layer_norm,linear,softmax,sum"
    results = sweep(f"task={names}", "framework=jax,numpy", "size=1..3", "trials=1")
    for name in names.split(","):
        own, yardstick = (only(results, name, framework=framework) for framework in ("jax", "numpy"))
        assert (own.status, own.unverified) == ("ok", ()), own.reason
        assert own.inputs_digest == yardstick.inputs_digest
        assert own.accuracy[-1].max_rel < 1e-4
    assert {crossing.verdict for crossing in results.crossings} <= {"rounding", None}


def test_each_dtype_reaches_the_output():
    dtypes = ["float64", "float32", "float16", "bfloat16"]
    results = sweep("task=linear", "framework=jax", f"dtype={','.join(dtypes)}", "size=1..2", "trials=1")
    assert [series.output.dtypes["output"] for series in results.series] == dtypes


ON_CORES = """
import os, sys
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
import jax.numpy as jnp, numpy
print(jnp.asarray(numpy.random.default_rng(0).standard_normal((100000, 16), "float32")).sum(0).tolist())
"""


def test_threads_reach_xla_as_cores_do_and_are_unverified_under_another_framework(write):
    if len(os.sched_getaffinity(0)) < 2:
        skips.not_on_this_machine("needs 2 cores")
    one, two = (json.loads(subprocess.check_output([sys.executable, "-c", ON_CORES, n])) for n in "12")
    arguments = f"task={write('tasks.py', TASKS)}:columns", "size=100000", "threads=1,2", "trials=2"
    own, other = sweep(*arguments, "framework=jax"), sweep(*arguments, "framework=numpy")
    assert [series.effective["threads"] for series in own.series] == [1, 2]
    assert (own.crossings[0].status, own.crossings[0].unverified) == (
        "same" if one == two else "differs",
        False,
    )
    assert [(series.status, series.unverified) for series in other.series] == [("ok", ("threads",))] * 2
    assert other.crossings[0].unverified


def test_verdicts_and_a_script_for_jitted_code(write, tmp_path):
    path = write("tasks.py", TASKS)
    results = explained(
        tmp_path / "sweep", f"task={path}:planted,{path}:centred", "framework=jax", "size=2..4"
    )
    planted = only(results, "planted")
    assert [(t.size, t.verdict) for t in planted.thresholds] == [(3, "rounding")]
    assert "The bits differ" in scripts.run(tmp_path / "sweep", planted.thresholds[0].cause)
    assert only(results, "centred").verdict == "not_rounding"


def test_wrappers_hold_on_jax_arrays(write):
    [series] = fixed(f"task={write('tasks.py', TASKS)}:planted", "framework=jax", "size=2..4").series
    assert {"pad to at least 3", "tiles of 16 rows", "row by row"} <= by_name(series.remedies).keys()


def test_check_takes_jax_arrays_and_leaves_its_config_alone():
    script = (
        TASKS
        + """
import bitsweep, json
before = dict(jax.config.values)
series = bitsweep.check(scaled, jax.random.normal(jax.random.key(0), (5, 64)))
sizes = [t.size for t in series.thresholds]
print(json.dumps([series.settings["framework"], series.verdict, sizes, before == jax.config.values]))
"""
    )
    assert json.loads(subprocess.check_output([sys.executable, "-c", script])) == [
        "jax",
        "rounding",
        [3],
        True,
    ]
