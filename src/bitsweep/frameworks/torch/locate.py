"""Finding the operator that gives other bits at a larger size, from equal inputs.

The larger size runs against a record of the smaller. Each difference is noted and undone on the spot, so that
the next operator gets equal inputs again. A difference is blamed only if, alone, it changes the output.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from bitsweep.frameworks.torch import tracing
from bitsweep.frameworks.torch.backend import tensor_to_host
from bitsweep.frameworks.torch.tracing import Call, Visit, tensors
from bitsweep.method import bits
from bitsweep.method.bits import Array, Field
from bitsweep.probe.backend.base import Host
from bitsweep.probe.explain import alignment
from bitsweep.probe.target.trial import Output, Trial
from bitsweep.protocol.explaining import Place, Step

_MOST_BYTES = 2 * 2**30
# Beyond this part of an array's largest value, a difference is no operator's own rounding: it is a bug, or
# the two arrays hold their rows in different places.
_ROUNDING = 2.0**-4
_ORDINARY_EPS = 64
_MOST_TESTED = 16
_MOST_LISTED = 4


class _Recorded(NamedTuple):
    inputs: dict[str, Host]
    outputs: list[Host]


@dataclass(frozen=True)
class Suspect:
    """A step with an output that differs. `values` are the larger size's, at `index`."""

    step: Step
    output: int
    index: tuple[Any, ...]
    values: Array
    elements: list[tuple[int, ...]]
    eps: float
    inputs_agree: bool
    one_sided: tuple[str, ...]


def _overwrite(tensor: Any, index: Any, values: Array) -> None:
    data = tensor_to_host(tensor)[0].copy()
    data[index] = values
    tensor.data.copy_(torch.from_numpy(data))


