"""The content of a file that is compared only by its digest, in pieces.

Archives hold the time at which they were written, and a pickle holds the length of each path and a zip its checksum.
None of that is a result, so these are opened, though nothing is ever unpickled.
"""

from __future__ import annotations

import contextlib
import gzip
import pickletools
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from bitsweep.probe.command.formats import text
from bitsweep.probe.command.formats.entries import OutFolder, utf8

ZIP_MAGIC = b"PK\x03\x04"
_GZIP_MAGIC = b"\x1f\x8b\x08"
_NPY_MAGIC = b"\x93NUMPY"
_CHUNK = 2**20
# A larger one is mostly arrays, each of which would be held whole.
_LARGEST_PICKLE = 2**22
# They say where things are kept, which moves with the number of parts in a path.
_PICKLE_BOOKKEEPING = ("FRAME", "MEMOIZE", "BINPUT", "LONG_BINPUT")


def raw(file: IO[bytes] | gzip.GzipFile) -> Iterator[bytes]:
    while chunk := file.read(_CHUNK):
        yield chunk


def _pickle_steps(data: bytes, out: OutFolder) -> bytes:
    """List a pickle's instructions, less the length of each string."""
    steps, end = [], 0
    for opcode, argument, at in pickletools.genops(data):
        end = (at or 0) + 1
        if isinstance(argument, str) and "UNICODE" in opcode.name:
            steps.append(repr(out.hidden_in(argument)))
        elif isinstance(argument, float):
            steps.append(data[end : end + 8].hex() if opcode.name == "BINFLOAT" else repr(argument))
        elif opcode.name not in _PICKLE_BOOKKEEPING:
            steps.append(f"{opcode.name} {argument!r}")
    listing = "\n".join(steps)
    for parts in out.parts:  # A `Path` is pickled part by part.
        listing = listing.replace("\n".join(map(repr, parts)), "{out}")
    return utf8(listing) + data[end:]


def content(file: IO[bytes] | gzip.GzipFile, out: OutFolder) -> Iterator[bytes]:
    start = file.read(_LARGEST_PICKLE)
    # NumPy writes an array of objects as a line of header, and then a pickle.
    at = start.find(b"\n\x80") + 1 if start.startswith(_NPY_MAGIC) else 0
    if start.startswith(b"\x80", at) and len(start) < _LARGEST_PICKLE:
        with contextlib.suppress(ValueError):
            start = start[:at] + _pickle_steps(start[at:], out)
    yield start
    yield from raw(file)


def unpacked(path: Path, out: OutFolder) -> Iterator[bytes]:
    with path.open("rb") as file:
        magic = file.read(4)
        file.seek(0)
        if magic == ZIP_MAGIC:
            with zipfile.ZipFile(file) as archive:
                # torch puts all in one folder, whose name depends on the path that it saved to.
                is_torchs = any(name.partition("/")[2] == "data.pkl" for name in archive.namelist())
                for member in sorted(archive.infolist(), key=lambda member: member.filename):
                    # torch makes this one from the checksums of the others.
                    if not member.filename.endswith("/.data/serialization_id"):
                        name = member.filename.partition("/")[2] if is_torchs else member.filename
                        yield utf8(f"\0{name}\0")
                        with archive.open(member) as stream:
                            yield from content(stream, out)
        else:
            yield from content(gzip.GzipFile(fileobj=file) if magic.startswith(_GZIP_MAGIC) else file, out)


def as_text(path: Path) -> Iterator[bytes]:
    with text.opened(path) as file:
        while chunk := file.read(_CHUNK):
            yield chunk.encode(errors="surrogateescape")
