import os
import signal
import socket
import subprocess
import sys
import textwrap
import time
import tracemalloc
from pathlib import Path

import psutil
import pytest

from bitsweep.probe.command import guardian
from bitsweep.probe.command.process import CommandFailed, Ended, failure, run

# Starts a child in a session of its own, a daemon and a background job, which all hold the output open.
SPAWNER = """
    import os, sys, time
    for way in ("session", "daemon", "background"):
        if os.fork() == 0:
            if way != "background":
                os.setsid()
            if way == "daemon" and os.fork():
                time.sleep(float(sys.argv[2]))
                os._exit(0)
            with open("pids", "a") as pids:
                print(os.getpid(), file=pids)
            time.sleep(120)
            os._exit(0)
    while not os.path.exists("pids") or len(open("pids").read().split()) < 3:
        time.sleep(0.01)
    with open("pids", "a") as pids:
        print(os.getpid(), file=pids)
    time.sleep(float(sys.argv[1]))
"""


def spawner(lasts, daemon_waits=0):
    return [sys.executable, "-S", "-c", textwrap.dedent(SPAWNER), str(lasts), str(daemon_waits)]


def pids():
    return [int(pid) for pid in Path("pids").read_text().split()] if Path("pids").exists() else []


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def to_its_end(*arguments, **variables):
    deadline = time.monotonic() + 120
    return run(arguments, {**os.environ, **variables}, lambda: time.monotonic() < deadline)


def python(code):
    return to_its_end(sys.executable, "-S", "-c", textwrap.dedent(code))


def message(ended):
    return str(failure(ended, "after step 3", 60))


@pytest.fixture(autouse=True)
def in_a_fresh_folder(write):
    pass


def test_a_command_gets_its_arguments_folder_and_path_with_no_shell(write, tmp_path):
    write("bin/show", '#!/bin/sh\necho "$1"; pwd -P >&2; echo "$WORD"; exit 3\n').chmod(0o755)
    ended = run(["show", "$HOME; *"], {"PATH": str(tmp_path / "bin"), "WORD": "é"}, lambda: True)
    assert ended == Ended(3, f"$HOME; *\n{tmp_path.resolve()}\né")


def test_nothing_is_left_of_a_command_that_exits():
    assert to_its_end(*spawner(0)).status == 0
    assert len(pids()) == 4 and not any(map(is_running, pids()))


def test_nothing_is_left_of_a_command_that_takes_too_long_and_others_are_spared():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        assert run(spawner(120), os.environ, lambda: len(pids()) < 4).status is None
        assert bystander.poll() is None
    assert not any(map(is_running, pids()))


def test_nothing_is_left_when_the_caller_raises():
    def keep_waiting():
        if len(pids()) == 4:
            raise KeyboardInterrupt
        return True

    with pytest.raises(KeyboardInterrupt):
        run(spawner(120), os.environ, keep_waiting)
    assert not any(map(is_running, pids()))


def test_nothing_is_left_when_the_probes_group_is_killed():
    code = f"import os; from bitsweep.probe.command.process import run; run({spawner(120)}, os.environ, lambda: True)"
    with subprocess.Popen([sys.executable, "-c", code], start_new_session=True) as probe:
        until(lambda: len(pids()) == 4)
        family = [child.pid for child in psutil.Process(probe.pid).children(recursive=True)]
        os.killpg(probe.pid, signal.SIGKILL)
    assert set(pids()) < set(family)
    until(lambda: not any(map(is_running, family)))


@pytest.mark.slow
def test_descendants_are_followed_where_orphans_cannot_be_adopted(write, monkeypatch):
    source = Path(guardian.__file__).read_text()
    assert 'sys.platform == "linux"' in source
    monkeypatch.setattr(
        guardian, "__file__", str(write("as_on_macos.py", source.replace('"linux"', '"none"')))
    )
    assert to_its_end(*spawner(1.5, daemon_waits=1.2)).status == 0
    assert len(pids()) == 4 and not any(map(is_running, pids()))


def test_a_command_whose_guardian_is_killed_is_ended():
    def kill_the_guardian():
        if pids():
            psutil.Process(pids()[0]).parent().kill()
        return True

    ended = run(["sh", "-c", "echo $$ > pids; exec sleep 120"], os.environ, kill_the_guardian)
    assert ended.status == -signal.SIGKILL
    until(lambda: not is_running(pids()[0]))


