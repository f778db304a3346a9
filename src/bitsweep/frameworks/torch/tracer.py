"""torch's `Tracing`."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from bitsweep.frameworks.torch import kernels, modes, operator_script, steps
from bitsweep.frameworks.torch.adapter import tensor_to_host
from bitsweep.frameworks.torch.locate import Locator
from bitsweep.frameworks.torch.steps import OperatorCall, tensors
from bitsweep.method import alignment, hashing
from bitsweep.method.fields import Fields
from bitsweep.probe.backend.base import Backend
from bitsweep.probe.backend.operation import Operation
from bitsweep.probe.backend.tracing import Choices, Culprit, Isolated, Located, Subject, Tick, TracedCall
from bitsweep.protocol.explaining import Kernel, Place, Step, StepDigests


class Tracer:
    def __init__(self, backend: Backend, traced: TracedCall, root: str) -> None:
        self._backend, self._traced, self._root = backend, traced, root

    def operators(self, size: int) -> set[str]:
        call = self._traced.prepared(size)
        with modes.Operators() as seen:
            call()
        return set(seen.names)

    def choices(self, size: int) -> Choices:
        call = self._traced.prepared(size)
        with modes.Choices() as seen:
            result = call()
        return Choices(self._traced.read(result, size), seen.made)

    def digests(self, size: int, expected: Fields | None) -> tuple[StepDigests, ...]:
        self._traced.take_turn()
        hashed, weights, known = [], steps.Weights(self._traced), dict[Hashable, int]()

        def digest(value: Any) -> int:
            if not tensors(value):
                return hashing.digest(*steps.to_host(value))
            name = weights.name(value)
            if name is None or name not in known:
                known[name] = hashing.of_parts(self._backend.parts(value))[0]
            return known[name]

        def visit(step: Step, call: OperatorCall) -> Any:
            inputs = hashing.join(list(map(digest, call.inputs().values())))
            result = call.run()
            if outputs := list(map(digest, call.outputs(result))):
                shapes = tuple(tuple(x.shape) for x in call.outputs(result))
                hashed.append(
                    StepDigests(step=step, inputs=inputs, outputs=hashing.join(outputs), shapes=shapes)
                )
            return result

        steps.run(self._traced, size, self._root, visit, expected)
        return tuple(hashed)

    def place(self, sizes: tuple[int, int], may_be_rounding: bool, tick: Tick) -> Place:
        return Locator(self._traced, sizes, self._root, tick).locate(may_be_rounding)[0]

    def locate(self, sizes: tuple[int, int], may_be_rounding: bool, tick: Tick) -> Located:
        place, blamed = Locator(self._traced, sizes, self._root, tick).locate(may_be_rounding)
        if blamed is None:
            return Located(place)
        small, large = (steps.capture(self._traced, size, self._root, blamed.step) for size in sizes)
        culprit = Culprit(
            subjects=(self._subject(small, blamed.output), self._subject(large, blamed.output)),
            elements=(
                blamed.elements,
                [alignment.in_larger(element, blamed.index) for element in blamed.elements],
            ),
            write_script=lambda: operator_script.block(large, blamed.output, (sizes[0], small)),
        )
        return Located(place, culprit)

    def isolate(self, size: int, step: Step) -> Isolated:
        call = steps.capture(self._traced, size, self._root, step)
        return Isolated(self._subject(call, 0), lambda: operator_script.block(call, 0))

    def _subject(self, call: OperatorCall, output: int) -> Subject:
        def find_kernel() -> Kernel:
            kernel = self._backend.find_kernel(call.run)
            return replace(kernel, backend=kernels.chosen_backend(call.operator, call.args, call.run))

        operation = Operation(
            self._backend,
            lambda args, kwargs: call.operator(*args, **kwargs),
            (call.args, call.kwargs),
            lambda result: tensor_to_host(tensors(result)[output])[0],
            is_fixed=any(map(steps.Weights(self._traced).is_too_large_to_copy, call.named().values())),
            # The schema's "self" is "input" in torch's manual.
            named={"input" if name == "self" else name: value for name, value in call.named().items()},
        )
        return Subject(operation, find_kernel)
