"""Sending each of torch's operators to its replacement, or past the switch, or onto the list of those uncovered."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from bitsweep.frameworks.torch.invariant import exact_operators, internals
from bitsweep.frameworks.torch.invariant.engine import Engine
from bitsweep.frameworks.torch.invariant.internals import Destination
from bitsweep.frameworks.torch.invariant.operators import REPLACEMENTS
from bitsweep.frameworks.torch.invariant.operators.common import COVERED, Replacement

BACKWARD_PASS = "backward pass"
_KNOWN_AS = {"_safe_softmax": "unfused scaled_dot_product_attention"}

Kernel = Callable[..., Any]


def _tensors(*things: Any) -> Iterator[Any]:
    for thing in things:
        if isinstance(thing, torch.Tensor):
            yield thing
        elif isinstance(thing, (list, tuple)):
            yield from _tensors(*thing)


def _inputs(name: str) -> list[tuple[str, str]]:
    return [(each.name, str(each.type)) for each in internals.schema_of(name).arguments if not each.is_out]


@functools.cache
def _replaced_forms() -> dict[str, list[str]]:
    forms: dict[str, list[str]] = {}
    for name in REPLACEMENTS:
        forms.setdefault(name.partition(".")[0], []).append(name)
    return forms


def _replacement(name: str) -> Replacement | None:
    """Find an overload's replacement. One that writes to a tensor takes that of the overload that does not."""
    if name in REPLACEMENTS:
        return REPLACEMENTS[name]
    operator = name.partition(".")[0]
    forms = _replaced_forms().get(operator.removesuffix("_"), [])
    same = next((form for form in forms if _inputs(f"aten::{form}") == _inputs(f"aten::{name}")), None)
    outs = [each.name for each in internals.schema_of(f"aten::{name}").arguments if each.is_out]
    if same is None or not (operator.endswith("_") or outs == ["out"]):
        return None
    replacement = REPLACEMENTS[same]

    def writing(engine: Engine, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        target, result = args[0] if out is None else out, replacement(engine, *args, **kwargs)
        if not isinstance(result, torch.Tensor) or result.dtype is not target.dtype:
            return NotImplemented
        if result.shape != target.shape:
            if out is None:
                return NotImplemented
            out.resize_(result.shape)
        return target.copy_(result)

    return writing


def _uncovered(name: str, has_replacement: bool, tensors: list[Any]) -> str | None:
    """Name a call that torch's own kernel took; None if it had no floats to round."""
    floats = [x for x in tensors if x.numel() and (x.is_floating_point() or x.is_complex() or x.is_quantized)]
    short = name.removeprefix("aten::").partition(".")[0]
    if not floats or (has_replacement and not tensors[0].numel()):
        return None
    if not has_replacement:
        return short
    short = _KNOWN_AS.get(short, short)
    unusual = (
        *(str(x.dtype) for x in floats if x.dtype not in COVERED),
        *(str(x.layout) for x in floats if x.layout != torch.strided),
        *("nested" for x in floats if x.is_nested),
        *(x.device.type for x in floats if x.device.type not in ("cpu", "cuda")),
    )
    return f"{short} ({unusual[0].removeprefix('torch.')})" if unusual else short


def _passes(name: str) -> bool:
    short = name.removeprefix("aten::")
    return (short != name and exact_operators.is_exact(short)) or internals.computes_nothing(name)


class Router:
    """It takes the operators of the threads that turn its key on, or after `take_all_threads`, of all."""

    def __init__(self, engines: Mapping[str, Engine], note: Callable[[str], None]) -> None:
        if internals.is_thread_key_taken():
            raise RuntimeError(
                f"bitsweep.invariant() needs torch's dispatch key {internals.THREAD_KEY}, which another library or "
                "this version of torch has taken"
            )
        self._engines, self._note = engines, note
        self._destinations: dict[int, Destination] = {}
        self._kernel = functools.cache(self._new_kernel)
        # A library's kernels go when it does.
        self._library = functools.cache(lambda namespace, key: torch.library.Library(namespace, "IMPL", key))
        # By dispatch key, the operators that have been dealt with.
        self._taken: dict[str, set[str]] = {internals.THREAD_KEY: set()}
        self._defined: object = None
        self._lock = threading.RLock()

        @internals.never_compiled
        def defined_since(keys: Any, operator: Any, *args: Any, **kwargs: Any) -> Any:
            self._take_new_operators()
            return self._kernel(internals.name_of(operator))(keys, *args, **kwargs)

        # torch cannot call such a fallback on the tensors that a compiler traces with, so it is a last resort.
        self._library("_", internals.THREAD_KEY).fallback(defined_since, with_keyset=True)

    def keep_up(self) -> None:
        """Take the operators that have been defined since the last call. It is quick if there are none."""
        if self._defined != (now := internals.sign_of_new_operators()):
            self._defined = now
            self._take_new_operators()

    def take_all_threads(self) -> None:
        """It cannot be undone, since another thread may be in a kernel at any time."""
        self._taken.setdefault(internals.PROCESS_KEY, set())
        self._take_new_operators()

    def _take_new_operators(self) -> None:
        with self._lock:
            names = internals.operator_names()
            for key, taken in self._taken.items():
                for name in (name for name in names if name not in taken):
                    self._take(name, key)
                    taken.add(name)

    def _take(self, name: str, key: str) -> None:
        namespace, _, short = name.partition("::")
        if _passes(name):
            kernel = torch.library.fallthrough_kernel if key == internals.THREAD_KEY else None
        elif namespace == "aten" and (short in REPLACEMENTS or short in ("add.Tensor", "add_.Tensor")):
            kernel = self._kernel(name)
        else:  # Most are never called.
            kernel = internals.never_compiled(lambda *args, **kwargs: self._kernel(name)(*args, **kwargs))
        if kernel:
            self._library(namespace, key).impl(short, kernel, with_keyset=True)

    def _new_kernel(self, name: str) -> Kernel:
        short = name.removeprefix("aten::")
        replacement = _replacement(short) if short != name else None
        is_exact = exact_operators.SOMETIMES.get(short.partition(".")[0].removesuffix("_"))
        stock = internals.stock_call(name)
        destinations, engines, note = self._destinations, self._engines, self._note

        @internals.never_compiled
        def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
            number = keys.raw_repr()
            to = destinations.get(number) or destinations.setdefault(number, internals.destination(keys))
            device = to.device
            if device == "meta":
                return stock(to, *args, **kwargs)
            if internals.is_in_backward_pass():
                note(BACKWARD_PASS)
                return stock(to, *args, **kwargs)
            if device and is_exact and is_exact(*args, **kwargs):
                return stock(to, *args, **kwargs)
            if device and replacement and not to.is_mixed:
                result = replacement(engines[device], *args, **kwargs)
                if result is not NotImplemented:
                    return result
            result = stock(to, *args, **kwargs)
            tensors = list(_tensors(args, list(kwargs.values()), result))
            if uncovered := _uncovered(name, bool(replacement), tensors):
                note(uncovered)
            return result

        return kernel
