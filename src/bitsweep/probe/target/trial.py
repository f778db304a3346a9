"""One trial of a workload, ready to run at any size."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from bitsweep.core import trees
from bitsweep.core.errors import TaskError
from bitsweep.method.bits import Array, Field, is_float
from bitsweep.probe import draws
from bitsweep.probe.backend.base import Backend, ModuleState, Widening, is_torch_module
from bitsweep.probe.case import TrialCase
from bitsweep.probe.target.arguments import Arguments, Source
from bitsweep.probe.target.outputs import Reader
from bitsweep.workload import Steps, Workload

Output = dict[str, Field]


class Trial:
    """`modules` holds the states of all the series' modules by id, since trials may share one."""

    iterates = False

    def __init__(
        self,
        backend: Backend,
        workload: Workload,
        max_size: int,
        modules: dict[int, ModuleState],
        given: list[Any] | None = None,
    ) -> None:
        """`given` is what the trial's case handed out. None means no case: the arguments stay as they are."""
        self.backend = backend
        self.workload = workload
        if given is not None and is_torch_module(workload.fn):
            given = [*given, backend.place_module(workload.fn)]
        self.arguments = Arguments(
            backend, workload.args, workload.in_dims, max_size, place=given is not None
        )
        self.reader = Reader(backend, workload.out_dims, workload.compare)
        self.given = [*(given or ()), *self.arguments.given]
        # What the function holds without having been given it.
        self.held = trees.reachable(
            workload.fn, lambda x: backend.is_module(x) or backend.holds_values(x), skip=(Backend, TrialCase)
        )
        own = {id(x): x for x in (*self.given, *self.held) if backend.is_module(x)}
        for key in own.keys() - modules.keys():
            modules[key] = backend.module_state(own[key])
        self.modules = [modules[key] for key in own]
        # Whether to restore everything before each call. `Cells` turns it off while it watches for writes.
        self.careful = True
        self._wide: dict[float, Arguments] = {}

    def dirty(self) -> bool:
        return self.arguments.dirty() or any(module.dirty() for module in self.modules)

    def prepare(self, size: int) -> list[Any]:
        """The arguments of a call that sees nothing of an earlier one."""
        if self.careful:
            self.arguments.restore()
        for module in self.modules:
            module.restore() if self.careful else module.clear_gradients()
        return self.arguments.at(size)

    def call(self, size: int) -> Any:
        return self.workload.fn(*self.prepare(size))

    def run(self, size: int) -> Output:
        """The output, valid until the next call."""
        return self.reader.read(self.call(size), size)

    def rerun(self, size: int) -> Output:
        """The output computed anew, for the check that it repeats."""
        return self.run(size)

    def keep(self, size: int) -> Output:
        """The output, in memory of its own."""
        return _kept(self.run(size))

    def _compute(self, arguments: Arguments, size: int) -> Any:
        return self.workload.fn(*arguments.at(size))

    def with_rows(self, rows: Array) -> Trial:
        """A trial whose batch holds these rows of this one's inputs."""

        def gather(source: Source) -> Any:
            if source.axis is None:
                return source.array
            data, dtype = source.backend.to_host(source.array)
            return source.backend.from_host(data.take(rows, source.axis), dtype)

        twin = copy.copy(self)
        twin.arguments, twin._wide = self.arguments.mapped(gather), {}
        return twin

    def widened(self, size: int, jitter: float = 0.0) -> tuple[Output, Widening]:
        """The output with every float widened to float64 and, by a relative `jitter`, moved a little."""
        seen = []

        def widen(backend: Backend, x: Any) -> Any:
            wide = backend.convert(x, "float64")
            seen.append(wide is not x)
            if not jitter:
                return wide
            data, _ = backend.to_host(wide)
            return backend.from_host(data * _factors(data, jitter), None) if is_float(data) else wide

        if jitter not in self._wide:
            self._wide[jitter] = self.arguments.mapped(lambda source: widen(source.backend, source.array))
            self._narrow_arguments = any(seen)
        self._wide[jitter].restore()
        with ExitStack() as stack:
            for module in self.modules:
                stack.enter_context(module.replaced(functools.partial(widen, self.backend)))
            with self.backend.widened() as widening:
                output = self._compute(self._wide[jitter], size)
            widening.cast = widening.cast or self._narrow_arguments or any(seen)
            return _kept(self.reader.read(output, size)), widening


class Iteration(Trial):
    """A `Steps` workload. It holds one state and goes on from it, so rising sizes cost one run in all."""

    iterates = True

    def __init__(
        self,
        backend: Backend,
        steps: Steps,
        max_size: int,
        modules: dict[int, ModuleState],
        given: list[Any] | None,
    ) -> None:
        workload = Workload(steps.step, steps.state, in_dims=None, compare="settings", label="step")
        super().__init__(backend, workload, max_size, modules, given)
        self._runs: dict[str, tuple[int, Any]] = {}

    def _step(self, state: Any) -> Any:
        state = self.workload.fn(state)
        if state is None:
            raise TaskError("the step function returned None: it must return the next state")
        return state

    def _advance(self, run: str, size: int) -> Any:
        # Taken out while it advances, so that a step that raises leaves no half-changed state behind.
        done, state = self._runs.pop(run, (size + 1, None))
        if done > size:
            self.arguments.restore()
            done, [state] = 0, self.arguments.at(size)
        for _ in range(size - done):
            for module in self.modules:
                module.clear_gradients()
            state = self._step(state)
        if not done and any(module.dirty() for module in self.modules):
            raise TaskError(
                "the step changes a module's parameters or buffers, and all that changes must be in the state: "
                "keep them there, and call the module with torch.func.functional_call"
            )
        self._runs[run] = (size, state)
        self.arguments.restore()  # The state is the step's to change in place.
        return state

    def call(self, size: int) -> Any:
        return self._advance("first", size)

    def rerun(self, size: int) -> Output:
        return self.reader.read(self._advance("second", size), size)

    def _compute(self, arguments: Arguments, size: int) -> Any:
        [state] = arguments.at(size)
        for _ in range(size):
            state = self._step(state)
        return state


def build(
    backend: Backend, made: Any, max_size: int, modules: dict[int, ModuleState], given: list[Any] | None
) -> Trial:
    """The trial for whatever a task returned."""
    kinds: dict[type, Callable[..., Trial]] = {Workload: Trial, Steps: Iteration}
    for kind, make in kinds.items():
        if isinstance(made, kind):
            return make(backend, made, max_size, modules, given)
    what = "None" if made is None else f"a {type(made).__name__}"
    raise TaskError(
        f"the task returned {what}: end it with `return Workload(fn, *args)` or `return Steps(step, state)`"
    )


def _kept(output: Output) -> Output:
    return {name: field._replace(data=field.data.copy()) for name, field in output.items()}


def _factors(data: Array, jitter: float) -> Array:
    # A prime count of factors, so that their repeats line up with no row.
    noise = 1 + jitter * draws.draw("normal", (8191,), 0, 0, "float64")
    return np.resize(noise, data.shape)
