"""Running a torch workload operator by operator, with the module and source line of each.

Modules are read off the Python stack. Hooks would turn off fast paths, and so change the bits.
"""

from __future__ import annotations

import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from types import FrameType
from typing import Any

import numpy as np
import torch

from bitsweep.core import bundled
from bitsweep.frameworks.torch import internals, storages
from bitsweep.frameworks.torch.adapter import tensor_to_host
from bitsweep.interop.adapter import Host
from bitsweep.method import bits
from bitsweep.method.fields import Fields
from bitsweep.probe.backend.shelf import LARGE
from bitsweep.probe.backend.tracing import TracedCall
from bitsweep.protocol.explaining import Step
from bitsweep.protocol.reasons import NoFinding, because

_COPIED_BYTES = 32 * 2**20
_TORCH = os.path.dirname(torch.__file__) + os.sep
_OURS = tuple(str(bundled.PACKAGE / part) for part in ("probe", "frameworks", "interop", "remedies.py"))
# These compute nothing, or return memory that holds nothing yet.
_IDLE = re.compile(r"empty|^_unsafe_view$|^(resize|set|squeeze|unsqueeze|t|transpose|detach|as_strided)_$")
# These take only the shape of their first argument.
_SHAPE_ONLY = re.compile(r"^(copy|fill|zero|bernoulli|normal|uniform|random|exponential)_$|_like$|^new_")
# Fused attention also returns statistics, which are padded with whatever was in memory, and the state of a generator,
# which is never written without dropout. So of each, only so many outputs count.
_FILLED = {
    f"_{name}": 1
    for kernel in ("efficient", "flash", "cudnn")
    for name in (f"scaled_dot_product_{kernel}_attention", f"{kernel}_attention_forward")
}
# A recurrent layer also returns a workspace, parts of which it never writes.
_FILLED |= dict.fromkeys(("mkldnn_rnn_layer", "_cudnn_rnn", "miopen_rnn"), 3)
# The backward pass is handed those outputs.
_UNFILLED_INPUTS = (
    "logsumexp",
    "philox_seed",
    "philox_offset",
    "rng_state",
    "unused",
    "workspace",
    "reserve",
)


def is_idle(name: str) -> bool:
    return bool(_IDLE.search(name))


def filled_outputs(operator: Any) -> int | None:
    """Count the outputs that an operator fills; None if it fills them all."""
    return _FILLED.get(internals.name_of(operator))


@dataclass(frozen=True)
class OperatorCall:
    """An operator and its arguments."""

    operator: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def run(self) -> Any:
        return self.operator(*self.args, **self.kwargs)

    def named(self) -> dict[str, Any]:
        names = (argument.name for argument in internals.arguments_of(self.operator))
        return dict(zip(names, self.args, strict=False)) | self.kwargs

    def inputs(self) -> dict[str, Any]:
        """List the values that it reads: its tensors, and its numbers as arrays. Shapes and dimensions are not values."""
        values = {}
        given = self.named()
        for position, argument in enumerate(internals.arguments_of(self.operator)):
            value = given.get(argument.name)
            if argument.is_out or (position == 0 and _SHAPE_ONLY.search(internals.name_of(self.operator))):
                continue
            if argument.name in _UNFILLED_INPUTS and re.search(
                "attention|rnn", internals.name_of(self.operator)
            ):
                continue
            is_number = isinstance(value, float) or (
                isinstance(value, int) and str(argument.type) in ("Tensor", "number")
            )
            # A default is spelled out only if a later argument is given.
            if is_number and value != argument.default_value:
                values[argument.name] = np.array(value)
            for index, tensor in enumerate(tensors(value)):
                values[argument.name + (f"[{index}]" if index else "")] = tensor
        return values

    def outputs(self, result: Any) -> list[Any]:
        """List the tensors of its result that it has filled."""
        filled = filled_outputs(self.operator)
        return tensors(result if filled is None else result[:filled])


def to_host(value: Any) -> Host:
    return (value, "number") if isinstance(value, np.ndarray) else tensor_to_host(value)


