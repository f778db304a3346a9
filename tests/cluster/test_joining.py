"""Joining clusters as they are found: on an older Ray, or with no authentication."""

import contextlib
import json
import platform
import shlex
import sys
from importlib.metadata import version

import pytest

from bitsweep.schedule import connection, joining
from support import faulty, nodes, sweeps

pytestmark = pytest.mark.slow

# Prints whether the node beside the driver is the one that runs on its machine.
JOIN = """
import os
from bitsweep.schedule import connection, ray_internals, watchdog
scratch = connection.scratch_folder()
with watchdog.guard(os.environ, scratch):
    to_ray = connection.Connection(connection.ClusterConfig(), dict(os.environ), scratch)
    to_ray.prepare()
    to_ray.open()
    import ray
    print({ray.get_runtime_context().get_node_id()} == ray_internals.Head(to_ray.address).nodes_here(), flush=True)
os._exit(0)
"""


@contextlib.contextmanager
def without_authentication(home, ray):
    """A head on a host of its own, and the variables that lead a driver to it."""
    env = nodes.environment(home) | connection.NO_TELEMETRY | ray | {"RAY_AUTH_TOKEN": ""}
    own = env | connection.private_home(str(home)) | {"RAY_AUTH_MODE": "disabled"}
    start = ["start", "--block", "--head", "--include-dashboard=false"]
    with nodes.hosts(1) as [head], nodes.running(head, *start, env=own, script="ray"):
        yield head, env | {"RAY_ADDRESS": f"{head.address}:6379"}


def refusal(host, folder, env):
    run = nodes.bitsweep(host, *nodes.SMALL_SWEEP, cwd=folder, env=env)
    assert (run.returncode, run.stdout, list(folder.iterdir())) == (2, "", []), run.stderr
    [line] = run.stderr.splitlines()
    return line


class TestTheOldestRay:
    @pytest.fixture(scope="class")
    @classmethod
    def cluster(cls, tmp_path_factory):
        env = nodes.environment(tmp_path_factory.mktemp("home"))
        with nodes.hosts(2) as (head, laptop), nodes.running(head, "head", env=env | nodes.oldest_ray()):
            yield laptop, env | {"RAY_ADDRESS": f"{head.address}:6379"}

    def test_a_driver_of_that_version_sweeps_it_and_leaves_nothing_to_mislead_the_next(
        self, cluster, tmp_path
    ):
        laptop, env = cluster
        gates = faulty.Gates(tmp_path)
        env = env | nodes.oldest_ray() | {"RAY_AUTH_MODE": "token"}
        run = nodes.bitsweep(laptop, "run", *gates.arguments(2), "--json", "-v", cwd=tmp_path, env=env)
        assert run.returncode == 0, run.stderr
        assert f"Ray {joining.OLDEST_RAY} is ready" in run.stderr
        assert faulty.thresholds(json.loads(run.stdout)) == faulty.planted(range(2))
        assert laptop.processes() == []
        assert laptop.run("find", "/mnt", "-name", "ray_current_cluster").stdout == ""

        # The head still lists the node that this driver added, which the next must not take for its own.
        following = laptop.run(sys.executable, "-c", JOIN, env=sweeps.environment(**env), check=False)
        assert following.stdout == "True\n", following.stderr

    def test_a_newer_driver_is_given_the_line_that_installs_it(self, cluster, tmp_path):
        laptop, env = cluster
        python = platform.python_version()
        assert refusal(laptop, tmp_path, env).endswith(
            f"it runs Ray {joining.OLDEST_RAY} on Python {python}, and this is Ray {version('ray')} on Python {python}. "
            f"To match it: {shlex.quote(sys.executable)} -m pip install ray=={joining.OLDEST_RAY}"
        )

    def test_a_driver_whose_ray_sends_no_token_unasked_is_told_to_ask(self, cluster, tmp_path):
        laptop, env = cluster
        assert refusal(laptop, tmp_path, env | nodes.oldest_ray()).endswith("and set RAY_AUTH_MODE=token")


class TestNoAuthentication:
    @pytest.fixture(scope="class")
    @classmethod
    def cluster(cls, tmp_path_factory):
        with without_authentication(tmp_path_factory.mktemp("home"), {}) as made:
            yield made

    @pytest.mark.parametrize(
        ("token", "advice"),
        [
            ("", "If it has no authentication, set RAY_AUTH_MODE=disabled"),
            ("0" * 64, "it has no authentication: set RAY_AUTH_MODE=disabled to join it"),
        ],
        ids=["no token", "another cluster's token"],
    )
    def test_the_advice_is_to_turn_it_off(self, cluster, tmp_path, token, advice):
        host, env = cluster
        assert refusal(host, tmp_path, env | {"RAY_AUTH_TOKEN": token}).endswith(advice)

    def test_that_advice_works_and_auto_is_not_misled_by_a_job_servers_address(self, cluster, tmp_path):
        host, env = cluster
        env = env | {"RAY_AUTH_MODE": "disabled", "RAY_ADDRESS": f"http://{host.address}:8265"}
        run = nodes.bitsweep(host, *nodes.SMALL_SWEEP, "cluster.address=auto", "-v", cwd=tmp_path, env=env)
        assert run.returncode == 0, run.stderr
        assert f"at {host.address}: 1 CPU" in run.stderr
        assert json.loads(run.stdout)["complete"]


def test_the_oldest_ray_with_no_authentication_gets_that_advice_too(tmp_path, tmp_path_factory):
    with without_authentication(tmp_path_factory.mktemp("home"), nodes.oldest_ray()) as (host, env):
        line = refusal(host, tmp_path, env | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "0" * 64})
    assert line.endswith("it has no authentication: set RAY_AUTH_MODE=disabled to join it")
