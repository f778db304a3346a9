"""Running a command once, so that it cannot wait for input, fill the disk or leave a process behind."""

from __future__ import annotations

import contextlib
import json
import os
import re
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from bitsweep.core.errors import TaskError
from bitsweep.core.redaction import first_line, redact
from bitsweep.probe.command import guardian, printed, programs

_ASK_EVERY = 0.1
_CHUNK = 2**16
# What shells and `env` exit with when they find no such program.
_NOT_FOUND = 127
_CHILD_KILLED = 128 + signal.SIGKILL
# A bare EOFError is not enough: unpickling a short file raises that too.
_WANTS_INPUT = re.compile(
    r"EOF when reading a line|BdbQuit|/dev/tty\b|terminal is required|[:?] Aborted[!.]$"
)
_ASKED_IN_VAIN = re.compile(
    r"^\(Pdb\)|^ipdb>|in (_raw_input|\w*getpass)\n(.*\n){0,3}.*EOFError", re.MULTILINE
)


class Ended(NamedTuple):
    # None if it was ended for taking too long, and negative for a signal.
    status: int | None
    # The last lines of its standard output and error, with no secret.
    output: str


class CommandFailed(TaskError):
    """A command did not start, or did not end well. `output` is the end of what it printed."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(redact(message))
        self.output = output


class _Guarded:
    """A command under its guardian."""

    def __init__(self) -> None:
        self.tail = printed.Tail()
        self._reports = b""
        # Isolated, so that the user's PYTHONPATH and sitecustomize are only the command's. In a session of its own,
        # so that it outlives a signal to the probe's group.
        self._guardian = subprocess.Popen(
            [sys.executable, "-I", "-S", guardian.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        requests, reports, output = self._guardian.stdin, self._guardian.stdout, self._guardian.stderr
        assert requests and reports and output
        self._requests = requests
        self._pipes = selectors.DefaultSelector()
        self._pipes.register(reports, selectors.EVENT_READ, "reports")
        self._pipes.register(output, selectors.EVENT_READ, "output")
        self.is_guarded = True

    def start(self, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._requests.write(
                json.dumps({"arguments": arguments, "environment": environment}).encode() + b"\n"
            )
            self._requests.flush()

    def reported(self, fact: str) -> int | None:
        facts = (json.loads(line) for line in self._reports.split(b"\n")[:-1])
        return next((int(report[fact]) for report in facts if fact in report), None)

    def read(self, within: float) -> bool:
        """Take in what has been printed or reported, and tell whether there was anything."""
        ready = self._pipes.select(within)
        for pipe, _ in ready:
            chunk = os.read(pipe.fd, _CHUNK)
            if not chunk:
                self._pipes.unregister(pipe.fd)
            if pipe.data == "output":
                self.tail.add(chunk)
            else:
                self._reports += chunk
                self.is_guarded = bool(chunk)
        return bool(ready)

    def end(self) -> int:
        """End all of the command's processes, and give the guardian's own status."""
        with contextlib.suppress(BrokenPipeError):
            self._requests.close()
        with self._guardian, self._pipes:
            while self.is_guarded:
                self.read(_ASK_EVERY)
            if self._guardian.wait() and (group := self.reported("pid")):
                with contextlib.suppress(OSError):  # The guardian was killed, and this is all that is known.
                    os.killpg(group, signal.SIGKILL)
            # Not to the pipe's end: a process that is none of the command's may have been handed it.
            for _ in range(16):
                if not self.read(0):
                    break
        return self._guardian.returncode


def run(arguments: Sequence[str], environment: Mapping[str, str], keep_waiting: Callable[[], bool]) -> Ended:
    """Run a command in the current folder, with no shell, until it exits or `keep_waiting` gives False."""
    if not arguments or not arguments[0]:
        raise CommandFailed("the command names no program: write one after the --")
    if any("\0" in text for text in (*arguments, *environment, *environment.values())):
        raise CommandFailed(
            "the command or its environment holds a NUL character, which no program can be given"
        )
    command = _Guarded()
    timed_out = False
    try:
        # Python holds back what it prints to a pipe, and a script that is ended would never show it.
        command.start(list(arguments), {"PYTHONUNBUFFERED": "1", **environment})
        due = time.monotonic() + _ASK_EVERY
        while not timed_out:
            command.read(max(0.0, due - time.monotonic()))
            if not command.is_guarded or command.reported("status") is not None:
                break
            if time.monotonic() >= due:
                timed_out = not keep_waiting()
                due = time.monotonic() + _ASK_EVERY
    finally:
        guardian_status = command.end()
    output, status = command.tail.text(), command.reported("status")
    search_path = environment.get("PATH", os.defpath)
    if (number := command.reported("errno")) is not None:
        raise CommandFailed(programs.why_not_started(arguments[0], search_path, number))
    if status == _NOT_FOUND and (reason := programs.bad_interpreter(arguments[0], search_path)):
        raise CommandFailed(reason, output)
    if timed_out:
        return Ended(None, output)
    if status is None and guardian_status >= 0:
        raise CommandFailed(f"the command could not be run: {printed.telling_line(output)}", output)
    return Ended(guardian_status if status is None else status, output)


def failure(ended: Ended, where: str, limit: float) -> CommandFailed:
    """Say in one line how a command failed. `where` is such as "after step 3", and `limit` is in seconds."""
    line = first_line(printed.telling_line(ended.output), 400)
    if ended.status is None:
        what = f"timed out {where} (the limit is {limit:g} s): raise timeout= if it needs longer"
    elif ended.status < 0:
        what = printed.ended_by(-ended.status, where)
    elif ended.status == _CHILD_KILLED:
        what = (
            f"exited with status {ended.status} {where}, as a shell does when its program runs out of memory"
        )
    elif _WANTS_INPUT.search(line) or _ASKED_IN_VAIN.search(ended.output):
        what = f"waits for input {where}, and a sweep gives it none: remove the prompt or the breakpoint"
    else:
        what = f"exited with status {ended.status} {where}" + (
            f": {line}" if line else ", and printed nothing"
        )
    return CommandFailed(f"the command {what}", ended.output)
