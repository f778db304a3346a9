import contextlib
import fcntl
import os
import subprocess
import sys
import threading
import time

import psutil
import pytest

from bitsweep.probe.command import turns

HOLDER = """
import subprocess, sys
from bitsweep.probe.command import turns
turns._NODE_FOLDER = sys.argv[1]
with turns.alone(lambda: None):
    subprocess.Popen(["cat"], close_fds=False)
    print("held", flush=True)
    sys.stdin.read()
"""


class Waited(Exception):
    pass


def has_to_wait():
    def waiting():
        raise Waited

    try:
        with turns.alone(waiting):
            return False
    except Waited:
        return True


@pytest.fixture(autouse=True)
def places(tmp_path, monkeypatch):
    """Each node is a folder for its lock, so that these tests and real sweeps do not wait for each other."""
    for name in ("node", "other node", "work", "other work"):
        (tmp_path / name).mkdir()
    monkeypatch.setattr(turns, "_NODE_FOLDER", str(tmp_path / "node"))
    monkeypatch.chdir(tmp_path / "work")


@contextlib.contextmanager
def held(node, folder):
    command = [sys.executable, "-c", HOLDER, str(node)]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"held\n"
        yield holder


@pytest.mark.parametrize(
    ("node", "folder", "waits"),
    [("node", "other work", True), ("other node", "work", True), ("other node", "other work", False)],
)
def test_a_run_waits_for_one_on_its_node_or_in_its_folder(tmp_path, node, folder, waits):
    with held(tmp_path / node, tmp_path / folder):
        assert has_to_wait() == waits
    assert not has_to_wait()
    assert os.listdir(tmp_path / "work") == os.listdir(tmp_path / "other work") == []


@pytest.mark.parametrize("with_descendants", [False, True])
def test_a_killed_holder_leaves_no_lock_and_no_file(tmp_path, with_descendants):
    with held(tmp_path / "node", tmp_path / "work") as holder:
        for child in psutil.Process(holder.pid).children(recursive=True) if with_descendants else ():
            child.kill()
        holder.kill()
        holder.wait()
        deadline = time.monotonic() + 60
        while os.listdir() or has_to_wait():
            assert time.monotonic() < deadline
            time.sleep(0.01)


def test_runs_from_many_nodes_never_overlap(monkeypatch):
    monkeypatch.setattr(turns, "_TRY_EVERY", 0)
    monkeypatch.setattr(os, "access", lambda *_: False)
    monkeypatch.setattr(turns.tempfile, "gettempdir", lambda: "/no/lock/on/the/node")
    inside, crowds = [], []

    def work():
        for _ in range(10):
            with turns.alone(lambda: None):
                inside.append(1)
                time.sleep(0.002)
                crowds.append(len(inside))
                inside.pop()

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert crowds == [1] * 30 and os.listdir() == []


def test_a_folder_that_takes_no_lock_file_is_locked_itself():
    os.mkdir(f".bitsweep-{os.getuid()}.lock")  # Root may write to a read-only folder, but not to this.
    folder = os.open(".", os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    assert has_to_wait()
    os.close(folder)
    assert not has_to_wait()


def test_an_error_in_the_run_passes_and_frees_the_turn():
    with pytest.raises(FileNotFoundError), turns.alone(lambda: None):
        os.stat("missing")
    assert os.listdir() == [] and not has_to_wait()
