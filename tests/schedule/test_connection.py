"""What the embedded Ray makes of the machine and of the user's variables."""

import contextlib
import json
import os
import tempfile

import pytest

from bitsweep.core.errors import UserError
from bitsweep.schedule import connection, ray_internals
from bitsweep.schedule.connection import ClusterConfig, Connection
from support import faulty, network, nodes, sweeps
from support.faulty import Running


@pytest.mark.parametrize(
    ("key", "variable", "address"),
    [
        (None, "head:6379", "head:6379"),
        (None, "http://head:8265", None),
        (None, "HTTPS://head", None),
        ("other:6379", "http://head:8265", "other:6379"),
        ("local", "head:6379", None),
    ],
)
def test_the_key_outranks_the_variable_and_a_job_server_in_that_is_no_cluster(key, variable, address):
    assert Connection(ClusterConfig(address=key), {"RAY_ADDRESS": variable}, "").address == address


def test_a_job_server_that_is_asked_for_by_the_key_is_refused_with_both_ways_on(tmp_path):
    with pytest.raises(UserError, match=r"give the head's HOST:PORT.*`ray job submit`"):
        Connection(ClusterConfig(address="http://127.0.0.1:8265"), {}, str(tmp_path)).open()


def test_a_temporary_folder_that_takes_nothing_is_named(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/proc")
    with pytest.raises(UserError, match=r"temporary files in /proc: .* set TMPDIR"):
        connection.scratch_folder()


@pytest.mark.slow
def test_a_full_temporary_folder_is_one_message_before_ray_starts(tmp_path):
    network.require()
    with contextlib.closing(network.Host()) as host:
        host.mount("/mnt", "16k")
        run = nodes.bitsweep(host, *nodes.SMALL_SWEEP, cwd=tmp_path, env={"TMPDIR": "/mnt"})
    assert run.returncode == 2
    [line] = run.stderr.splitlines()
    assert line.startswith("bitsweep: Ray cannot keep its temporary files in /mnt: only ")


@pytest.fixture(scope="module")
def on_one_core(tmp_path_factory):
    """A sweep under `taskset`, with what `ray job submit` and a Ray job's own command find in their variables."""
    job = {"runtime_env": {"working_dir": "gcs://_ray_pkg_0.zip"}, "metadata": {}}
    env = {"RAY_ADDRESS": "http://user:pass@127.0.0.1:8265", ray_internals.JOB_VARIABLE: json.dumps(job)}
    command = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0))), *sweeps.COMMAND]
    with Running(
        *nodes.SMALL_SWEEP, "-v", cwd=tmp_path_factory.mktemp("one"), env=env, command=command
    ) as sweep:
        return sweep.end()


@pytest.mark.slow
def test_the_embedded_ray_has_only_the_cores_that_it_may_run_on(on_one_core):
    assert "at 127.0.0.1: 1 CPU" in on_one_core.stderr


@pytest.mark.slow
def test_the_variables_of_ray_jobs_do_not_stop_a_local_sweep_which_says_that_it_is_one(on_one_core):
    assert on_one_core.returncode == 0, on_one_core.stderr
    assert json.loads(on_one_core.stdout)["complete"]
    [note] = [line for line in faulty.own_lines(on_one_core.stderr) if "job server" in line]
    assert "this machine alone" in note
    assert "pass@" not in on_one_core.stderr
