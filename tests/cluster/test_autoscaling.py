"""Sweeps on clusters that start with no worker, under both of Ray's autoscalers."""

import json
import time

import pytest

from support import autoscaling, faulty
from support.faulty import Gates

pytestmark = pytest.mark.slow

CPU, GPU = {"CPU": 1}, {"CPU": 1, "GPU": 1}

# Its bits change one size later on the GPU node. Each probe notes its node, and waits while hold-KIND exists.
TASK = """
import os, time
from pathlib import Path
import numpy as np
from bitsweep import Workload

def by_node(case):
    worker = Path(f"/proc/{os.getppid()}/environ").read_text().split("\\0")
    node = dict(entry.split("=", 1) for entry in worker if "=" in entry)
    kind = node["RAY_NODE_TYPE_NAME"]
    Path(f"ran-{kind}-{node['RAY_CLOUD_INSTANCE_ID'][-5:]}").touch()
    while Path(f"hold-{kind}").exists():
        time.sleep(0.05)
    step = 3 + (kind == "gpu")
    return Workload(lambda x: np.nextafter(x, np.float32(9)) if len(x) >= step else x, case.randn(case.max_size, 4))
"""
# The nodes' GPUs are only counted, so a series that needs one is placed, and then finds no interpreter.
SWEEP = """
task: mine.py:by_node
size: 1..6
trials: 2
framework: [numpy, cupy]
python: [null, /no/such/python]
exclude: [{framework: cupy, python: null}, {framework: numpy, python: /no/such/python}]
"""


@pytest.fixture(scope="module", params=[1, 2], ids=["v1", "v2"])
def story(request, tmp_path_factory):
    """A sweep that needs both kinds of node, and then `explain` once they have been removed."""
    folder = tmp_path_factory.mktemp("story")
    (folder / "mine.py").write_text(TASK)
    (folder / "mine.yaml").write_text(SWEEP)
    (folder / "hold-gpu").touch()
    seen = {"version": request.param}

    def nodes_used():
        return sorted(path.name.split("-")[1] for path in folder.glob("ran-*"))

    with autoscaling.cluster(folder, request.param, cpu=(CPU, 1), gpu=(GPU, 1)) as cluster:
        assert cluster.workers() == []
        with cluster.bitsweep("run", "mine.yaml", "--out=out", "--json", cwd=folder) as sweep:
            sweep.until(lambda: nodes_used() == ["cpu", "gpu"])
            sweep.until(lambda: any(series["status"] == "ok" for series in faulty.journalled(folder / "out")))
            time.sleep(3 * autoscaling.IDLE_SECONDS)
            seen["while idle"] = cluster.workers()
            if request.param == 2:  # Under v1 the fake provider never learns that a node is gone.
                cluster.take_away("gpu")
                sweep.until(lambda: nodes_used().count("gpu") == 2)
            (folder / "hold-gpu").unlink()
            seen["run"] = sweep.end()
        seen["used"] = nodes_used()
        faulty.eventually(lambda: not cluster.workers())
        with cluster.bitsweep("explain", "out", "--json", cwd=folder) as explaining:
            seen["explained"] = explaining.end()
    return seen


def document(run, status=0):
    assert run.returncode == status, run.stderr
    return json.loads(run.stdout)


def test_both_kinds_of_node_are_asked_for_and_measured(story):
    results = document(story["run"])
    found = sorted(
        (
            series["settings"]["framework"],
            bool(results["hardware"][series["hardware"]]["gpu"]),
            *(threshold["size"] for threshold in series["thresholds"]),
        )
        for series in results["series"]
    )
    assert found == [("cupy", True), ("numpy", False, 3), ("numpy", True, 4)]
    waiting = "Waiting up to 600 s (cluster.wait) for a node that offers a CPU; the autoscaler has been asked"
    assert waiting in story["run"].stderr


def test_an_idle_class_is_held_until_its_crossings_are_examined(story):
    assert story["while idle"] == ["cpu", "gpu"]
    assert story["used"].count("cpu") == 1
    [crossing] = [each for each in document(story["run"])["crossings"] if each["axis"] == "hardware"]
    assert (crossing["differs"], crossing["repeated"]) == ([[3, 3]], True)


def test_a_node_that_is_taken_away_is_replaced(story):
    assert story["used"].count("gpu") == story["version"]
    assert document(story["run"])["complete"]


def test_a_later_command_has_the_classes_started_again(story):
    results = document(story["explained"])
    causes = [threshold["cause"] for series in results["series"] for threshold in series["thresholds"]]
    assert len(causes) == 2
    assert not any("no node" in cause["summary"] for cause in causes)
    assert "for a node of the hardware class" in story["explained"].stderr


def test_a_backlog_gets_another_node_and_a_gpu_that_cannot_be_had_is_unsupported(tmp_path):
    gates = Gates(tmp_path)
    gates.hold(0)
    arguments = [each.replace("=numpy", "=numpy,cupy") for each in gates.arguments(8)]
    with (
        autoscaling.cluster(tmp_path, 2, cpu=(CPU, 2)) as cluster,
        cluster.bitsweep("run", *arguments, "--json", cwd=tmp_path) as sweep,
    ):
        sweep.until(lambda: gates.visits(7))
        assert cluster.workers() == ["cpu", "cpu"]
        gates.release(0)
        results = document(sweep.end())
    assert faulty.thresholds(results) == faulty.planted(range(8))
    assert [series["status"] for series in results["series"] if not series["hardware"]] == ["unsupported"] * 8
