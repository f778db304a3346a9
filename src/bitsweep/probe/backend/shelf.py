"""Memory for large arrays that are not needed just now: another trial's weights, or a spare copy.

It is mapped from temporary files. Releasing it changes no value and no address. It only hands the pages to the
system's file cache, from which the next read takes them back, and which the system can write out when it runs short.
"""

from __future__ import annotations

import ctypes
import logging
import mmap
import os
import sys
import tempfile
import weakref

import numpy as np

from bitsweep.method.fields import Array

logger = logging.getLogger(__name__)

# Weights of this many bytes in all are worth shelving, and then each array of that many.
HEAVY, LARGE = 8 * 2**20, 2**16
# Each file holds a descriptor open, so arrays share them, and they grow with the shelf.
_FILE_BYTES = 128 * 2**20


def give_back_freed() -> None:
    """Return freed memory to the system. glibc keeps it in holes, which the next weights may just not fit."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None:
        trim(0)


class Mapped(mmap.mmap):
    """One of a shelf's files. It goes when the last array on it does."""


class Shelf:
    def __init__(self) -> None:
        self._files: weakref.WeakSet[Mapped] = weakref.WeakSet()
        self._free: Array = np.empty(0, np.uint8)

    def space(self, length: int, like: int = 0) -> Array:
        """Give bytes that start at the same place in a page as the address `like`, since kernels go by alignment."""
        needed = length + mmap.PAGESIZE
        if len(self._free) < needed:
            self._free = self._new_file(max(needed, _FILE_BYTES, sum(map(len, self._files)) // 8))
        start = (like - self._free.ctypes.data) % mmap.PAGESIZE
        given, self._free = self._free[start : start + length], self._free[start + length :]
        return given

    def _new_file(self, length: int) -> Array:
        try:
            with tempfile.TemporaryFile(dir=os.environ.get("BITSWEEP_SCRATCH")) as file:
                # Writing to a mapped page for which the disk has no room would kill the process.
                os.posix_fallocate(file.fileno(), 0, length)
                mapped = Mapped(file.fileno(), length)
        except (OSError, AttributeError):  # macOS and Windows cannot reserve the room.
            logger.debug("no file could be made, so large arrays stay in memory", exc_info=True)
            return np.empty(length, np.uint8)
        self._files.add(mapped)
        return np.frombuffer(mapped, np.uint8)

    def keep(self, data: Array) -> Array:
        """Copy an array here, in C order."""
        kept = self.space(data.nbytes, data.ctypes.data).view(data.dtype).reshape(data.shape)
        kept[...] = data
        return kept

    def holds(self, address: int) -> bool:
        starts = ((np.frombuffer(mapped, np.uint8).ctypes.data, len(mapped)) for mapped in self._files)
        return any(0 <= address - start < length for start, length in starts)

    def release(self) -> None:
        for mapped in self._files:
            mapped.madvise(mmap.MADV_DONTNEED)
