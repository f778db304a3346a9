"""The process between a probe and its command, which sees to it that nothing of the command is left.

This file is run on its own, so it imports only the standard library. It reads the command as a line of JSON, and
reports in lines of JSON: `pid` or `errno`, and then `status`. The command prints to this process's standard error.
It ends the command's processes when the command exits, or when its own input closes, as on the probe's death.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import select
import signal
import subprocess
import sys
import time

_PR_SET_CHILD_SUBREAPER = 36
# Seconds for what outlives the command to end by itself, as `tee` and multiprocessing's resource tracker do.
_GRACE = 0.3
# A process that is stuck in a driver, or is another user's, does not end.
_LONGEST_ENDING = 10.0
_LOOK_EVERY = 0.2
_STOPPING = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class _Adopted:
    """On Linux every orphan becomes this process's child, and a child's number is its own until it is waited for."""

    def note(self) -> None:
        pass

    def living(self) -> list[int]:
        children = []
        for name in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
                if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    children.append(int(name))
        return children


class _Followed:
    """Elsewhere an orphan is lost, so descendants are noted while they have a parent or a group that is known.

    A number may go to a stranger, so each is known by the time it started too. A daemon that leaves both its parent
    and its group between two looks is missed.
    """

    def __init__(self, command: int) -> None:
        self._started: dict[int, str] = {}
        self._groups = {command}

    def note(self) -> None:
        listing = ["/bin/ps", "-A", *(f"-o{column}=" for column in ("pid", "ppid", "pgid", "stat", "lstart"))]
        try:
            lines = subprocess.run(listing, capture_output=True, text=True).stdout.splitlines()
        except OSError:
            return
        rows = [line.split(None, 4) for line in lines]
        table = {int(row[0]): (int(row[1]), int(row[2]), row[4]) for row in rows if row[3][0] != "Z"}
        known = {pid for pid, (_, _, started) in table.items() if self._started.get(pid) == started}
        while born := {
            pid
            for pid, (parent, group, _) in table.items()
            if pid not in known and (parent in known or group in self._groups)
        }:
            known |= born
        self._started = {pid: table[pid][2] for pid in known}
        self._groups = {table[pid][1] for pid in known}

    def living(self) -> list[int]:
        self.note()
        return list(self._started)


def _adopt_orphans() -> bool:
    return (
        sys.platform == "linux"
        and os.path.exists("/proc/self/stat")
        and ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    )


def _reap() -> dict[int, int]:
    """Wait for the children that have ended, and give the status of each."""
    statuses = {}
    with contextlib.suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            statuses[child[0]] = os.waitstatus_to_exitcode(child[1])
    return statuses


def _report(**facts: int | None) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(1, json.dumps(facts).encode() + b"\n")


def _wait(command: int, family: _Adopted | _Followed, signals: int) -> int | None:
    """Give the command's status, or None if it is to be ended first."""
    noted = 0.0
    while (status := _reap().get(command)) is None:
        if time.monotonic() - noted >= _LOOK_EVERY:  # Not at each waking, since the end of `ps` is one.
            family.note()
            noted = time.monotonic()
        ready = select.select([0, signals], [], [], _LOOK_EVERY)[0]
        if 0 in ready:
            return None
        for number in os.read(signals, 4096) if ready else b"":
            if number in _STOPPING:
                _report(status=-number)
                return None
    return status


def _end(family: _Adopted | _Followed, grace: float) -> None:
    began = time.monotonic()
    while (living := family.living()) and (waited := time.monotonic() - began) < _LONGEST_ENDING:
        for pid in living if waited >= grace else ():
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.005)
        _reap()


def main() -> None:
    request = json.loads(sys.stdin.buffer.readline())
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, *_STOPPING):
        signal.signal(number, lambda *_: None)
    adopts = _adopt_orphans()
    try:
        # A session of its own has no terminal, and a script's `kill 0` does not reach this process.
        command = subprocess.Popen(
            request["arguments"],
            env=request["environment"],
            stdin=subprocess.DEVNULL,
            stdout=2,
            start_new_session=True,
        )
    except OSError as error:
        _report(errno=error.errno)
        return
    family = _Adopted() if adopts else _Followed(command.pid)
    status = None
    try:
        _report(pid=command.pid)
        status = _wait(command.pid, family, signals)
        if status is None:
            family.note()
            with contextlib.suppress(OSError):  # All at once, so that none prints of another's end.
                os.killpg(command.pid, signal.SIGKILL)
        else:
            _report(status=status)
    finally:
        _end(family, grace=0 if status is None else _GRACE)


if __name__ == "__main__":
    main()
    os._exit(0)
