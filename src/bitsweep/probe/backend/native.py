"""The BLAS libraries and thread pools that are loaded in this process."""

from __future__ import annotations

import ctypes
import functools
import os
from typing import Any

from bitsweep.axes import blas
from bitsweep.core import system

# One library's entry in threadpoolctl's listing.
ThreadPool = dict[str, Any]


class SymbolInfo(ctypes.Structure):
    _fields_ = (
        ("file", ctypes.c_char_p),
        ("base", ctypes.c_void_p),
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
    )


def library_of(symbol: str, within: str | None = None) -> str | None:
    """Find the file that defines a symbol for the whole process or else for the library `within`."""
    if system.is_windows():  # It has no dladdr, and no scope that is the whole process's.
        return None
    for scope in dict.fromkeys((None, within)):
        function = getattr(ctypes.CDLL(scope), symbol, None)
        info = SymbolInfo()
        if function and ctypes.CDLL(None).dladdr(function, ctypes.byref(info)):
            return os.path.realpath(os.fsdecode(info.file))
    return None


def provider(symbol: str, within: str) -> str | None:
    path = library_of(symbol, within)
    return blas.name_of(path) if path else None


@functools.cache
def _controller() -> Any:
    """Make it once: finding the libraries is slow, and those that matter are loaded with the framework."""
    try:
        import threadpoolctl
    except ImportError:  # The environment still sets the thread count, up to the number of cores.
        return None
    return threadpoolctl.ThreadpoolController()


def limit(count: int) -> None:
    if _controller():
        _controller().limit(limits=count)


def pools() -> list[ThreadPool]:
    return list(_controller().info()) if _controller() else []


def pool_of(path: str | None) -> ThreadPool | None:
    return next((pool for pool in pools() if os.path.realpath(pool["filepath"]) == path), None)


def core_type(pool: ThreadPool | None) -> str | None:
    """Name the family of kernels that OpenBLAS chose."""
    return str(pool["architecture"]) if pool and pool["internal_api"] == "openblas" else None
