"""Packed copies of layers' weights, kept only where a change to the weights cannot be missed.

A stale copy would give wrong results in silence. A tensor's version misses writes through `.data`, which is how
adapters are merged, so the storage is marked instead. Weights that cannot be marked are packed as they are used:
those mapped from a file, and those shared with NumPy or with another process.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any

import torch

from bitsweep.frameworks.torch.invariant import internals
from bitsweep.frameworks.torch.invariant.cpu.kernels import Memory
from bitsweep.frameworks.torch.invariant.engine import Tensor

MOST_BYTES = 2 * 2**30

# By storage, and then by the place and the layout of the weights in it.
_copies: weakref.WeakKeyDictionary[Any, dict[Hashable, Memory]] = weakref.WeakKeyDictionary()
_lock = threading.Lock()


def bytes_kept() -> int:
    return sum(copy.size for copies in list(_copies.values()) for copy in copies.values())


def packed(x: Tensor, layout: Hashable, size: int, pack: Callable[[Tensor, int], None]) -> Memory | None:
    """Give a packed copy of some weights; None if there is none to be had.

    One is made once they are seen unchanged a second time, so weights that are being trained are never copied.
    """
    if not isinstance(internals.base_of(x), torch.nn.Parameter):
        return None
    storage = x.untyped_storage()
    with _lock:
        copies = _copies.get(storage)
        if copies is None or not internals.is_unwritten(x):
            _copies.pop(storage, None)
            if internals.mark_as_unwritten(x):
                _copies[storage] = {}
            return None
        key = (x.storage_offset(), layout)
        if key not in copies and bytes_kept() + size <= MOST_BYTES:
            copy = Memory(size)
            pack(x, copy.address)
            copies[key] = copy
        return copies.get(key)
