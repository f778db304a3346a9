"""Reading all that a command wrote under its `{out}`, as fields to compare."""

from __future__ import annotations

import logging
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from bitsweep.core.errors import TaskError
from bitsweep.method.fields import Field
from bitsweep.probe.command.formats import arrays, opaque, text
from bitsweep.probe.command.formats.entries import Entry, Kind, OutFolder

logger = logging.getLogger(__name__)

_Reader = Callable[[Path, OutFolder], Iterator[Entry]]

_ARRAYS: dict[str, _Reader] = {".npy": arrays.npy, ".npz": arrays.npz, ".safetensors": arrays.safetensors}
_TEXTS: dict[str, _Reader] = {
    ".csv": text.table,
    ".tsv": text.table,
    ".json": text.json_file,
    ".jsonl": text.json_lines,
    ".txt": text.plain_numbers,
}
# In bytes. Parsed text takes many times its size in memory, so a larger one is compared by its digest.
_LARGEST_TEXT = 2**24


class Written(NamedTuple):
    # The file's path under `{out}`, and `:key` for an entry within it. No two are the same.
    name: str
    field: Field
    # Numbers from "text" may be timings or rounded. "bytes" is a digest, which says only whether two differ.
    kind: Kind


def read(folder: Path) -> Iterator[Written]:
    """Read each file under a folder in turn, in order of name. Links are not followed."""
    out = OutFolder(folder)
    taken: set[str] = set()
    try:
        for path in _files(folder):
            for key, field, kind in _entries(path, out):
                plain = out.hidden_in(path.relative_to(folder).as_posix() + (f":{key}" if key else ""))
                name, count = plain, 1
                while name in taken:
                    count += 1
                    name = f"{plain} #{count}"
                taken.add(name)
                yield Written(name, field, kind)
    except OSError as error:
        what = out.hidden_in(str(error.filename or "a file"))
        raise TaskError(f"the command wrote {what}, which cannot be read: {error.strerror}") from None


def _files(folder: Path) -> Iterator[Path]:
    # The command may have removed the folder, or put a file in its place.
    pending = [folder] if os.path.lexists(folder) else []
    while pending:
        path = pending.pop()
        if stat.S_ISDIR(path.lstat().st_mode):
            pending += sorted(path.iterdir(), reverse=True)
        else:
            yield path


def _entries(path: Path, out: OutFolder) -> list[Entry]:
    about, suffix = path.lstat(), path.suffix.lower()
    if stat.S_ISLNK(about.st_mode):
        return [out.digest_of_values("", ["a link to", os.readlink(path)])]
    if not stat.S_ISREG(about.st_mode):  # Reading a pipe or a device might never end.
        return [out.digest_of_values("", ["a special file", stat.filemode(about.st_mode)[0]])]
    reader = arrays.torch_file if arrays.is_torch_file(path) else _ARRAYS.get(suffix)
    if reader is None and about.st_size <= _LARGEST_TEXT:
        reader = _TEXTS.get(suffix)
    attempts: list[Callable[[], list[Entry]]] = [
        lambda: list(reader(path, out)) if reader else [],
        lambda: [out.digest("", opaque.as_text(path) if suffix in _TEXTS else opaque.unpacked(path, out))],
    ]
    for attempt in attempts:
        try:
            if entries := attempt():
                return entries
        except (
            MemoryError
        ):  # It is no fault of the file's, and a digest would differ from another run's arrays.
            raise
        except Exception:
            logger.debug("%s is not what it seems", path.name, exc_info=True)
    with path.open("rb") as file:
        return [out.digest("", opaque.raw(file))]
