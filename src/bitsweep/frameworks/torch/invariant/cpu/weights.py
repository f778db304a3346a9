"""Packed copies of layers' weights.

A stale copy would give wrong results in silence, and nothing tells of every write: a tensor's version misses those
through `.data`, which is how adapters are merged, and through NumPy. So the weights are hashed whenever their copy is
to be used. That reads them once from start to end, so products.py asks for a copy only where packing is slower still.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from bitsweep.frameworks.torch.invariant import internals
from bitsweep.frameworks.torch.invariant.cpu.code import I32, I64, Code, vector
from bitsweep.frameworks.torch.invariant.cpu.kernels import Job, Kernel, Memory
from bitsweep.frameworks.torch.invariant.engine import Tensor

MOST_BYTES = 2 * 2**30

_LANES, _PARTS = 16, 8
_KEYS, _KEY_STEPS = (np.random.default_rng(0).integers(2**62, size=(2, _LANES)) | 1).tolist()


def _write_hashing(code: Code, job: Job) -> None:
    """Mix each 8 bytes with a key for their place, and add up the products of their halves, as XXH3 does."""
    each = job.words.divided_up(_PARTS * 2 * _LANES) * (2 * _LANES)
    stop = ((job.item + 1) * each).at_most(job.words)
    keys, steps, total = (code.constant(vector(I64, _LANES), lanes) for lanes in (_KEYS, _KEY_STEPS, 0))
    key, sums = code.variable(keys), code.variable(total)
    for word in code.loop(job.item * each, stop, 2 * _LANES):
        values = code.load_some(job.x + word * 4, I32, 2 * _LANES, stop - word).read_in_pairs()
        mixed = values + key.get()
        sums.set(sums.get() + (mixed & 0xFFFFFFFF) * (mixed >> 32) + values)
        key.set(key.get() + steps)
    code.store(job.out + job.item * (_LANES * 8), sums.get())


HASH = Kernel("out x words", _write_hashing)


def hashed(kernel: Callable[..., None], threads: int, x: Tensor) -> bytes:
    """Hash float32 weights that fill their memory without gaps."""
    sums = np.empty(_PARTS * _LANES, np.int64)
    kernel(_PARTS, threads, 0, sums.ctypes.data, x.const_data_ptr(), x.numel())
    return sums.tobytes()


@dataclass
class _Seen:
    digest: bytes
    copy: Memory | None = None


# By storage, and then by the place and the layout of the weights in it.
_seen: weakref.WeakKeyDictionary[Any, dict[Hashable, _Seen]] = weakref.WeakKeyDictionary()
_lock = threading.Lock()


def bytes_kept() -> int:
    return sum(
        each.copy.size for in_storage in list(_seen.values()) for each in in_storage.values() if each.copy
    )


def packed(
    x: Tensor,
    layout: Hashable,
    size: int,
    digest: Callable[[Tensor], bytes],
    pack: Callable[[Tensor, int], None],
) -> Memory | None:
    """Give a packed copy of some weights; None if there is none to be had.

    One is made once they are seen unchanged a second time, so weights that are being trained are never copied.
    """
    if not isinstance(internals.base_of(x), torch.nn.Parameter):
        return None
    key = (x.storage_offset(), layout)
    with _lock:
        in_storage = _seen.setdefault(x.untyped_storage(), {})
        seen = in_storage.get(key)
        if not (seen and seen.copy) and bytes_kept() + size > MOST_BYTES:
            return None
    now = digest(x)
    with _lock:
        if seen is None or seen.digest != now:
            in_storage[key] = _Seen(now)
            return None
        if seen.copy is None:
            copy = Memory(size)
            pack(x, copy.address)
            seen.copy = copy
        return seen.copy
