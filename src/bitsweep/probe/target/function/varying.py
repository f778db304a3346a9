"""Running a function under an experiment: in float64, on altered arguments or weights, or watched."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from bitsweep.core import trees
from bitsweep.method import fields, nudges
from bitsweep.method.fields import Array
from bitsweep.probe.backend import reach, rounding, settings
from bitsweep.probe.backend.arrays import Arrays, HostArrays
from bitsweep.probe.backend.shelf import give_back_freed
from bitsweep.probe.target.function.arguments import Arguments, Source
from bitsweep.probe.target.function.calls import Call
from bitsweep.probe.target.trial import Keep, VariedRun
from bitsweep.protocol.experiments import Experiment, Seen

_HOST = HostArrays()
_MOST_MARGINS = 1024
# Loud rows are this many times larger; in float16, which would overflow, less.
_LOUDER, _LOUDER_IN_FLOAT16 = 2.0**8, 2.0**5
# Altered arguments up to this size are kept, since every threshold of a series takes the same few.
_KEPT_BYTES, _MOST_KEPT = 16 * 2**20, 3
# Larger arguments are not widened: that takes four times their memory.
_WIDENED_BYTES = 256 * 2**20


class FunctionVarying:
    def __init__(self, call: Call, needs_autograd: bool) -> None:
        self._call, self._needs_autograd = call, needs_autograd
        self._backend = call.backend
        self._kept: dict[Experiment, Arguments] = {}

    @functools.cached_property
    def _floats(self) -> dict[int, bool]:
        """For each float argument, by its place among the sources: whether it may be a mask or indices."""
        sources = enumerate(self._call.arguments.sources)
        return {
            place: s.arrays.holds_counts(s.array) for place, s in sources if s.arrays.holds_floats(s.array)
        }

    @functools.cached_property
    def _has_narrow_argument(self) -> bool:
        return any(_is_narrow(self._call.arguments.sources[place]) for place in self._floats)

    @functools.cached_property
    def _bytes(self) -> int:
        return sum(map(_host_bytes, self._call.arguments.sources))

    @functools.cached_property
    def _widens_as_used(self) -> bool:
        return self._call.is_heavy and self._backend.widens_as_used and not self._needs_autograd

    @functools.cached_property
    def _widened_bytes(self) -> int:
        sources = self._call.arguments.sources
        return sum(_host_bytes(s) for s in sources if s.axis is not None or not self._widens_as_used)

    def run(
        self, experiment: Experiment, sizes: Sequence[int], keep: Keep = fields.on_host
    ) -> list[VariedRun] | None:
        self._backend.runner.lead_up_to(max(sizes))
        self._call.take_turn()
        if not self._applies(experiment):
            return None
        if experiment.kind == "watched":
            return [self._watched(size) for size in sizes]
        # One size must not see what another did to the weights.
        groups = [[size] for size in sizes] if self._call.restore_before_call else [sizes]
        runs = [run for group in groups for run in self._run(experiment, group, keep)]
        if self._call.is_heavy:
            give_back_freed()
        return None if experiment.wide and not any(run.cast for run in runs) else runs

    def _applies(self, experiment: Experiment) -> bool:
        arguments = self._call.arguments
        if experiment.wide and (self._backend.runs_compiled_code or self._widened_bytes > _WIDENED_BYTES):
            return False
        # In float64 it would be other code, and any fault of the compiler's would be gone with it.
        if experiment.wide and self._backend.runner.is_compiled and experiment.kind != "reference":
            return False
        if (experiment.mixed_signs or experiment.kind == "scaled") and not self._altered:
            return False
        match experiment.kind:
            case "loud_rows":
                return any(arguments.sources[place].axis is not None for place in self._altered)
            case "copied_rows":
                return arguments.follow_size and arguments.only_arrays_follow
            case "directed":
                return self._backend.computes_in_this_thread and rounding.is_available()
        return True

    @functools.cached_property
    def _altered(self) -> set[int]:
        """The arguments to alter. What may be a mask or indices is left alone, unless there is nothing else."""
        fractional = {place for place, holds_counts in self._floats.items() if not holds_counts}
        return fractional if fractional or self._call.modules else set(self._floats)

    def _arguments(self, experiment: Experiment) -> Arguments:
        key = replace(experiment, weights=False)
        if key in self._kept:
            return self._kept[key]
        sources = self._call.arguments.sources
        places = {id(source): place for place, source in enumerate(sources)}
        lend = self._call.is_heavy and not self._call.restore_before_call

        def altered(source: Source) -> Any:
            if lend:
                self._call.drop_copies()
            return self._alter(experiment, source, places[id(source)])

        arguments = self._call.arguments.mapped(altered, lend)
        if self._bytes <= _KEPT_BYTES and not self._call.is_heavy and len(self._kept) < _MOST_KEPT:
            self._kept[key] = arguments
        return arguments

    def _alter(self, experiment: Experiment, source: Source, place: int) -> Any:
        arrays, kind, x = source.arrays, experiment.kind, source.array
        is_altered = place in self._altered
        nudge = nudges.Nudge(experiment.amount, experiment.draw, place + 1)
        if experiment.wide:
            as_used = self._widens_as_used and source.axis is None
            if kind == "nudged" and is_altered and not experiment.mixed_signs:
                return arrays.widened(x, nudge, as_used)
            x = arrays.widened(x, None, as_used)
        if kind == "copied_rows" and source.axis is not None:
            rows = np.arange(x.shape[source.axis]) % experiment.rows
            return arrays.changed(x, lambda data: data.take(rows, source.axis))
        if not is_altered:
            return x
        if experiment.mixed_signs:
            x = arrays.changed(x, lambda data: nudges.with_mixed_signs(data, place))
        if kind == "nudged":
            return arrays.nudged(x, nudge)
        if kind == "scaled":
            return arrays.changed(x, lambda data: data * experiment.amount)
        if kind == "loud_rows" and source.axis is not None:
            return arrays.changed(x, functools.partial(_louder, axis=source.axis, start=experiment.rows))
        return x

    @contextmanager
    def _weights(self, experiment: Experiment) -> Iterator[list[bool]]:
        """Put altered weights in place. Yields, for each weight of a module, whether it had to be widened."""
        call, backend = self._call, self._backend
        is_nudged = experiment.kind == "nudged" and (experiment.weights or not self._altered)
        widened = []

        def nudge_for(arrays: Arrays, x: Any) -> nudges.Nudge | None:
            moves = is_nudged and arrays.is_array(x) and arrays.holds_floats(x) and not arrays.holds_counts(x)
            return nudges.Nudge(experiment.amount, experiment.draw) if moves else None

        def weight(x: Any, is_large: bool) -> Any:
            nudge = nudge_for(backend, x)
            if not experiment.wide:
                return backend.nudged(x, nudge) if nudge else x
            wide = backend.widened(x, nudge, is_large and self._widens_as_used)
            widened.append(wide.dtype != x.dtype)
            return wide

        with ExitStack() as stack:
            for module in call.modules:
                if call.restore_before_call:
                    module.restore()
                if experiment.wide or is_nudged:
                    stack.enter_context(module.replaced(weight))
            holders = [(backend if backend.is_array(x) else _HOST, x) for x in call.held]
            # All are read before any is written, since two may share their memory.
            moved = [(a, x, a.nudged(x, nudge)) for a, x in holders if (nudge := nudge_for(a, x))][::-1]
            while moved:
                arrays, x, other = moved.pop()
                stack.enter_context(arrays.holding(x, other))
            stack.enter_context(
                backend.runner.eagerly() if experiment.wide else backend.runner.controlled(is_nudged)
            )
            yield widened

    def _run(self, experiment: Experiment, sizes: Sequence[int], keep: Keep) -> list[VariedRun]:
        call, arguments = self._call, self._arguments(experiment)
        narrow = experiment.wide and self._has_narrow_argument
        runs = []
        with self._weights(experiment) as widened:
            for size in sizes:
                arguments.restore()
                for module in call.modules:
                    module.clear_gradients()
                result, seen, cast = self._call_once(experiment, call.bound(arguments, size), size)
                output = keep(call.read(result, size, lazily=True))
                runs.append(VariedRun(output, seen, cast or narrow or any(widened)))
                del result
        arguments.restore()
        return runs

    def _call_once(
        self, experiment: Experiment, call: Callable[[], Any], size: int
    ) -> tuple[Any, Seen, bool]:
        def once() -> tuple[Any, Seen, bool]:
            if not experiment.wide:
                return call(), Seen(), False
            with self._backend.in_float64() as seen:
                result = call()
            scores = None if seen.scores is None else self._backend.to_host(seen.scores)[0]
            return result, replace(_of_scores(scores, size), chose=seen.chose), seen.cast

        if experiment.kind != "directed":
            return once()
        around = settings.in_force(self._backend, self._needs_autograd)
        (result, seen, cast), exact = rounding.run(once, experiment.amount, around)
        return result, replace(seen, exact=exact), cast

    def _watched(self, size: int) -> VariedRun:
        call, backend = self._call, self._backend
        arguments = call.own_arguments(1 if call.iterates else size)
        runner = backend.runner
        with runner.eagerly(), backend.watching_operators() as operators, reach.watching() as reached:
            result = call.invoke(size, arguments)
        outputs = max(sum(field.data.size for field in call.read(result, size, lazily=True).values()), 1)
        shapes = [tuple(x.shape) for x in (*trees.reachable(arguments, backend.holds_values), *call.held)]
        terms = (max((*shape, math.prod(shape) // outputs)) for shape in shapes)
        seen = Seen(
            types=tuple(sorted(operators.types)),
            all_visible=operators.all_widen
            and not (reached.leaves_framework or reached.other_process or runner.is_compiled),
            other_process=reached.other_process,
            other_runtime=reached.other_runtime or runner.library,
            has_float_argument=bool(self._altered),
            terms=max((*terms, size)),
        )
        return VariedRun({}, seen)


def _of_scores(scores: Array | None, size: int) -> Seen:
    if (
        scores is None
        or scores.dtype.kind != "f"
        or scores.shape[1] < 2
        or not len(scores) == size <= _MOST_MARGINS
    ):
        return Seen()
    second, best = np.partition(scores, -2)[:, -2:].T
    if not np.isfinite([second, best]).all():
        return Seen()
    return Seen(margins=tuple((best - second).tolist()), largest_score=float(np.abs([second, best]).max()))


def _is_narrow(source: Source) -> bool:
    return next(source.arrays.parts(source.array))[1] not in ("float64", "complex128")


def _host_bytes(source: Source) -> int:
    return math.prod(source.array.shape) * next(source.arrays.parts(source.array))[0].itemsize


def _louder(data: Array, axis: int, start: int) -> Array:
    louder = data.copy()
    np.moveaxis(louder, axis, 0)[start:] *= _LOUDER_IN_FLOAT16 if data.dtype == np.float16 else _LOUDER
    return louder