class Locator:
    def __init__(self, trial: Trial, sizes: tuple[int, int], root: str, tick: Callable[[], None]) -> None:
        self._trial, self._sizes, self._root, self._tick = trial, sizes, root, tick
        self._small, self._large = (trial.keep(size) for size in sizes)
        self._record: dict[Step, _Recorded] = {}
        self._bytes = 0
        self._steps: list[Step] = []
        parameters = (x for state in trial.modules for x in state.module.parameters())
        self._parameters = {x.untyped_storage().data_ptr() for x in tensors(list(parameters))}

    def _run(self, side: int, visit: Visit, expected: Output | None = None) -> Output:
        self._tick()
        return tracing.run(self._trial, self._sizes[side], self._root, visit, expected)

    def _gap(self, output: Output) -> float | None:
        """How far an output is from the smaller size's; None if their bits agree."""
        change = bits.change(*(bits.shared(side, self._sizes[0]) for side in (self._small, output)))
        if change is None:
            return None
        return np.inf if change.difference.nonfinite else change.difference.max_abs or 0.0

    def _inputs(self, call: Call) -> dict[str, Host]:
        """Copies, as an operator may write to its inputs unannounced. Parameters are large, and stay as they are."""
        lasting = {
            name
            for name, x in call.named().items()
            if any(t.untyped_storage().data_ptr() in self._parameters for t in tensors(x)[:1])
        }
        return {
            name: (x if name in lasting else x.copy(), dtype) for name, (x, dtype) in call.inputs().items()
        }

    def _keep(self, step: Step, call: Call) -> Any:
        inputs = self._inputs(call)
        result = call.run()
        outputs = [(data.copy(), dtype) for data, dtype in map(tensor_to_host, tensors(result))]
        self._record[step] = _Recorded(inputs, outputs)
        self._bytes += sum(data.nbytes for data, _ in (*inputs.values(), *outputs) if data.flags.owndata)
        if self._bytes > _MOST_BYTES:
            raise MemoryError(f"the operators' values take over {_MOST_BYTES >> 30} GiB")
        return result

    def _list(self, step: Step, call: Call) -> Any:
        result = call.run()
        if step in self._record or any(x.is_floating_point() for x in tensors(result)):
            self._steps.append(step)
        return result

    def _suspects(self, any_size: bool) -> tuple[list[Suspect], bool]:
        """Every step that differs, and whether undoing them all makes the outputs equal."""
        found: list[Suspect] = []

        def visit(step: Step, call: Call) -> Any:
            if step not in self._record:
                return call.run()
            inputs = self._inputs(call)
            result = call.run()
            for position, tensor in enumerate(tensors(result)[: len(self._record[step].outputs)]):
                if suspect := self._compare(step, position, tensor, inputs, any_size):
                    found.append(suspect)
                    _overwrite(tensor, suspect.index, self._record[step].outputs[position][0])
            return result

        return found, self._gap(self._run(1, visit)) is None

    def _compare(
        self, step: Step, position: int, tensor: Any, inputs: dict[str, Host], any_size: bool
    ) -> Suspect | None:
        before = self._record[step]
        (small, dtype), large = before.outputs[position], tensor_to_host(tensor)[0]
        index = alignment.find(small, large, self._sizes) if bits.is_float(small) else None
        if index is None:
            return None
        values = np.array(large[index])
        change = bits.change({"": Field(small, dtype)}, {"": Field(values, dtype)})
        if change is None:
            return None
        eps = np.inf if change.difference.nonfinite else change.difference.max_eps or 0
        if eps * bits.epsilon(dtype) > _ROUNDING and not any_size:
            return None
        both = before.inputs.keys() & inputs.keys()
        return Suspect(
            step=step,
            output=position,
            index=index,
            values=values,
            elements=alignment.differing_elements(small, values),
            eps=eps,
            inputs_agree=all(alignment.agree(before.inputs[k][0], inputs[k][0], self._sizes) for k in both),
            one_sided=tuple(sorted(before.inputs.keys() ^ inputs.keys())),
        )

    def _effect(self, suspect: Suspect) -> float | None:
        """How far this difference alone moves the smaller size's output."""

        def visit(step: Step, call: Call) -> Any:
            result = call.run()
            if step == suspect.step:
                _overwrite(tensors(result)[suspect.output], ..., suspect.values)
            return result

        return self._gap(self._run(0, visit))

    def _unmatched(self, before: Step | None) -> tuple[tuple[Step, ...], tuple[Step, ...]]:
        """On each side, the last operators before a step that the other side does not run."""

        def last(own: list[Step], other: set[Step]) -> tuple[Step, ...]:
            earlier = own[: own.index(before)] if before else own
            return tuple(step for step in earlier if step not in other)[-_MOST_LISTED:]

        floats = [s for s, kept in self._record.items() if any(bits.is_float(x) for x, _ in kept.outputs)]
        return last(floats, set(self._steps)), last(self._steps, set(self._record))

    def locate(self, rounding: bool) -> tuple[Place, Suspect | None]:
        """Where the difference is not `rounding`, the blame passes over the rounding that comes before it."""
        self._run(0, self._keep, self._small)
        self._run(1, self._list, self._large)
        for any_size in (False, True) if rounding else (True,):
            suspects, complete = self._suspects(any_size)
            if blamed := self._blame(suspects, rounding):
                position = next(k for k, suspect in enumerate(suspects) if suspect is blamed)
                others = [s.step for s in suspects[position:] if s.inputs_agree and s.step != blamed.step]
                place = Place(
                    step=blamed.step,
                    inputs_agree=blamed.inputs_agree,
                    one_sided=blamed.one_sided,
                    only=((), ()) if blamed.inputs_agree else self._unmatched(blamed.step),
                    after_undoing=suspects[0].step != blamed.step,
                    others=tuple(dict.fromkeys(others)) if rounding else (),
                    complete=complete and rounding and all(s.inputs_agree for s in suspects),
                )
                return place, blamed if blamed.inputs_agree else None
        only = self._unmatched(None)
        return Place(only=only, reason=None if any(only) else "no torch operator shows the difference"), None

    def _blame(self, suspects: list[Suspect], rounding: bool) -> Suspect | None:
        least = 0 if rounding else (self._gap(self._large) or 0) / 10
        tested = suspects if rounding else sorted(suspects, key=lambda s: s.eps <= _ORDINARY_EPS)
        for suspect in tested[:_MOST_TESTED]:
            effect = self._effect(suspect)
            if effect is not None and effect >= least:
                return suspect
        return None
