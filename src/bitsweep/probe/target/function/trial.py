"""A Python function as the thing under test, with each ability that it and its backend allow."""

from __future__ import annotations

import inspect
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from bitsweep import exact
from bitsweep.core import trees
from bitsweep.interop.adapter import float_types
from bitsweep.method.fields import Array, Fields
from bitsweep.probe import forks
from bitsweep.probe.backend import settings
from bitsweep.probe.backend.base import Backend
from bitsweep.probe.backend.runner import Function
from bitsweep.probe.backend.tracing import TracedCall, Tracing
from bitsweep.probe.target import inputs, modules
from bitsweep.probe.target.case import TrialCase
from bitsweep.probe.target.function import tokenizers
from bitsweep.probe.target.function.arguments import Arguments, Source
from bitsweep.probe.target.function.calls import Call, Iteration
from bitsweep.probe.target.function.script import FunctionReplaying
from bitsweep.probe.target.function.varying import FunctionVarying
from bitsweep.probe.target.function.wrapping import FunctionWrapping
from bitsweep.probe.target.inputs import Inputs
from bitsweep.probe.target.outputs import Reader
from bitsweep.probe.target.setup import Setup
from bitsweep.probe.target.trial import OwnReference, Trial
from bitsweep.protocol.evidence import Hint
from bitsweep.protocol.explaining import Batches
from bitsweep.workload import Steps, Workload

# Only these themselves count as exact: a function that calls one may round before or after it.
_EXACT = tuple(getattr(exact, name) for name in exact.__all__)


class FunctionTrial(Trial):
    def __init__(self, call: Call, workload: Workload, digested: Inputs, root: str) -> None:
        self.call = call
        self._workload, self._root = workload, root
        self.inputs = digested
        self.label = workload.label
        self.iterates = call.iterates
        self.follows_size = call.arguments.follow_size
        self.needs_autograd = workload.grad
        if workload.reference is not None:
            is_exact = any(workload.reference is function for function in _EXACT)
            self.reference = OwnReference("exact" if is_exact else "task", self._run_reference)
        self._varying = FunctionVarying(call, workload.grad)
        self._wrapping = FunctionWrapping(call, workload.in_dims, workload.grad)

    @property
    def varying(self) -> FunctionVarying:
        return self._varying

    @property
    def wrapping(self) -> FunctionWrapping | None:
        # A task may compile its kernel in its first call, so this is decided when it is asked for.
        backend = self.call.backend
        return (
            self._wrapping
            if backend.takes_remedies and not (backend.runs_compiled_code or self.iterates)
            else None
        )

    @property
    def tracing(self) -> Tracing | None:
        backend = self.call.backend
        return None if backend.runner.library else backend.tracing(self.call, self._root)

    @property
    def single_call(self) -> TracedCall:
        return self.call

    @property
    def replaying(self) -> FunctionReplaying:
        return FunctionReplaying(self.call, self._workload, self._root)

    @property
    def rearranging(self) -> FunctionTrial | None:
        return self if self.call.arguments.only_arrays_follow and not self.iterates else None

    def run(self, size: int) -> Fields:
        return self.call.run(size)

    def rerun(self, size: int) -> Fields:
        return self.call.read(self.call.result(size, again=True), size)

    def peek(self, size: int, again: bool = False) -> Fields:
        return self.call.read(self.call.result(size, again), size, lazily=True)

    def keep(self, size: int) -> Fields:
        return self.call.keep(size)

    def seconds(self, size: int) -> float:
        backend, call = self.call.backend, self.call.to_time(size)
        # One thread's own time is not stretched by the other probes on the node.
        clock = (
            time.thread_time
            if backend.computes_in_this_thread and backend.threads() == 1
            else time.perf_counter
        )
        backend.wait()
        start = clock()
        backend.wait(call())
        return clock() - start

    def restore_before_calls(self, on: bool) -> None:
        self.call.restore_before_call = on

    def has_changed(self) -> bool:
        return not self.call.restore_before_call and self.call.dirty()

    def sliced_bytes(self) -> int:
        return self.call.arguments.sliced_bytes()

    def arrangement(self) -> dict[str, Any]:
        self.call.take_turn()
        return self.call.arguments.arrangement()

    def hints(self) -> list[Hint]:
        return [hint for module in self.call.modules for hint in module.hints()]

    def passed_over(self) -> tuple[str, ...]:
        return tuple(self.call.reader.passed_over)

    def batches(self, size: int) -> Batches:
        return tokenizers.batches(lambda: self.call.run(size))

    def misuse(self) -> str | None:
        workload = self._workload
        given = workload.args[-1] if workload.args else None
        if not (isinstance(given, Mapping) and given):
            return None
        try:
            names = inspect.signature(getattr(workload.fn, "forward", workload.fn)).parameters
        except (TypeError, ValueError):  # A built-in function may not tell.
            return None
        if next(iter(given)) not in names:
            return None
        return (
            f"the function got {', '.join(map(str, given))} in one dict, and takes them by name: "
            "write (model, kwargs=encoding) in place of (model, encoding)"
        )

    def with_rows(self, rows: Array) -> FunctionTrial:
        def gather(source: Source) -> Any:
            if source.axis is None:
                return source.array
            return source.arrays.changed(source.array, lambda data: data.take(rows, source.axis))

        call = self.call.with_arguments(self.call.arguments.mapped(gather))
        return FunctionTrial(call, self._workload, self.inputs, self._root)

    def has_unlike_rows(self) -> bool:
        for source in self.call.arguments.sources:
            if source.axis is not None:
                data = np.moveaxis(source.arrays.to_host(source.array)[0], source.axis, 0)
                if (data != data[:1]).any():
                    return True
        return False

    def _run_reference(self, size: int) -> Fields:
        backend, workload = self.call.backend, self._workload
        assert workload.reference is not None

        def on_host(x: Any) -> Any:
            host = backend.host(x)
            return x if host is None else host[0]

        args, kwargs = self.call.arguments.split(trees.apply(on_host, self.call.own_arguments(size)))
        result = forks.contained(workload.reference, *args, **kwargs)
        return Reader(backend, workload.out_dims, workload.compare).read(result, size)


