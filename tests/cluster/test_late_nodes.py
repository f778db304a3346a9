"""Nodes that join, by hand, a cluster with no autoscaler after a sweep has started on it."""

import contextlib
import json

import pytest

from support import faulty
from support.clusters import Cluster
from support.faulty import Gates, Running
from support.sweeps import bitsweep

pytestmark = pytest.mark.slow


def test_an_empty_cluster_is_waited_for_and_every_node_that_joins_is_put_to_work(tmp_path):
    gates = Gates(tmp_path)
    gates.hold(0)

    def nodes():
        return {visit["env"]["TEST_NODE"] for visit in gates.visits()}

    with contextlib.closing(Cluster(tmp_path)) as cluster:
        in_vain = bitsweep("run", "task=dot", "cluster.wait=1", "--out=none", cwd=tmp_path, env=cluster.env)
        assert (in_vain.returncode, (tmp_path / "none").exists()) == (2, False)
        assert "none that offers a CPU joined within 1 s (cluster.wait)" in in_vain.stderr

        with Running("run", *gates.arguments(4), "--json", cwd=tmp_path, env=cluster.env) as sweep:
            waiting = "Waiting up to 600 s (cluster.wait) for a node that offers a CPU.\n"
            assert sweep.process.stderr.readline() == waiting
            for name, variables in {"first": {}, "alike": {}, "unlike": {"MKL_CBWR": "COMPATIBLE"}}.items():
                cluster.add(name, **variables)
                sweep.until(lambda name=name: name in nodes())
            gates.release(0)
            run = sweep.end()
    assert run.returncode == 0, run.stderr
    assert "has joined, and is measured too" in run.stderr
    document = json.loads(run.stdout)
    assert faulty.thresholds(document) == faulty.planted([*range(4)] * 2)
    assert [(crossing["axis"], crossing["status"]) for crossing in document["crossings"]] == [
        ("hardware", "same")
    ] * 4
    assert faulty.mlflow_runs(tmp_path / "bitsweep-runs/mlflow.db") == [8]
