"""The private parts of torch that the switch uses. tests/invariant/ fails when one goes.

A dispatch mode would send every operator through Python, views too, and most of a small model's are. So the
switch registers kernels with torch's dispatcher, under keys that come after autograd, autocast, modes and tensor
subclasses, and before torch's own kernels. An exact operator falls through such a key at no cost.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch
from torch._prims_common import suggest_memory_format

from bitsweep.probe.command.startup import AfterImport

F = TypeVar("F", bound=Callable[..., Any])

# torch keeps this key for other libraries, and a thread can turn it on for itself.
THREAD_KEY = "Fake"
# This one is on in every thread. torch uses it only for operators that take no tensor.
PROCESS_KEY = "BackendSelect"

_C = torch._C
_THREAD_KEY = _C._parse_dispatch_key(THREAD_KEY)
_OURS = _C.DispatchKeySet(_THREAD_KEY) | _C.DispatchKeySet(_C.DispatchKey.BackendSelect)
_FRAMES = "torch._dynamo.eval_frame"


def turn_on_in_this_thread(on: bool) -> None:
    _C._dispatch_tls_set_dispatch_key_included(_THREAD_KEY, on)


def is_thread_key_taken() -> bool:
    return bool(_C._dispatch_has_backend_fallback(_THREAD_KEY))


def operator_names() -> list[str]:
    """List every overload that is defined by now, as in `aten::add.Tensor`."""
    return list(_C._dispatch_get_all_op_names())


def sign_of_new_operators() -> object:
    """Give something that nearly always changes when an operator is defined."""
    return len(sys.modules), len(torch.library._defs), len(torch.ops.loaded_libraries)


def computes_nothing(name: str) -> bool:
    """Tell whether an overload is a view, or leaves its work to other operators wherever it runs."""
    has = functools.partial(_C._dispatch_has_kernel_for_dispatch_key, name)
    if has(PROCESS_KEY) or (has("CompositeImplicitAutograd") and not (has("CPU") or has("CUDA"))):
        return True
    if not name.startswith("aten::"):
        return name.startswith(("profiler::", "prims::"))
    results = schema_of(name).returns
    return bool(results) and all(each.alias_info and not each.alias_info.is_write for each in results)


def schema_of(name: str) -> Any:
    operator, _, overload = name.partition(".")
    return _C._dispatch_find_schema_or_throw(operator, overload).schema()


def name_of(operator: Any) -> str:
    return str(operator.name())


class Destination(NamedTuple):
    """Where a call would go with no switch."""

    keys: Any
    # "cpu" or "cuda" for ordinary tensors, "meta" for tensors with no values, or else None.
    device: str | None
    # Some are on a card and some are not. A number counts as a tensor on the CPU.
    is_mixed: bool


def destination(keys: Any) -> Destination:
    rest = keys - _OURS
    devices = {_C.DispatchKey.CPU: "cpu", _C.DispatchKey.CUDA: "cuda", _C.DispatchKey.Meta: "meta"}
    device = devices.get(rest.highestPriorityTypeId())
    if device == "cuda" and torch.version.hip:
        device = None
    return Destination(rest, device, device == "cuda" and rest.has(_C.DispatchKey.CPU))


def stock_call(name: str) -> Callable[..., Any]:
    """Give the function that runs an overload's own kernel. It takes a `Destination`, then the arguments."""
    operator, _, overload = name.partition(".")
    handle = _C._dispatch_find_schema_or_throw(operator, overload)
    wants_tensor = [str(each.type) in ("Tensor", "Optional[Tensor]") for each in handle.schema().arguments]

    def call(to: Destination, *args: Any, **kwargs: Any) -> Any:
        given = (
            _number_as_tensor(x, args) if wants and isinstance(x, (int, float, complex)) else x
            for x, wants in zip(args, wants_tensor, strict=False)
        )
        return handle.redispatch_boxed(to.keys, *given, **kwargs)

    if operator.removesuffix("_") not in ("aten::add", "aten::sub", "aten::mul", "aten::div"):
        return call
    # These are common. This way is quicker and takes numbers, but finds only a device's own kernels.
    with_key = _C._get_operation_overload(operator, overload)[1]
    keys = {"cpu": _C.DispatchKey.CPU, "cuda": _C.DispatchKey.CUDA}
    own = {device: key for device, key in keys.items() if _C._dispatch_has_kernel_for_dispatch_key(name, key)}
    return lambda to, *args, **kwargs: (
        with_key(own[to.device], *args, **kwargs) if to.device in own else call(to, *args, **kwargs)
    )


def _number_as_tensor(number: Any, args: Any) -> Any:
    """Wrap again a number that torch unwrapped on its way to Python, in a type that leads to the same result."""
    other = next((x for x in args if isinstance(x, torch.Tensor)), None)
    is_unsigned = isinstance(number, int) and number > torch.iinfo(torch.int64).max
    usual = torch.tensor(number, dtype=torch.uint64 if is_unsigned else None, device="cpu")
    if other is None:
        return usual
    whole = torch.tensor(number, dtype=torch.float64, device="cpu") if isinstance(number, float) else usual
    wanted = torch.result_type(other, number)
    return whole if torch.result_type(other, whole) is wanted else whole.to(wanted)


def is_in_backward_pass() -> bool:
    return bool(_C._current_graph_task_id() != -1)


def never_compiled(function: F) -> F:
    """Keep torch.compile out of a function and of all that it calls."""
    frames = _C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function


def on_entering_compiled_code(then: Callable[[], None]) -> None:
    """Have `then` called whenever something that `torch.compile` returned is about to run compiled."""

    def patch() -> None:
        frames: Any = sys.modules[_FRAMES]
        choose = frames._callback_from_stance

        def noting(callback: Any) -> Any:
            if (chosen := choose(callback)) is not None:
                then()
            return chosen

        frames._callback_from_stance = noting

    if _FRAMES in sys.modules:
        patch()
    else:
        sys.meta_path.insert(0, AfterImport(_FRAMES, patch))  # type: ignore[arg-type]


def base_of(x: Any) -> Any:
    """Give the tensor that this is a view of, or else itself."""
    return x if x._base is None else x._base


def openmp_call() -> Any:
    """Find the call that runs a function on torch's own OpenMP threads; None if torch was built without them."""
    return getattr(ctypes.CDLL(_C.__file__), "GOMP_parallel", None)


def layout_of_result(*inputs: Any) -> Any:
    """Give the memory format of the result of a layer on images: channels last, if an input is."""
    layouts = (suggest_memory_format(x) for x in inputs if x.ndim > 3 and x.stride(1) == 1 < x.stride(-1))
    return next((each for each in layouts if each != torch.contiguous_format), torch.contiguous_format)
