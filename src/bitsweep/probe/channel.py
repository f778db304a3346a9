"""A probe's messages to its supervisor: JSON lines, on a pipe that a task's prints never reach."""

from __future__ import annotations

import json
import logging
import os
from typing import Any

from bitsweep.core import records
from bitsweep.core.redaction import redact
from bitsweep.probe import forks


class Channel:
    """Each message but a log line restarts the supervisor's clock."""

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._stream = os.fdopen(descriptor, "w", buffering=1)

    def send(self, **message: Any) -> None:
        if forks.in_child():  # It has left the task's code, and would answer for the probe.
            forks.end_child()
        self._stream.write(json.dumps(message) + "\n")

    def interim(self, value: Any) -> None:
        """Send a part of the answer ahead, for a user who is waiting."""
        self.send(interim=records.encode(value))

    def setting_up(self) -> None:
        """Say that what follows is slow, and has the longer time limit."""
        self.send(at=None, done=0)

    def at(self, size: int, done: int = 0, during: str | None = None) -> None:
        """Say that what follows is work at one size, in some optional experiment. `done` counts cells for the bar."""
        self.send(at=size, done=done, during=during)


class LogHandler(logging.Handler):
    """Sends bitsweep's log records on to the driver. Only the node knows its own secrets, so they go here."""

    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel = channel

    def emit(self, record: logging.LogRecord) -> None:
        if not forks.in_child():
            self._channel.send(log=redact(f"{record.name}: {self.format(record)}"))
