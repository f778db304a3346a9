"""A real cluster whose nodes differ in their numerics, one of them with a logical GPU."""

import contextlib
import json
import re
import subprocess
import sys

import pytest

from bitsweep.axes import catalog
from bitsweep.schedule import classes, machine
from support import faulty, sweeps
from support.clusters import Cluster
from support.sweeps import bitsweep

pytestmark = pytest.mark.slow

NODE_SECRET = "hunter2-of-the-node"
VARIABLES = {"plain": {}, "old": {"ATEN_CPU_CAPABILITY": "default"}, "gpu": {"CUPY_TF32": "0"}}

TASK = """
import torch
from bitsweep import Workload

def softmax(case):
    return Workload(lambda x: torch.softmax(x, -1), torch.arange(800.0).reshape(4, 200) % 37 / 8)
"""
BRUTE_FORCE = "import torch; print(torch.softmax(torch.arange(800.0).reshape(4, 200) % 37 / 8, -1).tolist())"

# Stands in front of the interpreter, so that even a probe that finds no real GPU leaves a trace.
SPY = """#!/bin/sh
note() {{ echo "$1 $TEST_NODE $OMP_NUM_THREADS [$CUDA_VISIBLE_DEVICES]" >> {log}; }}
note began; sleep 1; note ended
exec {python} "$@"
"""
LEAKY = """
import os, sys
from bitsweep import Workload

def leaky(case, how="fine"):
    if how == "raise":
        raise RuntimeError(f"refused {dict(os.environ)}")
    if how == "crash":
        print(os.environ["HF_TOKEN"], "postgresql://me:pass" + "/word@db/runs", file=sys.stderr, flush=True)
        os.abort()
    return Workload(lambda x: x + x, case.randn(case.max_size, 2))
"""


def gpu_class():
    described = machine.describe(
        sweeps.environment(**VARIABLES["gpu"]), catalog.recorded_variables(), catalog.distributions()
    )
    return classes.classify(described | {"gpu": described["gpu"] or "unnamed GPU"}).id


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("cluster"))) as made:
        for name, own in VARIABLES.items():
            size = {"cpus": 2, "gpus": 1} if name == "gpu" else {}
            made.add(name, **size, **own, HF_TOKEN=NODE_SECRET)
        yield made


def test_the_classes_are_crossed_as_a_loop_on_each_node_finds(cluster, tmp_path):
    (tmp_path / "mine.py").write_text(TASK)
    run = bitsweep("run", "task=mine.py:softmax", "size=1..4", "--json", cwd=tmp_path, env=cluster.env)
    assert run.returncode == 0, run.stderr
    document = json.loads(run.stdout)
    assert len(document["hardware"]) == len(document["series"]) == len(document["crossings"]) == 3

    plain, old = (
        subprocess.check_output(
            [sys.executable, "-c", BRUTE_FORCE], env=sweeps.environment(**VARIABLES[name])
        )
        for name in ("plain", "old")
    )
    [old_class] = [k for k, v in document["hardware"].items() if "ATEN_CPU_CAPABILITY" in v["environment"]]
    for crossing in document["crossings"]:
        differs = old_class in crossing["values"] and plain != old
        assert (crossing["axis"], crossing["status"]) == ("hardware", "differs" if differs else "same")
        assert crossing["repeated"] == differs
    assert re.search(r"hardware=.*  equal bits", bitsweep("show", "--full", cwd=tmp_path).stdout)


def test_series_reserve_their_threads_and_only_gpu_series_see_the_gpu(cluster, tmp_path):
    spy, log = tmp_path / "python", tmp_path / "log"
    spy.write_text(SPY.format(log=log, python=sys.executable))
    spy.chmod(0o755)
    (tmp_path / "mine.yaml").write_text(
        f"{{task: dot, size: 4, framework: [numpy, cupy], threads: [1, 3, 4], python: {spy}, hardware: {gpu_class()}}}"
    )
    run = bitsweep("run", "mine.yaml", "--json", cwd=tmp_path, env=cluster.env)
    assert len(json.loads(run.stdout)["hardware"]) == 1, run.stderr

    events = [line.split(maxsplit=2) for line in log.read_text().splitlines()]
    assert {node for _, node, _ in events} == {"gpu"}
    probes = [probe for what, _, probe in events if what == "began"]
    assert sorted(probe for probe in probes if probe.endswith("[]")) == ["1 []", "3 []", "4 []"]
    assert sum(probe.endswith("[0]") for probe in probes) == 1
    assert any(probe.endswith("[0]") for probe in probes[:2]), "the GPU series waited behind CPU work"
    running = set()
    for what, _, probe in events:
        running.add(probe) if what == "began" else running.remove(probe)
        assert len(running) == 1 or running.isdisjoint({"3 []", "4 []"})


def test_no_token_or_password_reaches_the_results_the_logs_or_mlflow(cluster, tmp_path):
    (tmp_path / "leaky.py").write_text(LEAKY)
    work = tmp_path / "work"
    work.mkdir()
    arguments = [
        "task=../leaky.py:leaky",
        "framework=numpy",
        "size=2",
        "params.how=fine,raise,crash",
        f"hardware={gpu_class()}",
    ]
    run = bitsweep("run", *arguments, cwd=work, env=cluster.env | {"RAY_AUTH_TOKEN": cluster.token})
    assert run.returncode == 3
    assert "*** postgresql://me:***@db/runs" in run.stdout
    assert "'HF_TOKEN': '***'" in run.stdout
    assert faulty.mlflow_runs(work / "bitsweep-runs/mlflow.db") == [3]
    written = [path.read_bytes() for path in work.rglob("*") if path.is_file()]
    for secret in (NODE_SECRET, cluster.token, "pass/word"):
        assert not any(secret.encode() in text for text in (*written, (run.stdout + run.stderr).encode()))


@pytest.mark.parametrize(
    ("argument", "env", "message"),
    [
        ("hardware=tpu", {}, 'hardware: no class matches "tpu"'),
        ("seed=0", {"RAY_AUTH_TOKEN_PATH": "missing"}, "where no token can be read"),
        ("seed=0", {"RAY_AUTH_TOKEN": "0" * 64}, "it needs its own token"),
    ],
)
def test_a_sweep_that_the_cluster_cannot_take_leaves_nothing(cluster, tmp_path, argument, env, message):
    run = bitsweep("run", "task=dot", argument, cwd=tmp_path, env=cluster.env | env)
    assert (run.returncode, run.stdout) == (2, "")
    [line] = run.stderr.splitlines()
    assert message in line
    assert list(tmp_path.iterdir()) == []
