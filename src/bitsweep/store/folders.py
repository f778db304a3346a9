"""Sweep folders: what they hold, making one, and finding one again."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from bitsweep.errors import UserError

RUNS = "bitsweep-runs"
JOURNAL = "journal.jsonl"
RESULTS = "results.json"
# Under RUNS: holds the path of the sweep that was started last, wherever --out put it.
_LATEST = "latest"


def holds_sweep(folder: Path) -> bool:
    return (folder / JOURNAL).exists() or (folder / RESULTS).exists()


def check_free(folder: Path) -> None:
    if holds_sweep(folder):
        raise UserError(
            f"{folder} already holds a sweep: choose another --out, or finish it with `bitsweep resume`"
        )
    if folder.exists() and not folder.is_dir():
        raise UserError(f"--out {folder} is a file, and a sweep needs a folder")


def remember(folder: Path) -> None:
    Path(RUNS).mkdir(exist_ok=True)
    write_aside(Path(RUNS, _LATEST), os.path.relpath(folder, RUNS))


def find(path: Path | None) -> Path:
    """The folder given, or the one with that id, or else the latest."""
    if path is None:
        return _latest()
    for folder in (path, Path(RUNS) / path):
        if holds_sweep(folder):
            return folder
    raise UserError(f"{path} holds no sweep" if path.exists() else f"{path} does not exist")


def _latest() -> Path:
    pointer = Path(RUNS, _LATEST)
    if pointer.is_file() and holds_sweep(
        folder := Path(os.path.normpath(Path(RUNS, pointer.read_text("utf-8"))))
    ):
        return folder
    # Ids start with the time, so they sort by it.
    found = sorted(folder for folder in Path(RUNS).glob("*") if holds_sweep(folder))
    if not found:
        raise UserError(
            f"there is no sweep under {RUNS}/ here: name a folder, or start one with `bitsweep run`"
        )
    return found[-1]


def write_aside(path: Path, text: str) -> None:
    """Write under another name and rename, so that a reader or a crash never finds half a file."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as aside:
        draft = Path(aside, path.name)
        draft.write_text(text, "utf-8", errors="backslashreplace")
        draft.replace(path)
