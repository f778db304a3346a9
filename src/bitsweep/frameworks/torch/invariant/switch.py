"""The block, and its report."""

from __future__ import annotations

import functools
import importlib.util
import sys
import threading
from contextlib import ExitStack
from typing import NamedTuple

import torch

from bitsweep.core import system
from bitsweep.frameworks.torch import dynamo_internals
from bitsweep.frameworks.torch.invariant import internals
from bitsweep.frameworks.torch.invariant.engine import Engine
from bitsweep.frameworks.torch.invariant.routing import Router

COMPILED_REGION = "compiled region"
FLUSHED_SUBNORMALS = "subnormals flushed to zero"


class Invariant:
    """What `bitsweep.invariant()` returns: a context manager, which is also its own report."""

    def __init__(self, strict: bool) -> None:
        self._strict = strict
        self._uncovered: dict[str, None] = {}

    @property
    def uncovered(self) -> list[str]:
        """What ran and may still vary, each once, in the order in which it first ran."""
        return list(self._uncovered)

    def __repr__(self) -> str:
        return f"<bitsweep.invariant: uncovered={self.uncovered}>"

    def __enter__(self) -> Invariant:
        _begin(_Use(self, threading.get_ident()))
        return self

    def __exit__(self, *error: object) -> None:
        _end(_Use(self, threading.get_ident()))

    def enable(self) -> Invariant:
        """Turn it on in every thread, for the life of the process."""
        _begin(_Use(self, None))
        return self


class _Use(NamedTuple):
    report: Invariant
    # None for all threads.
    thread: int | None


_uses: list[_Use] = []
_lock = threading.RLock()
# It holds torch's process-wide flags for as long as there is any use.
_flags = ExitStack()


def _own_uses() -> list[_Use]:
    return [use for use in _uses if use.thread in (None, threading.get_ident())]


def is_on() -> bool:
    return bool(_own_uses())


def _note(name: str) -> None:
    # A thread with no block of its own is one of torch's, which works for a thread that has one.
    reports = [use.report for use in _own_uses() or list(_uses)]
    for report in reports:
        report._uncovered[name] = None
    if any(report._strict for report in reports):
        raise RuntimeError(
            f"bitsweep.invariant(strict=True) does not cover this: {name}. Its bits may vary with the batch or the "
            "machine. Move it out of the block, or leave out strict=True and read report.uncovered."
        )


class _Engines(dict[str, Engine]):
    """By the type of device. Each is made when it is first needed."""

    def __missing__(self, device: str) -> Engine:
        if device == "cuda":
            from bitsweep.frameworks.torch.invariant.gpu import cuda
            from bitsweep.frameworks.torch.invariant.gpu.engine import GpuEngine

            return self.setdefault(device, GpuEngine(cuda.launch))
        _require_llvmlite()
        from bitsweep.frameworks.torch.invariant.cpu import targets
        from bitsweep.frameworks.torch.invariant.cpu.engine import CpuEngine

        return self.setdefault(device, CpuEngine(targets.this_machine()))


engines = _Engines()


def _require_llvmlite() -> None:
    if not importlib.util.find_spec("llvmlite"):
        raise ImportError('bitsweep.invariant() needs the invariant extra: pip install ".[invariant]"')


@functools.cache
def _router() -> Router:
    if not torch.backends.cuda.is_built():
        _require_llvmlite()
    router = Router(engines, _note)

    def entering_compiled_code() -> None:
        if is_on():
            router.keep_up()
            _note(COMPILED_REGION)

    internals.on_entering_compiled_code(entering_compiled_code)
    return router


def _keep_torch_from_choosing_by_shape() -> None:
    """Turn off its fused transformer layers, and its search for the cheapest order of an `einsum`."""
    _flags.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
    torch.backends.mha.set_fastpath_enabled(False)
    _flags.callback(setattr, torch.backends.opt_einsum, "enabled", torch.backends.opt_einsum.enabled)
    torch.backends.opt_einsum.enabled = False


@internals.never_compiled
def _begin(use: _Use) -> None:
    with _lock:
        router = _router()
        router.keep_up()
        if use.thread is None:
            router.take_all_threads()
        if not _uses:
            _keep_torch_from_choosing_by_shape()
        _uses.append(use)
        internals.turn_on_in_this_thread(True)
    try:
        if system.flushes_subnormals():
            _note(FLUSHED_SUBNORMALS)
        is_compiling = dynamo_internals.is_loaded() and not dynamo_internals.is_forced_eager()
        if is_compiling and dynamo_internals.is_within_compile(sys._getframe()):
            _note(COMPILED_REGION)
    except RuntimeError:
        if use.thread is not None:
            _end(use)
        raise


@internals.never_compiled
def _end(use: _Use) -> None:
    with _lock:
        _uses.remove(use)
        internals.turn_on_in_this_thread(is_on())
        if not _uses:
            _flags.close()


def invariant(*, strict: bool = False) -> Invariant:
    """Make torch give a row the same bits whatever its batch, its padding, the KV cache, the threads and the CPU.

        with bitsweep.invariant() as report:
            logits = model(**batch).logits
        report.uncovered

    A block holds for its own thread, like `torch.no_grad()`. `bitsweep.invariant().enable()` holds for all threads,
    from then on. With `strict`, anything that would be listed in `uncovered` raises a `RuntimeError`.
    """
    return Invariant(strict)
