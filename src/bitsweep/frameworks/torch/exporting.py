"""A task's function as an ONNX graph, exported as `torch.onnx.export` does by default, with the size left free."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from bitsweep.core import trees
from bitsweep.core.redaction import redact
from bitsweep.frameworks.torch import internals, leaves
from bitsweep.probe.backend.runner import CallArguments, Function
from bitsweep.workload import Unsupported


class _Flat(torch.nn.Module):  # type: ignore[misc]
    """The function, from a list of tensors to a list of tensors. The modules that it holds become this one's."""

    def __init__(self, function: Function, example: CallArguments) -> None:
        super().__init__()
        self.held = torch.nn.ModuleList(function.modules)
        self._call = function.fn, example
        # The exporter warns of this one alone. Those that it holds keep their own modes.
        self.training = False

    def forward(self, *tensors: Any) -> Any:
        fn, example = self._call
        args, kwargs = filled(example, tensors)
        return tuple(leaves.tensors(fn(*args, **kwargs)))


def filled(template: Any, tensors: Iterable[Any]) -> Any:
    following = iter(tensors)
    return leaves.replaced(lambda _: next(following), template)


class Export:
    def __init__(self, function: Function, example_sizes: Sequence[int]) -> None:
        """It is traced at the first of these sizes that runs. Raises `Unsupported` with the exporter's reason."""
        if not function.only_arrays_follow:
            raise Unsupported("an ONNX graph takes only tensors, and here text or a number follows the size")
        size, self.output = _example(function, example_sizes)
        _check_output(self.output)
        example, smallest = function.arguments_at(size), leaves.tensors(function.arguments_at(1))
        inputs = tuple(x.clone() for x in leaves.tensors(example))
        free = [
            [d for d in range(x.ndim) if x.shape[d] != one.shape[d]]
            for x, one in zip(inputs, smallest, strict=True)
        ]
        self.input_names = [f"input_{place}" for place in range(len(inputs))]
        self._flat = _Flat(function, example)
        try:
            with internals.uncompiled():
                self._program = torch.onnx.export(
                    self._flat,
                    inputs,
                    input_names=self.input_names,
                    dynamic_shapes=(tuple(dict.fromkeys(dims, torch.export.Dim.DYNAMIC) for dims in free),),
                    dynamo=True,
                    optimize=False,
                    verbose=False,
                )
        except torch.onnx.OnnxExporterError as error:
            raise Unsupported(f"it cannot be exported to ONNX: {_reason(error)}") from None
        for value, dims in zip(self._program.model.graph.inputs, free, strict=True):
            if any(isinstance(value.shape[d], int) for d in dims):
                raise Unsupported(
                    f"it cannot be exported to ONNX with a free size: the exporter fixed it at {size}"
                )

    @property
    def traced(self) -> Any:
        """The `ExportedProgram` that the graph was translated from."""
        return self._program.exported_program

    def optimized(self) -> Any:
        """Give an `ONNXProgram` with the weights as they are now. Optimizing folds them, so it is done on a copy."""
        program = copy.copy(self._program)
        program.model = self._program.model.clone()
        weights = itertools.chain(
            self._flat.named_parameters(remove_duplicate=False),
            self._flat.named_buffers(remove_duplicate=False),
        )
        program.apply_weights(
            {name: x.detach() for name, x in weights if name in program.model.graph.initializers}
        )
        program.optimize()
        return program


def _example(function: Function, sizes: Sequence[int]) -> tuple[int, Any]:
    args, kwargs = function.arguments_at(sizes[0])
    try:
        with internals.uncompiled():
            return sizes[0], function.fn(*args, **kwargs)
    except Exception:
        if not sizes[1:]:
            raise
    return _example(function, sizes[1:])


def _check_output(output: Any) -> None:
    def check(leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor) and (
            isinstance(leaf, (str, bytes, int, float)) or hasattr(leaf, "dtype")
        ):
            raise Unsupported(
                f"an ONNX graph gives only tensors, and the function returns a {type(leaf).__name__}"
            )
        return leaf

    trees.apply(check, output)


def _reason(error: BaseException) -> str:
    """The exporter's own message is advice on how to report a bug. The reason is in the error behind it."""
    while error.__cause__:
        error = error.__cause__
    paragraph = " ".join(redact(str(error).strip()).partition("\n\n")[0].split())
    return f"{type(error).__name__}: {paragraph[:400]}"