def _main_type(backend: Backend, own_modules: list[Any], others: list[Any]) -> str:
    """Name the type of most weights or, where there are none, of most other floats."""
    weights = [x for module in own_modules if backend.modules for x in backend.modules.parameters(module)]
    counts = float_types(weights) or float_types(filter(backend.holds_values, others))
    return max(counts, key=counts.__getitem__, default=backend.drawn_in)


def build(made: Workload | Steps, setup: Setup, given: list[Any] | None) -> FunctionTrial:
    """`given` is what the trial's case handed out. None means that there is no case, and nothing is moved or cast."""
    backend = setup.backend
    if isinstance(made, Steps):
        workload = Workload(made.step, made.state, in_dims=None, compare="settings", label="step")
    else:
        workload = made
    if given is not None and modules.is_module(backend, workload.fn):
        given = [*given, modules.place(backend, workload.fn)]
    arguments = Arguments(backend, workload, setup.max_size, place=given is not None)
    given = [*(given or ()), *arguments.given]
    # What the function holds without having been given it.
    held = trees.reachable(
        workload.fn, lambda x: backend.is_module(x) or backend.holds_values(x), skip=(Backend, TrialCase)
    )
    own = {id(x): x for x in (*given, *held) if backend.is_module(x)}
    if backend.cast_to is None:
        backend.dtype = _main_type(backend, list(own.values()), [*given, *held])
    function = Function(
        settings.wrapped(backend, workload.fn),
        list(own.values()),
        lambda size: arguments.split(arguments.at(size)),
        arguments.only_arrays_follow,
    )
    call = (Iteration if isinstance(made, Steps) else Call)(
        backend,
        backend.runner.bind(function),
        arguments,
        Reader(backend, workload.out_dims, workload.compare),
        [setup.modules.state(module) for module in own.values()],
        [x for x in held if not backend.is_module(x)],
        setup.modules.turns,
    )
    digested = inputs.of(setup.modules.digest(given), setup.modules.digest(held))
    call.take_turn()
    return FunctionTrial(call, workload, digested, setup.root)
