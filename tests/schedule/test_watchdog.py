import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from bitsweep.schedule import watchdog
from support import faulty

# Starts a child with a grandchild in a session of its own, and dies as Ray's C++ does.
PARENT = """
import os, pathlib, subprocess, sys
from bitsweep.schedule import watchdog
with watchdog.guard(os.environ, sys.argv[1]):
    subprocess.Popen(["sh", "-c", "setsid sleep 600 & echo started; wait"])
    pathlib.Path(sys.argv[1], watchdog.NATIVE_LOG).write_text("Check failed\\n")
    sys.stdin.read()
    os._exit(1)
"""


def test_a_sudden_death_ends_descendants_alone_shows_the_last_words_and_removes_the_folder(tmp_path):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        parent = psutil.Popen([sys.executable, "-c", PARENT, tmp_path], text=True, **pipes)
        assert parent.stdout.readline() == "started\n"
        family = parent.children(recursive=True)
        [dog] = [process for process in family if "-I" in process.cmdline()]
        # Once the watchdog has seen both.
        faulty.eventually(
            lambda: sum("pidfd" in str(fd.resolve()) for fd in Path(f"/proc/{dog.pid}/fd").iterdir()) == 2
        )
        assert parent.communicate(timeout=60)[1] == "Check failed\n"
        faulty.eventually(lambda: not any(map(faulty.alive, family)), within=10)
        assert stranger.poll() is None
    assert not tmp_path.exists()


# Exits with 1 as soon as it misses its child, as Ray's C++ does. It is slow to leave, as on a busy machine.
HASTY_PARENT = """
import os, signal, subprocess, sys, threading, time
from bitsweep.schedule import watchdog
watchdog.guard_until_exit(os.environ, sys.argv[1])
child = subprocess.Popen(["sleep", "600"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
threading.Thread(target=lambda: (child.stdout.read(), os._exit(1))).start()
sys.setprofile(lambda frame, event, called: called in (os.execv, os._exit) and time.sleep(0.3))
{more}
print(flush=True)
sys.stdin.read()
watchdog.exit_now(130)
"""


@pytest.mark.parametrize(
    "more",
    [
        pytest.param("", id="plainly"),
        pytest.param("signal.signal(signal.SIGCHLD, signal.SIG_IGN)", id="where children are not waited for"),
        pytest.param("os.fork() or time.sleep(600)", id="with the pipe held open", marks=pytest.mark.slow),
    ],
)
def test_an_exit_keeps_its_status_and_comes_after_the_descendants_have_ended(tmp_path, more):
    command = [sys.executable, "-c", HASTY_PARENT.format(more=more), tmp_path]
    with psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        family = parent.children(recursive=True)
        parent.stdin.close()
        assert parent.wait(60) == 130
    assert len(family) >= 2
    assert not any(map(faulty.alive, family))
    assert not tmp_path.exists()


# The watchdog as `guard` starts it, after a line that takes pidfds away. It has seen the family when it prints.
WITHOUT_PIDFDS = """
import os, sys
from bitsweep.schedule import watchdog
{change}
scan = watchdog._Descendants.scan
def scan_aloud(descendants):
    scan(descendants)
    print(len(descendants.members), flush=True)
watchdog._Descendants.scan = scan_aloud
watchdog._watch(os.getppid(), "")
"""
ITS_PARENT = """
import subprocess, sys
subprocess.Popen(["sh", "-c", "setsid sleep 600 & wait"])
subprocess.call([sys.executable, "-c", sys.argv[1]])
"""


@pytest.mark.parametrize(
    "change",
    ["vars(os).pop('pidfd_open', None)", "os.pidfd_open = lambda pid: os.close(-1)"],
    ids=["in Python", "in the kernel"],
)
def test_descendants_are_ended_where_there_are_no_pidfds(change):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    script = WITHOUT_PIDFDS.format(change=change)
    parent = psutil.Popen([sys.executable, "-c", ITS_PARENT, script], text=True, **pipes)
    assert "2\n" in parent.stdout, parent.communicate()
    family = parent.children(recursive=True)
    parent.kill()
    assert parent.communicate(timeout=60)[1] == ""
    faulty.eventually(lambda: not any(map(faulty.alive, family)), within=10)


@pytest.mark.parametrize("has_pidfds", [True, False])
def test_a_stranger_with_an_ended_descendants_number_gets_no_signal(monkeypatch, has_pidfds):
    if not has_pidfds:
        monkeypatch.delattr(os, "pidfd_open", raising=False)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        earlier = watchdog._Process(stranger.pid, watchdog._status(stranger.pid).started - 1)
        assert not earlier.is_running()
        earlier.signal(signal.SIGKILL)
    assert stranger.returncode == 0
