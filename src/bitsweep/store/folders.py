"""Sweep folders: what they hold, making one, and finding one again."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bitsweep.core.errors import UserError

RUNS = "bitsweep-runs"
JOURNAL = "journal.jsonl"
RESULTS = "results.json"
CONFIG = "config.yaml"
SUMMARY = "summary.txt"
REPORT = "report.html"
SCRIPTS = "scripts"
# Under RUNS: holds the path of the sweep that was started last, wherever --out put it.
_LATEST = "latest"
# Where Ray unpacks a job's --working-dir, and removes it again.
RAY_PACKAGES = "/runtime_resources/working_dir_files/"
# The user's own, where Ray's head runs with a private HOME.
_USER_HOME = "BITSWEEP_USER_HOME"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class CannotWrite(OSError):
    """The disk is full, or has turned read-only or gone away. What was written before is whole."""

    def __str__(self) -> str:
        return f"cannot write {self.filename}: {self.strerror}"

    @property
    def is_full(self) -> bool:
        return self.errno in _NO_ROOM


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn any `OSError` in the block into `CannotWrite` of this path."""
    try:
        yield
    except OSError as error:
        raise CannotWrite(error.errno, error.strerror, str(path)) from error


def lasting(path: Path) -> Path:
    """Give the place to write a path that the user named.

    A Ray job's folder is a copy that Ray removes, so there a relative path starts from the user's home instead.
    """
    if path.is_absolute() or RAY_PACKAGES not in os.getcwd():
        return path
    return Path(os.environ.get(_USER_HOME) or Path.home(), path)


def runs() -> Path:
    """Give the folder that holds sweeps by default, and the default MLflow store."""
    return lasting(Path(RUNS))


def holds_sweep(folder: Path) -> bool:
    return (folder / JOURNAL).exists() or (folder / RESULTS).exists()


def check_free(folder: Path) -> None:
    """Refuse a folder that a new sweep cannot have."""
    if holds_sweep(folder):
        raise UserError(
            f"{folder} already holds a sweep: choose another --out, or finish it with `bitsweep resume`"
        )
    if folder.exists() and not folder.is_dir():
        raise UserError(f"--out {folder} is a file, and a sweep needs a folder")


def remember(folder: Path) -> None:
    """Make a sweep the latest. Without that it can still be named, so a failure is passed over."""
    with contextlib.suppress(OSError):
        runs().mkdir(exist_ok=True)
        write_aside(runs() / _LATEST, os.path.relpath(folder, runs()))


def find(path: Path | None) -> Path:
    """Find the folder given, or the one with that id, or else the latest."""
    if path is None:
        return _latest()
    for folder in (lasting(path), path, runs() / path):
        if holds_sweep(folder):
            return folder
    raise UserError(f"{path} holds no sweep" if path.exists() else f"{path} does not exist")


def _latest() -> Path:
    pointer = runs() / _LATEST
    if pointer.is_file() and holds_sweep(
        folder := Path(os.path.normpath(runs() / pointer.read_text("utf-8")))
    ):
        return folder
    # Ids start with the time, so they sort by it.
    sweeps = sorted(folder for folder in runs().glob("*") if holds_sweep(folder))
    if not sweeps:
        raise UserError(
            f"there is no sweep under {runs()}/ here: name a folder, or start one with `bitsweep run`"
        )
    return sweeps[-1]


def write_script(folder: Path, name: str, text: str) -> str:
    """Write a standalone script, and give its path within the sweep's folder."""
    path = f"{SCRIPTS}/{re.sub(r'[^A-Za-z0-9]+', '_', name)}.py"
    (folder / SCRIPTS).mkdir(exist_ok=True)
    write_aside(folder / path, text)
    return path


def write_aside(path: Path, content: str | bytes) -> None:
    """Write under another name and rename, so that a reader or a crash never finds half a file."""
    with writing(path), tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as aside:
        draft = Path(aside, path.name)
        draft.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
        draft.replace(path)
