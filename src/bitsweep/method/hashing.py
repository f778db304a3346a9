"""XXH3-64 of an array's raw bytes, from the xxhash package or, where that is missing, from NumPy.

Digests from every machine and interpreter must compare, so the fallback is the same function.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np

from bitsweep.method import pieces
from bitsweep.method.fields import Array


class Hasher(Protocol):
    def update(self, data: Any, /) -> None: ...

    def intdigest(self) -> int: ...

    def copy(self) -> Hasher: ...


# The constants of the XXH3 specification.
_SECRET = bytes.fromhex(
    "b8fe6c3923a44bbe7c01812cf721ad1cded46de9839097db7240a4a4b7b3671fcb79e64eccc0e578825ad07dccff7221"
    "b8084674f743248ee03590e6813a264c3c2852bb91c300cb88d0658b1b532ea371644897a20df94e3819ef46a9deacd8"
    "a8fa763fe39c343ff9dcbbc7c70b4f1d8a51e04bcdb45931c89f7ec9d9787364eac5ac8334d3ebc3c581a0fffa1363eb"
    "170ddd51b7f0da49d316552629d4689e2b16be587d47a1fc8ff8b8d17ad031ce45cb3a8f95160428afd7fbcabb4b407e"
)
_START = (
    *(0xC2B2AE3D, 0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9),
    *(0x85EBCA77C2B2AE63, 0x85EBCA77, 0x27D4EB2F165667C5, 0x9E3779B1),
)
_MASK = 2**64 - 1
_BLOCK, _STRIPE = 1024, 64


def _key(offset: int) -> Array:
    return np.frombuffer(_SECRET[offset : offset + _STRIPE], "<u8")


_STRIPE_KEYS = np.stack([_key(8 * stripe) for stripe in range(_BLOCK // _STRIPE)])


def _accumulate(stripes: Array, keys: Array) -> Array:
    keyed = stripes ^ keys
    products = (keyed & np.uint64(0xFFFFFFFF)) * (keyed >> np.uint64(32))
    return np.asarray(products.sum(axis=-2) + stripes.sum(axis=-2)[..., [1, 0, 3, 2, 5, 4, 7, 6]])


class NumpyXxh3:
    """XXH3-64 for inputs of more than 240 bytes, the only kind that `start` makes."""

    def __init__(self, data: bytes) -> None:
        self._lanes = np.array(_START, np.uint64)
        self._length = 0
        self._before = self._rest = b""
        self.update(data)

    def update(self, data: Any, /) -> None:
        raw = np.frombuffer(data, np.uint8) if isinstance(data, bytes) else data.reshape(-1).view(np.uint8)
        for start in range(0, len(raw), 1024 * _BLOCK):
            self._absorb(raw[start : start + 1024 * _BLOCK].tobytes())

    def copy(self) -> NumpyXxh3:
        return copy.copy(self)

    def _absorb(self, data: bytes) -> None:
        self._length += len(data)
        pending = self._rest + data
        end = (len(pending) - 1) // _BLOCK * _BLOCK
        lanes, shift, key, prime = self._lanes, np.uint64(47), _key(128), np.uint64(_START[7])
        for block in _accumulate(np.frombuffer(pending[:end], "<u8").reshape(-1, 16, 8), _STRIPE_KEYS):
            lanes = lanes + block
            lanes = (lanes ^ (lanes >> shift) ^ key) * prime
        self._lanes, self._rest = lanes, pending[end:]
        if end:
            self._before = pending[end - _STRIPE : end]

    def intdigest(self) -> int:
        count = (len(self._rest) - 1) // _STRIPE
        stripes = np.frombuffer(self._rest[: count * _STRIPE], "<u8").reshape(-1, 8)
        last = np.frombuffer((self._before + self._rest)[-_STRIPE:], "<u8").reshape(1, 8)
        lanes = self._lanes + _accumulate(stripes, _STRIPE_KEYS[:count]) + _accumulate(last, _key(121))
        words: list[int] = (lanes ^ _key(11)).tolist()
        total = self._length * _START[1]
        for low, high in zip(words[::2], words[1::2], strict=True):
            total += (low * high & _MASK) ^ (low * high >> 64)
        total &= _MASK
        total = (total ^ total >> 37) * 0x165667919E3779F9 & _MASK
        return total ^ total >> 32


_new: Callable[[bytes], Hasher]
try:
    from xxhash import xxh3_64 as _new
except ImportError:
    _new = NumpyXxh3
IS_SLOW = _new is NumpyXxh3


@functools.cache
def _header(dtype: str) -> bytes:
    return dtype.encode().ljust(256)


def start(dtype: str) -> Hasher:
    """Start a hasher for values of one dtype, to be fed C-ordered arrays."""
    return _new(_header(dtype))


def feed(hasher: Hasher, data: Array | pieces.Distant) -> None:
    for piece in (data,) if isinstance(data, np.ndarray) else pieces.on_host(data):
        hasher.update(piece)


def digest(data: Array, dtype: str) -> int:
    hasher = start(dtype)
    hasher.update(np.ascontiguousarray(data))
    return hasher.intdigest()


def of_parts(parts: Iterable[tuple[Array, str]]) -> tuple[int, int]:
    """Hash an array that comes in pieces, each with its dtype. Give its digest and its bytes."""
    hasher, length = None, 0
    for data, dtype in parts:
        hasher = hasher or start(dtype)
        hasher.update(data)
        length += data.nbytes
    assert hasher is not None
    return hasher.intdigest(), length


def join(digests: list[int]) -> str:
    """Join many digests into one, in the form that is stored."""
    return f"{digest(np.array(digests, '<u8'), 'digests'):016x}"


def of_outputs(digests: list[int], added: list[int]) -> str:
    """Make a cell's stored digest. Fields that release 0.1.0 did not compare come after a plus sign."""
    return f"{join(digests)}+{join(added)}" if added else join(digests)


def agree(a: str, b: str) -> bool:
    """Compare two cells' digests, either of which may be from release 0.1.0, on the fields that both have."""
    return all(x == y for x, y in zip(a.split("+"), b.split("+"), strict=False))
