"""What every reader gives, and the digest of whatever is not numbers."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from bitsweep.method.fields import Array, Field

Kind = Literal["array", "text", "bytes"]


class Entry(NamedTuple):
    # Empty if it is all of the file.
    key: str
    field: Field
    kind: Kind


def numbers(key: str, data: Array, kind: Kind, dtype: str | None = None) -> Entry:
    data = np.asarray(data, data.dtype.newbyteorder("="), order="C")
    return Entry(key, Field(data, dtype or data.dtype.name), kind)


def utf8(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


class OutFolder:
    """A run's `{out}`. Its path differs in each run, so it is left out of names and digests."""

    def __init__(self, folder: Path) -> None:
        paths = {os.path.abspath(folder), os.path.realpath(folder)}
        self.parts = [Path(path).parts for path in paths]
        escaped = {json.dumps(path)[1:-1] for path in paths}
        spellings = paths | escaped | {path.replace("/", "\\/") for path in escaped}
        # Longest first: on macOS one is the end of another.
        ordered = sorted(map(os.fsencode, spellings), key=len, reverse=True)
        self._longest = len(ordered[0])
        self._pattern = re.compile(b"|".join(map(re.escape, ordered)))

    def hidden_in(self, text: str) -> str:
        return self._pattern.sub(b"{out}", utf8(text)).decode(errors="backslashreplace")

    def digest(self, key: str, chunks: Iterable[bytes]) -> Entry:
        # Not XXH3, which is slow where xxhash is missing.
        hasher, held = hashlib.sha256(), b""
        for chunk in chunks:
            held += chunk
            # A path that starts before here is whole.
            settled, done = len(held) - self._longest, 0
            for path in self._pattern.finditer(held):
                if path.start() >= settled:
                    break
                hasher.update(held[done : path.start()] + b"{out}")
                done = path.end()
            settled = max(settled, done)
            hasher.update(held[done:settled])
            held = held[settled:]
        hasher.update(self._pattern.sub(b"{out}", held))
        return numbers(key, np.array(int.from_bytes(hasher.digest()[:8], "little"), np.uint64), "bytes")

    def digest_of_values(self, key: str, values: Iterable[object]) -> Entry:
        texts = (repr(self.hidden_in(value) if isinstance(value, str) else value) for value in values)
        return self.digest(key, (utf8(text + "\n") for text in texts))
