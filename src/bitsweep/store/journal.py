"""The journal: one JSON record a line, appended as it arrives. Everything else is derived from it.

Each line is `{"<kind>": {...}}`, and the first is the plan. A record counts once its newline is written,
so a line that a crash or a full disk cut short is passed over, and cut off before the next is added.

The plan carries the journal's format number:

1. Release 0.1.0. Evidence is a sentence inside its series, and "cause" and "remedies" lines are sentences too.
2. Release 0.2.0. All three are facts, put in words when they are read. A repeat may hold why it failed, a crossing
   holds its evidence, and a "varied" line tells how a series differs between processes. An "amendment" line holds
   what `resume` was told, "gpu_awaited" that a GPU node was asked for, and the two "..._attempted" lines what `fix`
   has measured, so that it can go on. A "looked_ahead" line holds a command's first step, from a machine that cannot join.

A line's kind says how to read it, so a format-1 journal can be continued with lines of format 2.
"""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bitsweep.core import records
from bitsweep.core.errors import UserError
from bitsweep.protocol import journal as kinds
from bitsweep.protocol.commands import LookedAhead
from bitsweep.protocol.journal import Record
from bitsweep.protocol.measuring import Observation
from bitsweep.protocol.plan import JOURNAL_FORMAT, Plan
from bitsweep.store import folders, format_1, task_copies
from bitsweep.store.state import SweepState

_KINDS: dict[str, Any] = {
    "plan": Plan,
    "amendment": kinds.Amendment,
    "class": kinds.HardwareClass,
    "gpu_awaited": kinds.GpuAwaited,
    "series": Observation,
    "repeat": kinds.Repeat,
    "varied": kinds.Varied,
    "looked_ahead": LookedAhead,
    "crossing": kinds.CrossingMeasured,
    "threshold_causes": kinds.ThresholdCauses,
    "crossing_cause": kinds.CrossingCause,
    "wrappers_attempted": kinds.WrappersAttempted,
    "settings_attempted": kinds.SettingsAttempted,
    "tried_remedies": kinds.TriedRemedies,
    "cause": format_1.WordedCauses,
    "remedies": kinds.WordedRemedies,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}
_DELETE_IT = "delete that line, and `bitsweep resume` measures it again"


def to_line(record: Record) -> bytes:
    return json.dumps({_NAMES[type(record)]: records.encode(record)}, separators=(",", ":")).encode() + b"\n"


def from_line(line: bytes, where: str, remedy: str = _DELETE_IT) -> Record:
    try:
        [(name, data)] = json.loads(line).items()
        if name not in _KINDS or (name == "plan" and data["format"] > JOURNAL_FORMAT):
            raise UserError(f"{where} was written by a newer bitsweep: upgrade to open it")
        record: Record | format_1.WordedCauses = records.decode(_KINDS[name], data)
    except UserError:
        raise
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise UserError(f"{where} is damaged ({error}): {remedy}") from None
    return record.upgraded() if isinstance(record, format_1.WordedCauses) else record


class Follower:
    """Reads a journal that may still be growing."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / folders.JOURNAL
        self.offset = 0
        self._lines = 0

    def poll(self) -> list[Record]:
        """The whole records that were added since the last call."""
        added = []
        with self.path.open("rb") as stream:
            stream.seek(self.offset)
            for line in stream:
                if not line.endswith(b"\n"):
                    break
                self._lines += 1
                self.offset += len(line)
                if line.strip():
                    remedy = _DELETE_IT if self._lines > 1 else self._without_plan()
                    added.append(from_line(line, f"{self.path}, line {self._lines},", remedy))
        return added

    def _without_plan(self) -> str:
        """Say what is left of a sweep whose first line is lost. Its other lines mean nothing without that one."""
        results, config = (self.path.with_name(name) for name in (folders.RESULTS, folders.CONFIG))
        advice = ["the first line is the plan, which nothing can make again, so restore it from a copy"]
        if results.is_file():
            advice.append(f"`bitsweep show {shlex.quote(str(results))}` prints the last results")
        if config.is_file():
            advice.append(f"`bitsweep run {shlex.quote(str(config))}` measures the sweep anew")
        return "; ".join(advice)

    def require(self) -> None:
        if not self.path.is_file():
            raise UserError(
                f"{self.path.parent} has no {folders.JOURNAL}, which holds what a sweep needs to go on"
            )

    def replay(self) -> SweepState:
        self.require()
        stored = self.poll()
        if not stored or not isinstance(stored[0], Plan):
            is_new = not stored and not self.path.with_name(folders.RESULTS).exists()
            advice = "nothing was measured, so run the sweep again" if is_new else self._without_plan()
            raise UserError(f"{self.path} does not start with a plan: {advice}")
        state = SweepState()
        for record in stored:
            state.add(record)
        return state


def read(folder: Path) -> SweepState:
    return Follower(folder).replay()


def _lock(descriptor: int) -> None:
    import fcntl  # Windows has none, and can still read a journal.

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # Lustre and some NFS mounts have no locks, which is no reason to refuse a sweep.
        if isinstance(error, BlockingIOError):
            raise


def _remove_empty(made: list[Path]) -> None:
    with contextlib.suppress(OSError):
        for folder in made:
            folder.rmdir()


class Journal:
    """The one writer of a sweep's journal."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        follower = Follower(folder)
        follower.require()
        self._path = follower.path
        self._lock = threading.Lock()
        self._sealed = False
        # Folders that `create` made, innermost first.
        self._made: list[Path] = []
        try:
            self._descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND)
        except OSError as error:
            raise UserError(f"cannot write {self._path}: {error.strerror}") from None
        try:
            _lock(self._descriptor)
            self.state = follower.replay()
        except BaseException as error:
            self.close()
            if isinstance(error, BlockingIOError):
                raise UserError(f"another bitsweep is working on {folder}: wait for it to end") from None
            raise
        self._length = follower.offset

    @classmethod
    def create(cls, folder: Path, plan: Plan, files: Mapping[str, str] | None = None) -> Journal:
        """Make a sweep's folder. It gets a copy of the tasks' `files`, which are base64 by their SHA-256."""
        folders.check_free(folder)
        path = folder / folders.JOURNAL
        made = [level for level in (folder, *folder.parents) if not os.path.lexists(level)]
        try:
            with folders.writing(path):
                folder.mkdir(parents=True, exist_ok=True)
                with path.open("xb") as stream:
                    stream.write(to_line(plan))
                if files:
                    task_copies.write(folder, plan, files)
        except folders.CannotWrite as error:
            if not error.is_full:
                folders.check_free(folder)  # Another sweep may have taken it just now.
                raise UserError(str(error)) from None
            path.unlink(missing_ok=True)
            _remove_empty(made)
            raise
        journal = cls(folder)
        journal._made = made
        return journal

    def discard(self) -> None:
        """Undo `create`, for a sweep that turned out not to be able to start."""
        self._path.unlink()
        (self.folder / task_copies.FILE).unlink(missing_ok=True)
        _remove_empty(self._made)

    def append(self, record: Record) -> None:
        line = memoryview(to_line(record))
        with self._lock, folders.writing(self._path):
            if self._sealed:
                raise ValueError(f"{self._path} is sealed")
            os.ftruncate(self._descriptor, self._length)
            written = 0
            while written < len(line):
                written += os.write(self._descriptor, line[written:])
            self._length += written
            self.state.add(record)

    def seal(self) -> None:
        """Refuse further records, from any thread, so that results.json holds all that the journal does."""
        with self._lock:
            self._sealed = True

    def close(self) -> None:
        os.close(self._descriptor)
