"""Running a torch workload operator by operator, with the module and source line of each.

Modules are read off the Python stack. Hooks would turn off fast paths, and so change the bits.
"""

from __future__ import annotations

import os
import re
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import FrameType
from typing import Any

import numpy as np
import torch

from bitsweep.core import bundled
from bitsweep.frameworks.torch import modes
from bitsweep.frameworks.torch.backend import tensor_to_host
from bitsweep.method import bits
from bitsweep.probe import hashing
from bitsweep.probe.backend.base import Host
from bitsweep.probe.explain import calls
from bitsweep.probe.target.trial import Output, Trial
from bitsweep.protocol.explaining import Step, Traced

_TORCH = os.path.dirname(torch.__file__) + os.sep
_OURS = (
    str(bundled.PACKAGE / "probe"),
    str(bundled.PACKAGE / "frameworks"),
    str(bundled.PACKAGE / "remedies.py"),
)
# These compute nothing, or return memory that holds nothing yet.
_IDLE = re.compile(r"empty|^_unsafe_view$|^(resize|set|squeeze|unsqueeze|t|transpose|detach|as_strided)_$")
# These take only the shape of their first argument.
_SHAPE_ONLY = re.compile(r"^(copy|fill|zero)_$|_like$|^new_")


class Disturbed(Exception):
    """The traced run gave other bits than the plain one, so it shows nothing."""


@dataclass(frozen=True)
class Call:
    """An operator and its arguments."""

    operator: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def run(self) -> Any:
        return self.operator(*self.args, **self.kwargs)

    def named(self) -> dict[str, Any]:
        names = (argument.name for argument in self.operator._schema.arguments)
        return dict(zip(names, self.args, strict=False)) | self.kwargs

    def inputs(self) -> dict[str, Host]:
        """The values that it reads, sharing memory with its tensors. Shapes and dimensions are not values."""
        found = {}
        given = self.named()
        for position, argument in enumerate(self.operator._schema.arguments):
            value = given.get(argument.name)
            if argument.is_out or (position == 0 and _SHAPE_ONLY.search(modes.name_of(self.operator))):
                continue
            if isinstance(value, float) or (
                isinstance(value, int) and str(argument.type) in ("Tensor", "number")
            ):
                found[argument.name] = (np.array(value), "number")
            for index, tensor in enumerate(tensors(value)):
                found[argument.name + (f"[{index}]" if index else "")] = tensor_to_host(tensor)
        return found


Visit = Callable[[Step, Call], Any]


def tensors(value: Any) -> list[Any]:
    """The dense tensors in an operator's argument or result."""
    items = value if isinstance(value, (tuple, list)) else [value]
    return [
        x
        for x in items
        if isinstance(x, torch.Tensor)
        and x.layout == torch.strided
        and not (x.is_nested or x.is_quantized or x.is_meta)
    ]


class _Tracer(modes.Mode):
    def __init__(self, trial: Trial, root: str, visit: Visit) -> None:
        super().__init__()
        self._root, self._visit = root + os.sep, visit
        self._seen: Counter[Step] = Counter()
        # A layer that the task also holds by itself keeps its path in the model.
        models = sorted((state.module for state in trial.modules), key=lambda m: len(list(m.modules())))
        self._names = {id(layer): name for model in models for name, layer in model.named_modules()}

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = modes.name_of(operator)
        if operator.is_view or _IDLE.search(name):
            return operator(*args, **kwargs)
        step = self._locate(name, sys._getframe())
        self._seen[step] += 1
        return self._visit(replace(step, count=self._seen[step] - 1), Call(operator, tuple(args), kwargs))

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


def run(trial: Trial, size: int, root: str, visit: Visit, expected: Output | None = None) -> Output:
    """The output when `visit` runs each operator. `root` is the folder of the task's own files."""
    arguments = calls.arguments(trial, size)
    with _Tracer(trial, root, visit):
        result = trial.workload.fn(*arguments)
    output = trial.reader.read(result, size)
    if expected is not None and bits.change(expected, output):
        raise Disturbed
    return output


def digests(trial: Trial, size: int, root: str, expected: Output) -> tuple[Traced, ...]:
    steps = []

    def visit(step: Step, call: Call) -> Any:
        inputs = hashing.join([hashing.digest(*host) for host in call.inputs().values()])
        result = call.run()
        if outputs := [hashing.digest(*tensor_to_host(x)) for x in tensors(result)]:
            steps.append(Traced(step=step, inputs=inputs, outputs=hashing.join(outputs)))
        return result

    run(trial, size, root, visit, expected)
    return tuple(steps)


def capture(trial: Trial, size: int, root: str, wanted: Step) -> Call:
    """One step's call, on copies that keep each tensor's strides and alignment."""

    def copied(x: Any) -> Any:
        if type(x) in (list, tuple):
            return type(x)(map(copied, x))
        if not tensors(x):
            return x
        return x.new_empty(0).set_(x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride())

    found = []

    def visit(step: Step, call: Call) -> Any:
        if step == wanted:
            found.append(
                Call(call.operator, copied(call.args), {k: copied(x) for k, x in call.kwargs.items()})
            )
        return call.run()

    run(trial, size, root, visit)
    return found[0]