class Weights:
    """Tells a model's large weights from other tensors. They are too large to copy or hash each time they are read."""

    def __init__(self, traced: TracedCall) -> None:
        parameters = [x for state in traced.modules for x in state.module.parameters()]
        self._storages = {
            x.untyped_storage().data_ptr(): x.untyped_storage().nbytes() for x in tensors(parameters)
        }

    def is_too_large_to_copy(self, x: Any) -> bool:
        """Examining an operator takes about six copies of its operands, which must stay within the model's size."""
        length = self._storages.get(x.untyped_storage().data_ptr(), 0) if tensors(x) else 0
        return length > max(_COPIED_BYTES, sum(self._storages.values()) // 6)

    def name(self, value: Any) -> Hashable | None:
        """Give what tells one view of the weights from another; None for any other value."""
        if not (
            tensors(value) and value.nbytes >= LARGE and value.untyped_storage().data_ptr() in self._storages
        ):
            return None
        return value.data_ptr(), value.dtype, value.shape, value.stride(), internals.version(value)


# Runs one operator, and returns its result.
Visit = Callable[[Step, OperatorCall], Any]


def tensors(value: Any) -> list[Any]:
    """List the dense tensors in an operator's argument or result."""
    items = value if isinstance(value, (tuple, list)) else [value]
    return [
        x
        for x in items
        if isinstance(x, torch.Tensor)
        and x.layout == torch.strided
        and not (x.is_nested or x.is_quantized or x.is_meta)
    ]


def named_layers(traced: TracedCall) -> list[tuple[str, Any]]:
    """List each layer once, with its path. One that the task also holds by itself keeps its path in the model."""
    models = sorted((state.layers() for state in traced.modules), key=len)
    return list({id(layer): (path, layer) for layers in models for path, layer in layers.items()}.values())


class _Visiting(internals.WatchingMode):
    def __init__(self, traced: TracedCall, root: str, visit: Visit) -> None:
        super().__init__()
        self._root, self._visit = root + os.sep, visit
        self._seen: Counter[Step] = Counter()
        self._names = {id(layer): path for path, layer in named_layers(traced)}

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = internals.name_of(operator)
        if operator.is_view or is_idle(name):
            return operator(*args, **kwargs)
        step = self._locate(name, sys._getframe())
        self._seen[step] += 1
        return self._visit(
            replace(step, count=self._seen[step] - 1), OperatorCall(operator, tuple(args), kwargs)
        )

    def _locate(self, operator: str, frame: FrameType | None) -> Step:
        module = source = caller = None
        while frame and frame.f_code is not run.__code__:
            path = frame.f_code.co_filename
            if module is None and frame.f_code.co_varnames[:1] == ("self",):
                owner = frame.f_locals.get("self")
                module = owner if id(owner) in self._names else None
            if not path.startswith((_TORCH, *_OURS)):
                own = path.startswith(self._root) and "-packages" + os.sep not in path[len(self._root) :]
                short = path.removeprefix(self._root) if own else path.rpartition("-packages" + os.sep)[2]
                source = source or f"{short}:{frame.f_lineno}"
                caller = caller or (f"{short}:{frame.f_lineno}" if own else None)
            frame = frame.f_back
        return Step(
            operator=operator,
            module=None if module is None else self._names[id(module)],
            module_class=None if module is None else type(module).__name__,
            source=source,
            caller=None if caller == source else caller,
        )


def run(traced: TracedCall, size: int, root: str, visit: Visit, expected: Fields | None = None) -> Fields:
    """Have `visit` run each operator, and return the output. `root` is the folder of the task's own files."""
    call = traced.prepared(size)
    with _Visiting(traced, root, visit):
        result = call()
    output = traced.read(result, size)
    if expected is not None and bits.change(expected, output):
        raise NoFinding(because("tracing_disturbs"))
    return output


def capture(traced: TracedCall, size: int, root: str, wanted: Step) -> OperatorCall:
    """Take one step's call out of a run, on copies that keep each tensor's strides and alignment."""
    traced.take_turn()
    weights = Weights(traced)

    def copied(x: Any) -> Any:
        if type(x) in (list, tuple):
            return type(x)(map(copied, x))
        if not tensors(x) or weights.is_too_large_to_copy(x):
            return x
        return storages.over(x.untyped_storage().clone(), x)

    captured = []

    def visit(step: Step, call: OperatorCall) -> Any:
        if step == wanted:
            captured.append(
                OperatorCall(call.operator, copied(call.args), {k: copied(x) for k, x in call.kwargs.items()})
            )
        return call.run()

    run(traced, size, root, visit)
    return captured[0]
