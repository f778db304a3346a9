"""Tasks that crash, hang or run out of memory in real probes, and cost only their own series."""

import contextlib
import io
import json
import os
import zipfile
from pathlib import Path

import psutil
import pytest

from bitsweep.schedule.supervisor import Supervisor
from support import faulty, probing, skips

TASK = """
import ctypes, os, resource, subprocess, time
from pathlib import Path
import numpy as np
from bitsweep import Workload

HERE = Path(__file__).parent

def segfault():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)

def hang():
    (HERE / "child").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
    time.sleep(600)

def exit():
    os._exit(7)

def terminated():
    os.kill(os.getpid(), 15)

def chatter():
    os.write(1, b'{"answer": 1}\\n' * 100_000)
    os.write(2, bytes(range(256)) * 1000)

def rlimit():
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**27, -1))
    np.ones(2**28, "u1")

def cgroup():
    Path(os.environ["TEST_CGROUP"], "cgroup.procs").write_text(str(os.getpid()))
    np.ones(2**28, "u1")

def task(case, fault="none"):
    if fault.startswith("registers"):
        assert not hasattr(np, "registered")
        np.registered = True
    case.once(lambda: (HERE / f"{fault}-{time.time_ns()}").touch())
    def run(x):
        if len(x) >= 3:
            globals().get(fault, int)()
        return x
    return Workload(run, case.randn(case.max_size, 2))
"""


def sweep(folder, faults):
    (folder / "task.py").write_text(TASK)
    arguments = ["framework=numpy", "size=1..3", "trials=1", "timeout=3", f"params.fault={faults}"]
    results = probing.sweep(f"task={folder}/task.py:task", *arguments)
    return {series.settings["params.fault"]: series for series in results.series}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("faults")


@pytest.fixture(scope="module")
def series(folder):
    return sweep(folder, "first,registers,registers_again,segfault,hang,exit,terminated,chatter,last,rlimit")


def test_a_segfault_names_its_size_and_line(series):
    assert series["segfault"].status == "failed"
    assert series["segfault"].reason == "crashed with segmentation fault at size 3"
    assert "in segfault" in series["segfault"].traceback


def test_a_crash_is_tried_again_only_if_another_series_had_used_its_probe(series, folder):
    assert [len(list(folder.glob(f"{fault}-*"))) for fault in ("segfault", "hang", "exit")] == [2, 1, 1]


def test_a_hang_times_out_shows_where_and_takes_its_children_along(series, folder):
    assert series["hang"].reason.startswith("timed out at size 3 after 3 s")
    assert "in hang" in series["hang"].traceback
    with contextlib.suppress(psutil.NoSuchProcess):
        assert not faulty.alive(psutil.Process(int((folder / "child").read_text())))


def test_a_series_that_an_earlier_one_made_fail_runs_again_in_a_new_probe(series):
    assert series["registers"].status == series["registers_again"].status == "ok"


def test_a_probe_that_is_stopped_from_outside_is_not_called_a_crash(series):
    assert series["terminated"].reason == "stopped from outside at size 3"


def test_an_exit_gives_its_status(series):
    assert series["exit"].reason == "exited with status 7 at size 3"


def test_the_other_series_are_unharmed_whatever_they_print(series):
    assert [series[name].verdict for name in ("first", "chatter", "last")] == ["no_change"] * 3


def test_a_size_that_cannot_have_its_memory_is_an_error_of_that_size(series):
    [error] = series["rlimit"].errors
    assert (error.size, series["rlimit"].measured) == (3, ((1, 2),))
    assert "MemoryError" in error.message


@pytest.fixture
def small_cgroup(monkeypatch):
    """A group of 64 MiB inside this process's own."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own = {controller: path for _, controller, path in lines}
    parent, limits = (
        (f"memory{own['memory']}", {"memory.limit_in_bytes": 2**26, "memory.swappiness": 0})
        if "memory" in own
        else (f".{own.get('')}", {"memory.max": 2**26, "memory.swap.max": 0})
    )
    group = Path("/sys/fs/cgroup", parent, f"bitsweep-test-{os.getpid()}")
    with contextlib.ExitStack() as stack:
        try:
            group.mkdir()
            stack.callback(group.rmdir)
            for name, value in limits.items():
                (group / name).write_text(str(value))
        except OSError as error:
            skips.not_on_this_machine(f"cannot make a memory cgroup: {error}")
        monkeypatch.setenv("TEST_CGROUP", str(group))
        yield


def test_a_series_that_the_kernel_kills_for_memory_keeps_the_sizes_that_fit(small_cgroup, tmp_path):
    results = sweep(tmp_path, "cgroup,last")
    assert (results["cgroup"].largest_that_fits, results["cgroup"].measured) == (2, ((1, 2),))
    assert results["cgroup"].errors[0].message == "killed at size 3, most likely for running out of memory"
    assert results["last"].status == "ok"


# Stands in for a probe that has begun a size and then only logs.
LOGGING_PROBE = """
import os, time

def main(settings, requests, answers):
    os.write(int(answers), b'{"at": 1, "done": 0}\\n')
    for _ in range(200):
        os.write(int(answers), b'{"log": "still here"}\\n')
        time.sleep(0.05)
"""


def test_a_probes_logs_are_passed_on_and_do_not_put_off_its_timeout():
    bundle = io.BytesIO()
    with zipfile.ZipFile(bundle, "w") as archive:
        archive.writestr("bitsweep/__init__.py", "")
        archive.writestr("bitsweep/probe/launch.py", LOGGING_PROBE)
    job = {"task": {"files": {}}, "settings": {"device": "cpu"}, "timeout": 0.5}
    with contextlib.closing(Supervisor(bundle.getvalue())) as supervisor:
        *events, (kind, answer) = supervisor.run("key", [job], {}, dict(os.environ))
    assert ("log", "still here") in events
    assert (kind, json.loads(answer)["answer"]["reason"][:31]) == (
        "answer",
        "timed out at size 1 after 0.5 s",
    )
