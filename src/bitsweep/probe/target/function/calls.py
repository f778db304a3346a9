"""Calling a task's function at a size, so that no call sees anything of an earlier one."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from bitsweep.core.errors import TaskError
from bitsweep.method import fields
from bitsweep.method.fields import Fields
from bitsweep.probe import forks
from bitsweep.probe.backend.base import Backend
from bitsweep.probe.backend.modules import ModuleState
from bitsweep.probe.backend.shelf import Shelf
from bitsweep.probe.target.function.arguments import Arguments
from bitsweep.probe.target.outputs import Reader
from bitsweep.probe.target.turns import Turns, are_heavy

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
        held: list[Any],
        turns: Turns,
    ) -> None:
        """`held` are the arrays that the function holds without being given them, such as a table in its closure."""
        self.backend = backend
        self.fn = fn
        self.arguments = arguments
        self.reader = reader
        self.modules = modules
        self.held = held
        self.restore_before_call = True
        self._turns = turns
        wholes = [source.array for source in arguments.sources if source.axis is None]
        self.is_heavy = are_heavy([*wholes, *held, *(x for module in modules for x in module.arrays())])

    def weights(self) -> list[Any]:
        return [*self.arguments.unsliced(), *self.held]

    def shelve_copies(self, shelf: Shelf) -> None:
        self.arguments.shelve_copies(shelf)

    def drop_copies(self) -> None:
        """Free the copies of the arguments that are passed whole, and what has been read from the shelf."""
        self.arguments.restore()
        self._turns.shelf.release()

    def take_turn(self) -> None:
        """Make the weights ready, before anything reads them."""
        if self.is_heavy:
            self._turns.take(self)

    def with_arguments(self: Self, arguments: Arguments) -> Self:
        twin = copy.copy(self)
        twin.arguments = arguments
        return twin

    def dirty(self) -> bool:
        self.take_turn()
        # Trials may share a large model, which is slow to compare.
        unchecked = [module for module in self.modules if id(module) not in self._turns.unchanged]
        if self.arguments.dirty(self._turns.shelf) or any(module.dirty() for module in unchecked):
            return True
        self._turns.unchanged.update(map(id, unchecked))
        return False

    def arguments_at(self, size: int) -> list[Any]:
        """Ready the modules, and build the arguments. Those that are passed whole may be an earlier call's."""
        self.backend.runner.lead_up_to(size)
        self.take_turn()
        if self.restore_before_call:
            self.arguments.restore()
        for module in self.modules:
            module.restore() if self.restore_before_call else module.clear_gradients()
        return self.arguments.at(size, self._turns.shelf if self.is_heavy else None)

    def own_arguments(self, size: int) -> list[Any]:
        """Build arguments that no other call has seen or will see, for the call that gives the result."""
        self.arguments.restore()
        arguments = self.arguments_at(size)
        self.arguments.restore()
        return arguments

    def invoke(self, size: int, values: Sequence[Any]) -> Any:
        """Call the function once, on a list of its arguments at this size."""
        self.take_turn()
        self._turns.unchanged.clear()
        return forks.contained(self.backend.runner.call, self.fn, *self.arguments.split(values), size)

    def prepared(self, size: int) -> Callable[[], Any]:
        return functools.partial(self.invoke, size, self.own_arguments(size))

    def to_time(self, size: int) -> Callable[[], Any]:
        """Prepare the call whose time stands for this size's."""
        return functools.partial(self.invoke, size, self.arguments_at(size))

    def bound(self, arguments: Arguments, size: int) -> Callable[[], Any]:
        """Prepare the call on other arguments, leaving the modules as the caller has set them."""
        return functools.partial(self.invoke, size, arguments.at(size))

    def read(self, result: Any, size: int, lazily: bool = False) -> Fields:
        return self.reader.read(result, size, lazily)

    def result(self, size: int, again: bool = False) -> Any:
        """Compute what the function returns. `again` is for the check that it repeats."""
        return self.invoke(size, self.arguments_at(size))

    def run(self, size: int) -> Fields:
        return self.read(self.result(size), size)

    def keep(self, size: int) -> Fields:
        return fields.on_host(self.read(self.result(size), size, lazily=True))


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
        self.take_turn()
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

    def result(self, size: int, again: bool = False) -> Any:
        return self._advance(int(again), size)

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
