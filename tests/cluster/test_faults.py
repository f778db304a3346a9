"""Workers, nodes and the head, lost in the middle of a sweep on a real cluster."""

import contextlib
import json
import os
import signal

import psutil
import pytest

from support import faulty
from support.clusters import Cluster
from support.faulty import Gates, Running
from support.sweeps import bitsweep

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("cluster"))) as made:
        yield made


@pytest.fixture(scope="module")
def story(cluster, tmp_path_factory):
    """One sweep on two nodes of one class, which meets each fault in turn and is then resumed."""
    folder = tmp_path_factory.mktemp("story")
    gates = Gates(folder)
    cluster.add("a")
    cluster.add("b")
    for n in range(1, 6):
        gates.hold(n)
    seen = {"gates": gates, "folder": folder}
    arguments = ["run", *gates.arguments(6), "cluster.wait=15", "--out=out", "--json"]
    with Running(*arguments, cwd=folder, env=cluster.env) as sweep:

        def visit(n, number):
            return sweep.until(lambda: gates.visits(n)[number:])[0]

        def waiting():
            """The series that is held up on each living node."""
            held = [visit for visit in gates.visits() if (gates.folder / f"hold-{visit['n']}").exists()]
            return {visit["env"]["TEST_NODE"]: visit for visit in held if visit["pid"] not in ended}

        def end_worker(visit):
            probe = psutil.Process(visit["pid"])
            ended.add(visit["pid"])
            os.kill(visit["worker"], signal.SIGKILL)
            faulty.eventually(lambda: not faulty.alive(probe), within=10)

        ended = set()
        sweep.until(lambda: len(waiting()) == 2)
        once, always = (visit["n"] for visit in waiting().values())
        end_worker(visit(once, 0))
        visit(once, 1)
        for number in range(3):
            end_worker(visit(always, number))
        gates.release(once)
        gates.release(always)
        sweep.until(lambda: len(waiting()) == 2 and len(faulty.journalled(folder / "out")) == 3)
        moved, staying = waiting()["a"], waiting()["b"]
        probes = [psutil.Process(visit["pid"]) for visit in (moved, staying)]
        cluster.kill("a")
        [last] = set(range(1, 6)) - {once, always, moved["n"], staying["n"]}
        gates.release(staying["n"])
        gates.release(last)
        visit(moved["n"], 1)
        cluster.kill("b")
        seen |= {"broken": sweep.end(), "once": once, "always": always, "moved": moved["n"]}
        seen["survivors"] = [*sweep.survivors(), *filter(faulty.alive, probes)]
    gates.release(moved["n"])
    seen["before"] = len(gates.visits())
    seen["elsewhere"] = bitsweep("resume", "out", "cluster.wait=1", cwd=folder, env=cluster.env)
    with Running("resume", "out", "cluster.wait=300", "--json", cwd=folder, env=cluster.env) as sweep:
        seen["waiting"] = sweep.process.stderr.readline()
        cluster.add("c")
        seen["resumed"] = sweep.end()
    return seen


def series(run, n):
    [matching] = [
        series for series in json.loads(run.stdout)["series"] if series["settings"]["params.n"] == n
    ]
    return matching


def test_a_series_whose_worker_was_killed_runs_again(story):
    assert series(story["broken"], story["once"])["status"] == "ok"
    assert len(story["gates"].visits(story["once"])) == 2


def test_a_series_that_loses_its_worker_every_time_is_given_up(story):
    assert "lost 3 times" in series(story["broken"], story["always"])["reason"]


def test_losing_the_last_node_of_a_class_ends_the_sweep_as_incomplete(story):
    assert story["broken"].returncode == 3
    assert "joined within 15 s (cluster.wait)" in series(story["broken"], story["moved"])["reason"]
    assert story["survivors"] == []


def test_a_series_whose_node_was_lost_moves_to_another(story):
    nodes = [visit["env"]["TEST_NODE"] for visit in story["gates"].visits(story["moved"])]
    assert nodes == ["a", "b", "c"]
    assert series(story["resumed"], story["moved"])["status"] == "ok"


def test_rays_news_of_the_losses_stays_off_the_terminal(story):
    assert json.loads(story["broken"].stdout)["complete"] is False
    assert [line[:7] for line in faulty.own_lines(story["broken"].stderr)] == ["Waiting", "MLflow:"]


def test_resume_on_a_cluster_with_no_nodes_waits_for_one_and_is_refused_if_none_comes(story):
    assert story["waiting"].startswith("Waiting up to 300 s (cluster.wait) for a node of the hardware class")
    assert story["elsewhere"].returncode == 2
    assert "no node here is of such a hardware class" in story["elsewhere"].stderr


def test_resume_runs_only_what_was_lost_and_logs_each_series_once(story):
    assert story["resumed"].returncode == 0, story["resumed"].stderr
    assert faulty.thresholds(json.loads(story["resumed"].stdout)) == faulty.planted(range(6))
    lost = 6 - len(faulty.thresholds(json.loads(story["broken"].stdout)))
    assert len(story["gates"].visits()) - story["before"] == lost
    assert faulty.mlflow_runs(story["folder"] / "bitsweep-runs/mlflow.db") == [6]


def test_a_busy_class_is_waited_for_only_so_long_and_a_lost_head_ends_the_sweep(story, cluster, tmp_path):
    gates = Gates(tmp_path)
    gates.hold(1)
    with Running("run", *gates.arguments(2), "--json", cwd=tmp_path, env=cluster.env) as sweep:
        sweep.until(lambda: gates.visits(1))

        second = bitsweep("run", *gates.arguments(1), "cluster.wait=2", cwd=tmp_path, env=cluster.env)
        assert second.returncode == 3
        assert "came free within 2 s (cluster.wait)" in " ".join(second.stdout.split())

        cluster.kill("head")
        ended = sweep.end()
        assert ended.returncode == 3
        assert faulty.own_lines(ended.stderr)[0].startswith("bitsweep: the Ray cluster has not answered")
        assert faulty.thresholds(json.loads(ended.stdout)) == faulty.planted([0])
        assert sweep.survivors() == []
