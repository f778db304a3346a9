import subprocess
import sys
from pathlib import Path

import psutil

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
