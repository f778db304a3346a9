"""The file of prompts that a bundled task takes. It is checked before anything runs, and travels with the task."""

from __future__ import annotations

import hashlib
import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from bitsweep.plan.sources import MOST_DATA
from bitsweep.plan.tasks import Task

KEYWORD = "prompts"
# Without a `size`, batches grow to the number of prompts, but at least and at most to these.
_LEAST_SIZE, _MOST_SIZE = 2, 8


class Prompts(NamedTuple):
    typed: str
    path: Path
    sha: str
    lines: int


def are_taken_by(task: Task) -> bool:
    return task.ref.bundled and task.takes(KEYWORD)


def find(typed: object, folders: list[Path]) -> Prompts:
    """Read the file that was named, or raise `ValueError` with the reason."""
    if not isinstance(typed, str):
        raise ValueError("it is the path of a text file, with one prompt a line")
    path = next((p for folder in folders if os.path.isfile(p := folder / os.path.expanduser(typed))), None)
    if path is None:
        raise ValueError(f"the file {typed} does not exist; it should have one prompt a line")
    try:
        if path.stat().st_size > MOST_DATA:
            raise ValueError(f"{typed} is past the limit of {MOST_DATA >> 20} MB")
        lines = sum(bool(line.strip()) for line in path.read_text("utf-8-sig").split("\n"))
    except UnicodeError:
        raise ValueError(f"{typed} is not UTF-8 text: save it as that") from None
    except OSError as error:
        raise ValueError(f"cannot read {typed}: {error.strerror}") from None
    if not lines:
        raise ValueError(f"{typed} is empty; it should have one prompt a line")
    return Prompts(typed, path.resolve(), hashlib.sha256(path.read_bytes()).hexdigest(), lines)


def attach(task: Task, files: list[Prompts]) -> Task:
    if not are_taken_by(task):
        return task
    ref = replace(
        task.ref,
        files=task.ref.files | {str(file.path): file.sha for file in files},
        keyword_files={file.typed: str(file.path) for file in files},
    )
    return replace(task, ref=ref)


def default_sizes(files: list[Prompts]) -> str:
    return f"1..{min(max(_LEAST_SIZE, *(file.lines for file in files)), _MOST_SIZE)}"
