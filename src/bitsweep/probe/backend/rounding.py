"""Running a call while the CPU rounds in another direction. That nudges every operation, and needs no input.

The direction belongs to a thread, and a thread that is started meanwhile keeps it for good. So the call runs in a
thread of its own, whose OpenMP workers end with it.
"""

from __future__ import annotations

import ctypes
import platform
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from bitsweep.core import system


class _Codes(NamedTuple):
    """C's FE_UPWARD, FE_DOWNWARD and FE_INEXACT."""

    up: int
    down: int
    inexact: int


_ARM = _Codes(0x400000, 0x800000, 0x10)
_CODES = {"x86_64": _Codes(0x800, 0x400, 0x20), "aarch64": _ARM, "arm64": _ARM}


class Directed(NamedTuple):
    result: Any
    # No operation in the call's thread had to round.
    exact: bool


def is_available() -> bool:
    return platform.machine() in _CODES and not system.is_windows()


def run(call: Callable[[], Any], direction: float, around: AbstractContextManager[Any]) -> Directed:
    """Round up, down or to nearest, by the sign of `direction`. `around` holds settings that belong to a thread."""
    codes, library = _CODES[platform.machine()], ctypes.CDLL(None)

    def directed() -> Directed:
        with around:
            library.fesetround(codes.up if direction > 0 else codes.down if direction < 0 else 0)
            library.feclearexcept(codes.inexact)
            return Directed(call(), not library.fetestexcept(codes.inexact))

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(directed).result()
