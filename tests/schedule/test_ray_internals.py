"""Each private name of Ray's that bitsweep relies on is still there. No Ray is started."""

import importlib.util
import inspect
import mmap
from pathlib import Path

import pytest

from bitsweep.schedule import ray_internals

RAY = Path(importlib.util.find_spec("ray").origin).parent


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


def test_nodes_on_this_machine_can_be_looked_for():
    assert ray_internals.has_node_here() in (True, False)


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
        *ray_internals.NO_HEAD,
        ray_internals.NO_NODE_HERE,
        f"~/{ray_internals.BOOTSTRAP_FILE}",
    ],
)
def test_ray_knows_each_variable_file_and_message(text):
    # The variables of Ray's C++ settings get their prefix only when they are read.
    name = text.removeprefix("RAY_") if text != text.upper() else text
    assert mentions(
        name, "_private/*.py", "_common/**/*.py", "dashboard/modules/usage_stats/*.py", "_raylet*.so"
    )
