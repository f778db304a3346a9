"""Ending every process that this one started when it ends, even by `kill -9`.

Two of Ray's agents otherwise outlive their driver by a minute. The watchdog is this file, run on its own:
it notes each descendant of its parent, stops them all when it hears goodbye, and ends them when its standard input
closes. A child that leads a session of its own, as the one that logs to MLflow does, is left to end by itself.

A process's number may be given to a stranger once it has ended, so each is held by a pidfd. Where Python was built
without those, as uv's and conda's may be, or the kernel has none, it is known by its number and the time it started.
"""

from __future__ import annotations

import contextlib
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple, NoReturn

# A file in the scratch folder, whose end is shown if the parent dies: it may say why.
NATIVE_LOG = "native.log"

_SCAN_EVERY = 0.05
_GOODBYE = b"goodbye"
# Seconds that standard input has to close after goodbye. A child that was stopped before its `exec` holds it open.
_LONGEST_GOODBYE = 5.0
_WAIT_AND_EXIT = """
import os, sys
try:
    os.waitpid(int(sys.argv[1]), 0)
finally:
    os._exit(int(sys.argv[2]))
"""

# The watchdog of `guard_until_exit`.
_until_exit: subprocess.Popen[bytes] | None = None


@contextlib.contextmanager
def guard(environment: Mapping[str, str], scratch: str = "") -> Iterator[None]:
    """End this process's descendants and remove `scratch`, on leaving the block or on this process's death."""
    watchdog = _start(environment, scratch)
    try:
        yield
    finally:
        watchdog.communicate(_GOODBYE)


def guard_until_exit(environment: Mapping[str, str], scratch: str) -> None:
    """Do as `guard` for the rest of this process's life, which `exit_now` ends."""
    global _until_exit
    _until_exit = _start(environment, scratch)


def is_guarding() -> bool:
    return _until_exit is not None


def exit_now(status: int) -> NoReturn:
    """Exit with no exit handlers, once all that `guard_until_exit` watches has ended.

    Ray's C++ exits with 1 as soon as one of its threads misses the raylet. So the descendants are only stopped at
    first. Then a program that merely waits takes this one's place, which ends every thread and closes the pipe.
    """
    try:
        if _until_exit:
            assert _until_exit.stdin and _until_exit.stdout
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, signal.SIG_IGN)
            os.write(_until_exit.stdin.fileno(), _GOODBYE)
            _until_exit.stdout.readline()
            os.execv(sys.executable, _bare_python("-c", _WAIT_AND_EXIT, str(_until_exit.pid), str(status)))
    finally:
        os._exit(status)


def _bare_python(*arguments: str) -> list[str]:
    return [sys.executable, "-I", "-S", *arguments]


def _start(environment: Mapping[str, str], scratch: str) -> subprocess.Popen[bytes]:
    command = _bare_python(__file__, str(os.getpid()), scratch)
    return subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    )


class _Status(NamedTuple):
    is_zombie: bool
    parent: int
    # In clock ticks since the machine started.
    started: int


def _status(pid: int) -> _Status | None:
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            fields = stat.read().rpartition(b")")[2].split()
        # The first thread is shown as a zombie while the others are still ending.
        return _Status(fields[0] == b"Z" and int(fields[17]) <= 1, int(fields[1]), int(fields[19]))
    except (OSError, IndexError):
        return None


def _leads_session(pid: int) -> bool:
    try:
        return os.getsid(pid) == pid
    except OSError:
        return False


class _Process:
    """One process, which is not mistaken for a later one with its number."""

    def __init__(self, pid: int, started: int) -> None:
        self._pid = pid
        self._started = started
        self._handle: int | None = None
        with contextlib.suppress(AttributeError, OSError):
            self._handle = os.pidfd_open(pid)
        # The number may have changed hands before the pidfd was opened.
        if not (self._has_its_number() and hasattr(signal, "pidfd_send_signal")):
            self.close()

    def _has_its_number(self) -> bool:
        status = _status(self._pid)
        return status is not None and status.started == self._started and not status.is_zombie

    def is_running(self) -> bool:
        if self._handle is None:
            return self._has_its_number()
        waiting = select.poll()  # `select` cannot take the descriptors of a large machine's many workers.
        waiting.register(self._handle, select.POLLIN)
        return not waiting.poll(0)

    def signal(self, number: int) -> None:
        with contextlib.suppress(OSError):
            if self._handle is not None:
                signal.pidfd_send_signal(self._handle, number)
            elif self._has_its_number():
                os.kill(self._pid, number)

    def close(self) -> None:
        if self._handle is not None:
            os.close(self._handle)
            self._handle = None


class _Descendants:
    def __init__(self, root: int) -> None:
        self._root = root
        self._seen = {os.getpid()}
        self.members: dict[int, _Process] = {}
        self._children: set[int] = set()

    def scan(self) -> None:
        """Take in the processes that are new since the last scan, and let go of those that have ended."""
        if not os.path.isdir("/proc"):
            return
        present = {int(name) for name in os.listdir("/proc") if name.isdigit()}
        new = {pid: status for pid in present - self._seen if (status := _status(pid))}
        self._seen = present
        root = self._root if os.getppid() == self._root else None
        while born := [
            pid for pid, status in new.items() if status.parent in self.members or status.parent == root
        ]:
            for pid in born:
                status = new.pop(pid)
                self.members[pid] = _Process(pid, status.started)
                if status.parent == root:
                    self._children.add(pid)
        for pid, process in list(self.members.items()):
            if not process.is_running() or (pid in self._children and _leads_session(pid)):
                self.members.pop(pid).close()
                self._children.discard(pid)

    def signal(self, number: int) -> None:
        for process in self.members.values():
            process.signal(number)

    def stop(self) -> None:
        """Stop them all, so that none can start another that would be orphaned unseen."""
        for _ in range(2):
            self.scan()
            self.signal(signal.SIGSTOP)

    def wait(self, within: float) -> None:
        deadline = time.monotonic() + within
        while any(process.is_running() for process in self.members.values()) and time.monotonic() < deadline:
            time.sleep(0.005)


def _watch(root: int, scratch: str) -> None:
    descendants = _Descendants(root)
    while not select.select([sys.stdin], [], [], _SCAN_EVERY)[0]:
        descendants.scan()
    descendants.stop()
    if said_goodbye := os.read(sys.stdin.fileno(), len(_GOODBYE)):
        with contextlib.suppress(BrokenPipeError):
            os.write(sys.stdout.fileno(), b"stopped\n")
        select.select([sys.stdin], [], [], _LONGEST_GOODBYE)
        descendants.stop()
    descendants.signal(signal.SIGKILL)
    descendants.wait(10)
    if not said_goodbye and scratch:
        with contextlib.suppress(OSError), open(os.path.join(scratch, NATIVE_LOG), errors="replace") as log:
            sys.stderr.writelines(log.readlines()[-40:])
    if scratch:
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    _watch(int(sys.argv[1]), sys.argv[2])
