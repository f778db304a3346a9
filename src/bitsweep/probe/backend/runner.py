"""How the functions of one session are run: as they are, or by a compiler or another runtime.

A compiler remembers. The code that a size gets depends on the sizes that came before it, so a runner makes each
session meet them as the first one did, and keeps the controls from adding to that history.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

from bitsweep.core.ranges import Ranges
from bitsweep.method.fields import Fields
from bitsweep.probe.backend.tracing import Tick, TracedCall
from bitsweep.protocol.runtimes import Code, Departure
from bitsweep.results import Compilation

# A function's positional and keyword arguments.
CallArguments = tuple[Sequence[Any], dict[str, Any]]


@dataclass(frozen=True, kw_only=True)
class Course:
    """The sizes that a session may run."""

    sizes: Ranges
    max_size: int
    # Those at which its code was compiled when the series was measured, in that order.
    compiled_at: Sequence[int] = ()
    # Runs every trial at a size, and drops the outputs.
    run_trials: Callable[[int], None]
    # False where the process is the user's, whose compiled code must be left as it was.
    owns_process: bool = True


class Function(NamedTuple):
    """A task's function, for a runtime that must see it at work before it can run it."""

    fn: Callable[..., Any]
    modules: Sequence[Any]
    arguments_at: Callable[[int], CallArguments]
    only_arrays_follow: bool


class Runner:
    """This one calls each function as it is."""

    # The runtime that was seen to run the calls so far. None if that cannot be told yet.
    runtime: str | None = "eager"
    # The work is done in code that was made from the function, which widening does not reach.
    is_compiled = False
    # The library that does the work, where that is not the framework.
    library: str | None = None

    def bind(self, function: Function) -> Callable[..., Any]:
        """Give what is called in a function's place. May raise `Unsupported`, and so may its first call."""
        return function.fn

    def call(self, fn: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], size: int) -> Any:
        return fn(*args, **kwargs)

    def close(self) -> None:
        """End the session."""

    # Its history

    def lead_up_to(self, size: int) -> None:
        """Compile what the series had compiled by the time it came to this size."""

    def compilations(self) -> tuple[Compilation, ...]:
        return ()

    def start_over(self, sizes: Sequence[int]) -> None:
        """Forget all compiled code, as the function is about to change, and meet these sizes in order."""

    def aside(self) -> AbstractContextManager[None]:
        """For the duration, be as a new process that has compiled nothing."""
        return nullcontext()

    # Looking at it

    def controlled(self, other_weights: bool) -> AbstractContextManager[Any]:
        """Hold this around a control's calls. They run the code that there is, or else raise."""
        return nullcontext()

    def eagerly(self) -> AbstractContextManager[Any]:
        """For the duration, run each function as it was written."""
        return nullcontext()

    def code_of(self, call: Callable[[], object]) -> Code | None:
        """Make a call, and tell which compiled code it ran. None unless that can change from size to size."""
        return None

    def departure(
        self, call: TracedCall, size: int, eager: Fields, may_be_rounding: bool, tick: Tick
    ) -> Departure:
        """Find where a call parts from its `eager` output. Only a runner that `is_compiled` is asked."""
        raise NotImplementedError
