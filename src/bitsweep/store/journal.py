"""The journal: one JSON record a line, appended as it arrives. Everything else is derived from it.

Each line is `{"<kind>": {...}}`, and the first is the plan. A record counts once its newline is written,
so a line that a crash or a full disk cut short is passed over, and cut off before the next is added.
"""

from __future__ import annotations

import fcntl
import json
import os
from pathlib import Path
from typing import Any

from bitsweep import observations as kinds
from bitsweep import records
from bitsweep.analysis.log import Log
from bitsweep.errors import UserError
from bitsweep.observations import Plan, Record
from bitsweep.results import FORMAT
from bitsweep.store import folders

_KINDS: dict[str, Any] = {
    "plan": kinds.Plan,
    "class": kinds.ClassSeen,
    "series": kinds.Observation,
    "repeat": kinds.Repeat,
    "crossing": kinds.Examined,
    "cause": kinds.Explained,
    "remedies": kinds.Fixed,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}


def to_line(record: Record) -> bytes:
    return json.dumps({_NAMES[type(record)]: records.encode(record)}, separators=(",", ":")).encode() + b"\n"


def from_line(line: bytes, where: str) -> Record:
    try:
        [(name, data)] = json.loads(line).items()
        if name not in _KINDS or (name == "plan" and data["format"] > FORMAT):
            raise UserError(f"{where} was written by a newer bitsweep: upgrade to open it")
        record: Record = records.decode(_KINDS[name], data)
    except UserError:
        raise
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise UserError(
            f"{where} is damaged ({error}): delete that line, and `bitsweep resume` measures it again"
        ) from None
    return record


class Follower:
    """Reads a journal that may still be growing."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / folders.JOURNAL
        self.offset = 0
        self._lines = 0

    def poll(self) -> list[Record]:
        """The whole records that were added since the last call."""
        found = []
        with self.path.open("rb") as stream:
            stream.seek(self.offset)
            for line in stream:
                if not line.endswith(b"\n"):
                    break
                self._lines += 1
                self.offset += len(line)
                if line.strip():
                    found.append(from_line(line, f"{self.path}, line {self._lines},"))
        return found

    def replay(self) -> Log:
        if not self.path.is_file():
            raise UserError(
                f"{self.path.parent} has no {folders.JOURNAL}, which holds what a sweep needs to go on"
            )
        found = self.poll()
        if not found or not isinstance(found[0], Plan):
            raise UserError(
                f"{self.path} does not start with a plan: nothing was measured, so run the sweep again"
            )
        log = Log()
        for record in found:
            log.add(record)
        return log


def read(folder: Path) -> Log:
    return Follower(folder).replay()


class Journal:
    """The one writer of a sweep's journal."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        follower = Follower(folder)
        if not follower.path.is_file():
            follower.replay()
        self._descriptor = os.open(follower.path, os.O_WRONLY | os.O_APPEND)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.log = follower.replay()
        except BaseException as error:
            self.close()
            if isinstance(error, BlockingIOError):
                raise UserError(f"another bitsweep is working on {folder}: wait for it to end") from None
            raise
        self._length = follower.offset

    @classmethod
    def create(cls, folder: Path, plan: Plan) -> Journal:
        folders.check_free(folder)
        path = folder / folders.JOURNAL
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as stream:
                stream.write(to_line(plan))
        except OSError as error:
            if not isinstance(error, FileExistsError) and path.exists():
                path.unlink()
            folders.check_free(folder)
            raise UserError(f"cannot write to {folder}: {error.strerror}") from None
        return cls(folder)

    def append(self, record: Record) -> None:
        line = memoryview(to_line(record))
        os.ftruncate(self._descriptor, self._length)
        written = 0
        while written < len(line):
            written += os.write(self._descriptor, line[written:])
        self._length += written
        self.log.add(record)

    def close(self) -> None:
        os.close(self._descriptor)
