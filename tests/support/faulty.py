"""Tasks that go wrong on request, and ways to watch a sweep that runs in another process."""

import contextlib
import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
import uuid
from collections import Counter

import psutil

from support import sweeps

# For scripts that call `ray` or `mlflow` by name.
ON_PATH = {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])}

# Each series notes where and when it ran. While the file hold-N exists, series N waits.
GATED = """
import json, os, time
from pathlib import Path

import numpy as np
from bitsweep import Workload

def gated(case, n=0):
    def visit():
        gates = Path({folder!r})
        seen = dict(n=n, pid=os.getpid(), worker=os.getppid(), began=time.time(), env=dict(os.environ))
        (gates / f"draft-{{os.getpid()}}").write_text(json.dumps(seen))
        (gates / f"draft-{{os.getpid()}}").rename(gates / f"visit-{{n}}-{{time.time_ns()}}")
        while (gates / f"hold-{{n}}").exists():
            time.sleep(0.05)

    case.once(visit)
    return Workload(lambda x: np.nextafter(x, np.float32(9)) if len(x) >= n + 2 else x, case.randn(case.max_size, 4))
"""


class Gates:
    """A task whose series `params.n=N` changes bits at size N + 2, and can be held up while a test does harm."""

    def __init__(self, folder):
        self.folder = folder / "gates"
        self.folder.mkdir()
        self.file = folder / "gated.py"
        self.file.write_text(GATED.format(folder=str(self.folder)))

    def arguments(self, count):
        numbers = ",".join(map(str, range(count)))
        return [f"task={self.file}:gated", "framework=numpy", "size=1..13", "trials=2", f"params.n={numbers}"]

    def hold(self, n):
        (self.folder / f"hold-{n}").touch()

    def release(self, n):
        (self.folder / f"hold-{n}").unlink()

    def visits(self, n="*"):
        return [json.loads(path.read_text()) for path in sorted(self.folder.glob(f"visit-{n}-*"))]


def thresholds(document):
    """Of each series of the gated task that ran, by its `n`."""
    ran = [series for series in document["series"] if series["status"] == "ok"]
    return sorted(
        (series["settings"]["params.n"], [t["size"] for t in series["thresholds"]]) for series in ran
    )


def planted(numbers):
    return sorted((n, [n + 2]) for n in numbers)


def eventually(condition, within=300):
    deadline = time.monotonic() + within
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def named(process, name):
    with contextlib.suppress(psutil.NoSuchProcess):
        return alive(process) and process.name() == name


class Running:
    """A command in the background, in a process group of its own as under a terminal."""

    def __init__(self, *arguments, cwd, env=None, command=sweeps.COMMAND):
        self._mark = uuid.uuid4().hex
        self._family = set()
        self.process = subprocess.Popen(
            [*command, *map(str, arguments)],
            cwd=cwd,
            env=sweeps.environment(TEST_MARK=self._mark, **env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # A shell leaves SIGINT ignored in what it runs in the background, pytest included.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()

    def family(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            self._family.update(psutil.Process(self.process.pid).children(recursive=True))
        return self._family

    def until(self, condition):
        def met():
            assert self.process.poll() is None, self.process.communicate()
            return condition()

        value = eventually(met)
        self.family()
        return value

    def end(self):
        out, err = self.process.communicate(timeout=400)
        return subprocess.CompletedProcess(self.process.args, self.process.returncode, out, err)

    def survivors(self):
        """Descendants that were seen, and any process with the command's environment, after up to 10 s."""

        def left():
            marked = [
                p
                for p in psutil.process_iter(["environ"])
                if (p.info["environ"] or {}).get("TEST_MARK") == self._mark
            ]
            return [process for process in {*marked, *self._family} if alive(process)]

        with contextlib.suppress(AssertionError):
            eventually(lambda: not left(), within=10)
        return left()


def journalled(folder):
    """The series records in a journal so far."""
    path = folder / "journal.jsonl"
    lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
    return [
        json.loads(line)["series"]["series"]
        for line in lines
        if line.startswith(b'{"series"') and line.endswith(b"\n")
    ]


def mlflow_runs(database):
    """The number of child runs under each parent run."""
    with contextlib.closing(sqlite3.connect(database, timeout=60)) as connection:
        rows = connection.execute(
            "SELECT run_uuid, (SELECT value FROM tags WHERE tags.run_uuid = runs.run_uuid AND key = 'mlflow.parentRunId')"
            " FROM runs WHERE lifecycle_stage = 'active'"
        ).fetchall()
    children = Counter(parent for _, parent in rows)
    return [children[run] for run, parent in rows if parent is None]


def own_lines(stderr):
    """Standard error less the lines of progress."""
    return [line for line in stderr.splitlines() if not line.startswith(("measuring: ", "repeating: "))]
