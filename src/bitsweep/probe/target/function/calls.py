"""Calling a task's function at a size, so that no call sees anything of an earlier one."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from bitsweep.core.errors import TaskError
from bitsweep.method import fields
from bitsweep.method.fields import Fields
from bitsweep.probe.backend.base import Backend
from bitsweep.probe.backend.modules import ModuleState
from bitsweep.probe.target.function.arguments import Arguments
from bitsweep.probe.target.outputs import Reader

Self = TypeVar("Self", bound="Call")


class Call:
    """A function with its arguments and the modules that it uses. Only this class calls the function."""

    iterates = False

    def __init__(
        self,
        backend: Backend,
        fn: Callable[..., Any],
        arguments: Arguments,
        reader: Reader,
        modules: list[ModuleState],
    ) -> None:
        self.backend = backend
        self.fn = fn
        self.arguments = arguments
        self.reader = reader
        self.modules = modules
        self.restore_before_call = True

    def with_arguments(self: Self, arguments: Arguments) -> Self:
        twin = copy.copy(self)
        twin.arguments = arguments
        return twin

    def dirty(self) -> bool:
        return self.arguments.dirty() or any(module.dirty() for module in self.modules)

    def arguments_at(self, size: int) -> list[Any]:
        """Ready the modules, and build the arguments. Those that are passed whole may be an earlier call's."""
        self.backend.runner.lead_up_to(size)
        if self.restore_before_call:
            self.arguments.restore()
        for module in self.modules:
            module.restore() if self.restore_before_call else module.clear_gradients()
        return self.arguments.at(size)

    def own_arguments(self, size: int) -> list[Any]:
        """Build arguments that no other call has seen or will see, for the call that gives the result."""
        self.arguments.restore()
        arguments = self.arguments_at(size)
        self.arguments.restore()
        return arguments

    def invoke(self, size: int, values: Sequence[Any]) -> Any:
        """Call the function once, on a list of its arguments at this size."""
        return self.backend.runner.call(self.fn, *self.arguments.split(values), size)

    def prepared(self, size: int) -> Callable[[], Any]:
        return functools.partial(self.invoke, size, self.own_arguments(size))

    def to_time(self, size: int) -> Callable[[], Any]:
        """Prepare the call whose time stands for this size's."""
        return functools.partial(self.invoke, size, self.arguments_at(size))

    def bound(self, arguments: Arguments, size: int) -> Callable[[], Any]:
        """Prepare the call on other arguments, leaving the modules as the caller has set them."""
        return functools.partial(self.invoke, size, arguments.at(size))

    def read(self, result: Any, size: int) -> Fields:
        return self.reader.read(result, size)

    def run(self, size: int) -> Fields:
        return self.read(self.invoke(size, self.arguments_at(size)), size)

    def rerun(self, size: int) -> Fields:
        return self.run(size)

    def keep(self, size: int) -> Fields:
        return fields.copied(self.run(size))


class Iteration(Call):
    """`state = fn(state)`, as many times as the size. It goes on from its last state, so rising sizes cost one run."""

    iterates = True

    @functools.cached_property
    def _runs(self) -> dict[int, tuple[int, Any]]:
        """The steps done and the state, of the first run and of the one that repeats it."""
        return {}

    def _step(self, state: Any, number: int) -> Any:
        state = self.invoke(number, [state])
        if state is None:
            raise TaskError("the step function returned None: it must return the next state")
        return state

    def _advance(self, run: int, size: int) -> Any:
        # Taken out while it advances, so that a step that raises leaves no half-changed state behind.
        done, state = self._runs.pop(run, (size + 1, None))
        # The repeat of a size must compute it again.
        if done > size or (run and done == size):
            self.arguments.restore()
            done, [state] = 0, self.arguments.at(size)
        for number in range(done + 1, size + 1):
            for module in self.modules:
                module.clear_gradients()
            state = self._step(state, number)
        if not done and any(module.dirty() for module in self.modules):
            raise TaskError(
                "the step changes a module's parameters or buffers, and all that changes must be in the state: "
                "keep them there, and call the module with torch.func.functional_call"
            )
        self._runs[run] = (size, state)
        self.arguments.restore()  # The state is the step's to change in place.
        return state

    def run(self, size: int) -> Fields:
        return self.read(self._advance(0, size), size)

    def rerun(self, size: int) -> Fields:
        return self.read(self._advance(1, size), size)

    def own_arguments(self, size: int) -> list[Any]:
        [state] = super().own_arguments(size)
        for number in range(1, size):
            state = self._step(state, number)
        return [state]

    def to_time(self, size: int) -> Callable[[], Any]:
        return self.prepared(1)

    def bound(self, arguments: Arguments, size: int) -> Callable[[], Any]:
        [start] = arguments.at(size)
        return lambda: functools.reduce(self._step, range(1, size + 1), start)
