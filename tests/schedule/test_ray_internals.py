"""Each private name of Ray's that bitsweep relies on is still there. No Ray is started."""

import importlib.util
import inspect
import mmap
import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from bitsweep.schedule import joining, ray_internals
from bitsweep.store import folders
from support import nodes

RAY = Path(importlib.util.find_spec("ray").origin).parent
IS_OLDEST = (RAY.parent / f"ray-{joining.OLDEST_RAY}.dist-info").exists()
# The oldest Ray prints a native stack on SIGTERM whatever is set, and a head of it ignores a token it does not need.
NEWER = ("RAY_DISABLE_FAILURE_SIGNAL_HANDLER", ray_internals.TOKEN_NOT_WANTED)


def mentions(text, *patterns):
    for file in (file for pattern in patterns for file in RAY.glob(pattern) if file.stat().st_size):
        with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as content:
            if content.find(text.encode()) >= 0:
                return True
    return False


def test_the_unused_daemons_are_started_by_these_methods():
    from ray._private.node import Node

    for method in ray_internals.UNUSED_DAEMONS:
        assert callable(getattr(Node, method))
        assert f"self.{method}(" in inspect.getsource(Node)


def test_every_daemon_is_started_by_the_function_that_takes_our_variables(monkeypatch):
    from ray._private import node, services

    assert inspect.getsource(services).count("= ConsolePopen(") == 1
    assert "Popen(" not in inspect.getsource(node)
    started = []
    monkeypatch.setattr(services, "ConsolePopen", lambda command, env, **_: started.append(env))
    with ray_internals.daemon_variables({"HOME": "/private"}):
        services.start_ray_process(["true"], "test", False, env_updates={"OWN": "kept"})
    services.start_ray_process(["true"], "test", False)
    inside, after = started
    assert (inside["HOME"], inside["OWN"], after["HOME"]) == ("/private", "kept", str(Path.home()))


def test_a_daemon_can_be_started_in_a_process_group_of_its_own(monkeypatch):
    from ray._private import services

    monkeypatch.setattr(services, "ConsolePopen", services.ConsolePopen)  # To be put back.
    ray_internals.keep_daemons_from_signals()
    with services.start_ray_process(["cat"], "test", False, pipe_stdin=True).process as daemon:
        assert os.getpgid(daemon.pid) == daemon.pid
        # The watchdog would leave the leader of a session alone.
        assert os.getsid(daemon.pid) == os.getsid(0)


def test_no_daemon_starts_if_that_function_has_gone(monkeypatch):
    monkeypatch.delattr("ray._private.services.start_ray_process")
    with pytest.raises(AttributeError), ray_internals.daemon_variables({}):
        pytest.fail("Ray would have started without its private HOME")


def test_worker_news_can_be_silenced(monkeypatch):
    from ray._private import worker

    monkeypatch.setattr(worker, "_worker_logs_enabled", True)  # This raises if the name has gone.
    ray_internals.silence_worker_news()
    assert worker._worker_logs_enabled is False
    assert "if not _worker_logs_enabled" in inspect.getsource(worker)


def test_a_driver_picks_its_node_by_the_running_processes_or_by_the_function_that_is_replaced():
    from ray._private import services

    picking = services.get_node_to_connect_for_driver
    if IS_OLDEST:
        assert not hasattr(services, "find_node_ids")
        assert list(inspect.signature(services.get_node).parameters) == ["gcs_address", "node_id"]
        assert mentions(f"ray._private.services.{picking.__name__}(", "_private/node.py")
    else:
        assert "find_node_ids()" in inspect.getsource(picking)


def test_the_default_address_is_written_by_the_function_that_a_passing_node_replaces():
    assert mentions("ray._private.utils.write_ray_address(", "scripts/scripts.py")
    assert importlib.util.find_spec(ray_internals.PASSING_NODE[-1]).origin == ray_internals.__file__


def test_a_head_can_be_found_and_asked():
    from ray import _raylet
    from ray._common.usage import usage_lib
    from ray._private import services

    assert callable(services.canonicalize_bootstrap_address_or_die)
    assert callable(usage_lib.get_cluster_metadata)
    assert callable(_raylet.InnerGcsClient.get_all_node_info)
    assert isinstance(services._find_address_from_flag("--node_id"), set)
    assert 'f"--node_id={node_id}"' in inspect.getsource(services)


def test_ray_tells_of_its_cores_and_its_token():
    assert 0 <= ray_internals.usable_cpus() <= os.cpu_count()
    assert ray_internals.has_token() or ray_internals.sends_token()


def test_ray_can_be_told_to_accept_another_patch_release_of_python_and_no_more(monkeypatch):
    mine = ray_internals.own_versions()
    assert mine.python == platform.python_version()
    other_patch = mine._replace(python=mine.python + "9")
    assert not ray_internals.accepts(other_patch)
    for name, value in ray_internals.ANY_PYTHON_PATCH.items():
        monkeypatch.setenv(name, value)
    assert ray_internals.accepts(other_patch)
    assert not ray_internals.accepts(mine._replace(python="3.9.1"))
    assert not ray_internals.accepts(mine._replace(ray="2.40.0"))


def test_a_jobs_folder_is_unpacked_where_bitsweep_looks_for_it():
    for part in folders.RAY_PACKAGES.strip("/").split("/"):
        assert mentions(f'"{part}"', "_private/*.py", "_private/runtime_env/*.py")


@pytest.mark.slow
def test_all_of_this_holds_for_the_oldest_ray():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", "not slow", __file__]
    run = subprocess.run(command, env=os.environ | nodes.oldest_ray(), capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


def test_the_command_and_the_folders_are_there():
    assert importlib.util.find_spec(ray_internals.COMMAND[-1])
    for folder in ray_internals.WORKER_FOLDERS:
        assert list(RAY.parent.glob(f"{folder.lstrip('/')}*"))


@pytest.mark.parametrize(
    "text",
    [
        *ray_internals.LOOPBACK,
        *ray_internals.NO_USAGE_REPORTS,
        *ray_internals.PREFERENCES,
        *ray_internals.FEW_RETRIES,
        *ray_internals.WORKER_VARIABLES,
        *ray_internals.NO_UV_WORKERS,
        *ray_internals.NO_START_ON_DEMAND,
        ray_internals.JOB_VARIABLE,
        ray_internals.WRONG_TOKEN,
        ray_internals.TOKEN_NOT_WANTED,
        f"~/{ray_internals.BOOTSTRAP_FILE}",
    ],
)
def test_ray_knows_each_variable_file_and_message(text):
    # The variables of Ray's C++ settings get their prefix only when they are read.
    name = text.removeprefix("RAY_") if text != text.upper() else text
    files = ["_private/*.py", "_common/**/*.py", "dashboard/modules/usage_stats/*.py", "_raylet*.so"]
    files += ["_private/authentication/*.py", "_private/runtime_env/constants.py"]
    assert mentions(name, *files) == (not (IS_OLDEST and text in NEWER))