def test_a_hanging_script_shows_what_it_printed():
    code = "import time; print('loading'); open('ready', 'w'); time.sleep(120)"
    ended = run([sys.executable, "-S", "-c", code], {}, lambda: not os.path.exists("ready"))
    assert ended == Ended(None, "loading")
    assert message(ended) == (
        "the command timed out after step 3 (the limit is 60 s): raise timeout= if it needs longer"
    )


def test_endless_output_takes_little_memory_and_can_be_ended():
    command = [
        "sh",
        "-c",
        "yes 'a line of some length' | head -c 40000000; touch much; yes 'a line of some length'",
    ]
    tracemalloc.start()
    try:
        ended = run(command, os.environ, lambda: not os.path.exists("much"))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert ended.status is None and len(ended.output.splitlines()) == 30
    assert peak < 10_000_000


def test_output_is_tidied_and_redacted(monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hunter2hunter2")
    ended = python(r"""
        import os
        print("\r 10%\n\rinner 1\x1b[A\n\rinner 2\x1b[A\r 50%\r100%")
        print("\x1b[31mred\x1b[0m\r")
        print(os.environ["MY_TOKEN"], "hunter2\x1b[1mhunter2", flush=True)
        os.write(1, b"\xff\0" + b"x" * 5000)
    """)
    *lines, long = ended.output.splitlines()
    assert lines == ["100%", "red", "*** ***"]
    assert long.startswith("\ufffdxxx") and len(long) < 1100


@pytest.mark.parametrize(
    "code", ["input('Sure? ')", "breakpoint(); x = 1", "import getpass; getpass.getpass()"]
)
def test_asking_for_input_fails_at_once(code):
    assert "waits for input after step 3" in message(python(code))


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("raise ValueError('first\\nsecond')", "exited with status 1 after step 3: ValueError: first"),
        ("import atexit; atexit.register(print, 'bye'); {}['k']", ": KeyError: 'k'"),
        ("import pickle; pickle.loads(b'')", ": EOFError: Ran out of input"),
        ("class A:\n def __del__(self): 1 / 0\na = A(); assert False", ": AssertionError"),
        ("print('x.py: error: no --lr'); print('See --help'); raise SystemExit(2)", ": x.py: error: no --lr"),
        ("raise SystemExit(4)", "exited with status 4 after step 3, and printed nothing"),
        ("import os; os.kill(os.getpid(), 9)", "SIGKILL after step 3, most likely for running out of memory"),
        ("import os; os.killpg(0, 15)", "was ended by SIGTERM after step 3"),
    ],
)
def test_a_failure_is_one_line_that_says_why(code, words):
    ended = python(code)
    error = failure(ended, "after step 3", 60)
    assert str(error).endswith(words) and "\n" not in str(error)
    assert error.output == ended.output


@pytest.mark.parametrize(
    ("program", "text", "mode", "advice"),
    [
        ("train.py", "print(1)", 0o644, "write `python train.py`"),
        ("./train.py", "print(1)", 0o644, "is not executable: write `python ./train.py`"),
        ("./train.py", "print(1)", 0o755, "has no #! line"),
        ("go.sh", "#!/bin/sh\n", 0o755, "write `./go.sh`"),
        ("./go.sh", "#!/bin/sh\r\n", 0o755, "Windows line endings"),
        ("./go.sh", "#!/no/such/sh\n", 0o755, "names /no/such/sh, which was not found"),
        ("./go.py", "#!/usr/bin/env no-such-python\n", 0o755, "names no-such-python, which was not found"),
        ("no-such-program", None, 0, "is not on the PATH"),
        ("python train.py", None, 0, "without the quotes"),
        ("SEED=1", None, 0, "env.SEED=VALUE"),
        ("/", None, 0, "is a folder"),
        ("", None, 0, "names no program"),
    ],
)
def test_a_program_that_cannot_start_gets_advice(write, program, text, mode, advice):
    if text:
        write(program, text.encode()).chmod(mode)
    with pytest.raises(CommandFailed) as raised:
        to_its_end(program)
    assert advice in str(raised.value)


@pytest.mark.slow
def test_under_torchrun_the_failing_rank_is_shown(write):
    write(
        "train.py",
        """
        import torch.distributed as dist
        dist.init_process_group("gloo")
        dist.barrier()
        if dist.get_rank() == 1:
            raise ValueError("the planted fault")
        dist.barrier()
        """,
    )
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    ended = to_its_end(
        *(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"),
        *("--master-addr=127.0.0.1", f"--master-port={port}", "train.py"),
        GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo",
    )
    assert message(ended).endswith("[rank1]: ValueError: the planted fault")
    assert "ChildFailedError" not in ended.output
