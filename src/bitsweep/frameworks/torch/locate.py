"""Finding the operator that gives other bits at a larger size, from equal inputs.

Comparing two traces would show only the first operator that differs, since every later one then gets other
inputs. And the first may not matter: its output can be unused. So the smaller size is recorded, and the larger
runs against that record. Each difference is noted and undone on the spot, which gives the next operator equal
inputs again. Then the smaller size runs once for each difference, with that one alone put in. The first that
changes the output is blamed.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from bitsweep.frameworks.torch import steps
from bitsweep.frameworks.torch.adapter import tensor_to_host
from bitsweep.frameworks.torch.steps import OperatorCall, Visit, tensors
from bitsweep.interop.adapter import Host
from bitsweep.method import alignment, bits, fields, parting
from bitsweep.method.bits import GROSS, ORDINARY_EPS
from bitsweep.method.fields import Array, Field, Fields
from bitsweep.probe.backend.operation import Element
from bitsweep.probe.backend.shelf import HEAVY, Shelf
from bitsweep.probe.backend.tracing import Tick, TracedCall
from bitsweep.protocol.explaining import Place, Step
from bitsweep.protocol.reasons import because

_MOST_BYTES = 2 * 2**30
_MOST_TESTED = 16


class _Input(NamedTuple):
    # A copy on the host or, for a weight, the tensor itself and its name.
    values: Any
    weight: Hashable | None = None


class _Recorded(NamedTuple):
    inputs: dict[str, _Input]
    outputs: list[Host]
    length: int


@dataclass(frozen=True)
class DifferingStep:
    step: Step
    # Which of its outputs differs.
    output: int
    # Where the smaller size's entries lie in the larger size's output, and the values there.
    index: tuple[Any, ...]
    values: Array
    elements: list[Element]
    eps: float
    inputs_agree: bool
    one_sided: tuple[str, ...]
    operands_grow: bool
    # Its entries are known to be lined up, and every float operator before it was compared.
    is_first: bool


def _overwrite(tensor: Any, index: Any, values: Array) -> None:
    data = tensor_to_host(tensor)[0].copy()
    data[index] = values
    tensor.data.copy_(torch.from_numpy(data))


class Locator:
    def __init__(self, traced: TracedCall, sizes: tuple[int, int], root: str, tick: Tick) -> None:
        self._traced, self._sizes, self._root, self._tick = traced, sizes, root, tick
        self._small, self._large = (traced.keep(size) for size in sizes)
        self._record: dict[Step, _Recorded] = {}
        self._shelf = Shelf()
        self._bytes = self._in_memory = 0
        self._steps: list[Step] = []
        self._aligner = alignment.Aligner(sizes)
        # The steps that read the data, and the memory that holds only weights, buffers or what is made from those.
        self._from_data: set[Step] = set()
        held = (x for state in traced.modules for x in (*state.module.parameters(), *state.module.buffers()))
        self._constant = weakref.WeakSet(x.untyped_storage() for x in tensors(list(held)))
        self._passed_over = self._may_be_rounding = False
        self._weights = steps.Weights(traced)

    def _run(self, side: int, visit: Visit, expected: Fields | None = None) -> Fields:
        self._tick()
        return steps.run(self._traced, self._sizes[side], self._root, visit, expected)

    def _gap(self, output: Fields) -> float | None:
        """Measure how far an output is from the smaller size's; None if their bits agree."""
        change = bits.change(*(fields.shared(side, self._sizes[0]) for side in (self._small, output)))
        if change is None:
            return None
        return (
            np.inf
            if change.difference.nonfinite or change.difference.shapes
            else change.difference.max_abs or 0.0
        )

    def _inputs(self, call: OperatorCall) -> dict[str, _Input]:
        """Copy the inputs, since an operator may write to them unannounced. Weights stay where they are."""
        return {
            key: _Input(x, name) if (name := self._weights.name(x)) else _Input(steps.to_host(x)[0].copy())
            for key, x in call.inputs().items()
        }

    def _agree(self, small: _Input, large: _Input) -> bool:
        if small.weight and small.weight == large.weight:
            return True
        return self._aligner.agree(*(steps.to_host(x.values)[0] for x in (small, large)))

    def _store(self, data: Array) -> Array:
        """Keep an array that is this record's own. Past the first few, they go on a shelf."""
        self._bytes += data.nbytes
        if self._bytes > _MOST_BYTES:
            raise MemoryError(f"the operators' values take over {_MOST_BYTES >> 30} GiB")
        if self._bytes <= HEAVY:
            return data
        self._note_read(data.nbytes)
        return self._shelf.keep(data)

    def _note_read(self, length: int) -> None:
        self._in_memory += length
        if self._in_memory > HEAVY:
            self._shelf.release()
            self._in_memory = 0

    def _recorded(self, step: Step) -> _Recorded:
        self._note_read(self._record[step].length)
        return self._record[step]

    def _keep(self, step: Step, call: OperatorCall) -> Any:
        before = self._bytes
        inputs = {
            key: x if x.weight else _Input(self._store(x.values)) for key, x in self._inputs(call).items()
        }
        result = call.run()
        outputs = [
            (self._store(data.copy()), dtype) for data, dtype in map(tensor_to_host, call.outputs(result))
        ]
        self._record[step] = _Recorded(inputs, outputs, self._bytes - before)
        return result

    def _list(self, step: Step, call: OperatorCall) -> Any:
        """Note the larger size's steps, and learn from those that read the data how the two sizes line up."""
        read = [x for value in call.named().values() for x in tensors(value)]
        is_from_data = any(x.untyped_storage() not in self._constant for x in read)
        result = call.run()
        if step in self._record or any(x.is_floating_point() for x in tensors(result)):
            self._steps.append(step)
        for x in tensors(result):
            (self._constant.discard if is_from_data else self._constant.add)(x.untyped_storage())
        if is_from_data and step in self._record:
            self._from_data.add(step)
            for (small, _), large in zip(self._recorded(step).outputs, tensors(result), strict=False):
                self._aligner.learn(small, tensor_to_host(large)[0])
        return result

    def _differing_steps(self, gross_too: bool) -> tuple[list[DifferingStep], bool]:
        """List every step that differs, and tell whether undoing them all makes the outputs equal."""
        differing: list[DifferingStep] = []
        self._passed_over = False

        def visit(step: Step, call: OperatorCall) -> Any:
            if step not in self._record:
                return call.run()
            inputs = self._inputs(call)
            result = call.run()
            for position, tensor in enumerate(tensors(result)[: len(self._record[step].outputs)]):
                if candidate := self._compare(step, position, tensor, inputs, gross_too):
                    differing.append(candidate)
                    _overwrite(tensor, candidate.index, self._record[step].outputs[position][0])
            return result

        return differing, self._gap(self._run(1, visit)) is None

    def _compare(
        self, step: Step, position: int, tensor: Any, inputs: dict[str, _Input], gross_too: bool
    ) -> DifferingStep | None:
        before = self._recorded(step)
        (small, dtype), large = before.outputs[position], tensor_to_host(tensor)[0]
        if not fields.is_float(small):
            return None
        match = self._aligner.find(small, large)
        if match is None:
            self._passed_over = True
            return None
        index = match.places
        values = np.array(large[index])
        change = bits.change({"": Field(small, dtype)}, {"": Field(values, dtype)})
        if change is None:
            return None
        eps = np.inf if change.difference.nonfinite else change.difference.max_eps or 0
        # A gross difference is no operator's own rounding: it is a bug, or the rows lie in different places.
        is_gross = eps * bits.epsilon(dtype) > GROSS
        if is_gross and not gross_too:
            self._passed_over = True
            return None
        both = before.inputs.keys() & inputs.keys()
        # Where the verdict is rounding, data that differ grossly are other rows, as when texts are grouped anew.
        is_regrouped = is_gross and self._may_be_rounding and step in self._from_data
        return DifferingStep(
            step=step,
            output=position,
            index=index,
            values=values,
            elements=alignment.differing_elements(small, values),
            eps=eps,
            inputs_agree=all(self._agree(before.inputs[k], inputs[k]) for k in both),
            one_sided=tuple(sorted(before.inputs.keys() ^ inputs.keys())),
            operands_grow=any(
                math.prod(inputs[k].values.shape) > math.prod(before.inputs[k].values.shape) for k in both
            ),
            is_first=match.is_shown and not (self._passed_over or is_regrouped),
        )

    def _effect(self, candidate: DifferingStep) -> float | None:
        """Measure how far this difference alone moves the smaller size's output."""

        def visit(step: Step, call: OperatorCall) -> Any:
            result = call.run()
            if step == candidate.step:
                _overwrite(tensors(result)[candidate.output], ..., candidate.values)
            return result

        return self._gap(self._run(0, visit))

    def _unmatched(self, before: Step | None) -> tuple[tuple[Step, ...], tuple[Step, ...]]:
        """List, on each side, the last operators before a step that the other side does not run."""

        floats = [s for s, kept in self._record.items() if any(fields.is_float(x) for x, _ in kept.outputs)]
        return parting.unmatched(floats, set(self._steps), before), parting.unmatched(
            self._steps, self._record, before
        )

    def locate(self, may_be_rounding: bool) -> tuple[Place, DifferingStep | None]:
        """Unless the difference may be rounding, the blame passes over the rounding that comes before it."""
        self._may_be_rounding = may_be_rounding
        self._run(0, self._keep, self._small)
        self._run(1, self._list, self._large)
        for gross_too in (False, True) if may_be_rounding else (True,):
            candidates, complete = self._differing_steps(gross_too)
            blamed = self._blame(candidates, may_be_rounding)
            if blamed and (blamed.inputs_agree or blamed.is_first):
                position = next(k for k, candidate in enumerate(candidates) if candidate is blamed)
                others = [s.step for s in candidates[position:] if s.inputs_agree and s.step != blamed.step]
                place = Place(
                    step=blamed.step,
                    inputs_agree=blamed.inputs_agree,
                    one_sided=blamed.one_sided,
                    operands_grow=blamed.operands_grow,
                    only=((), ()) if blamed.inputs_agree else self._unmatched(blamed.step),
                    after_undoing=candidates[0].step != blamed.step,
                    others=tuple(dict.fromkeys(others)) if may_be_rounding else (),
                    complete=complete and may_be_rounding and all(s.inputs_agree for s in candidates),
                )
                return place, blamed if blamed.inputs_agree else None
        only = self._unmatched(blamed.step if blamed else None)
        if blamed and may_be_rounding:  # Rows that are grouped anew also run another number of operators.
            return Place(reason=because("not_lined_up")), None
        reason = because("not_lined_up" if blamed or self._passed_over else "no_operator_differs")
        return Place(only=only, reason=None if any(only) else reason), None

    def _blame(self, candidates: list[DifferingStep], may_be_rounding: bool) -> DifferingStep | None:
        least = 0 if may_be_rounding else (self._gap(self._large) or 0) / 10
        tested = candidates if may_be_rounding else sorted(candidates, key=lambda s: s.eps <= ORDINARY_EPS)
        for candidate in tested[:_MOST_TESTED]:
            effect = self._effect(candidate)
            if effect is not None and effect >= least:
                return candidate
        return None
