"""The seam for the thing under test.

A `Trial` is that thing with one draw of its inputs, ready to run at any size. Measuring, explaining and fixing
know nothing else of it. To add a kind, such as a compiled model or a command, subclass `Trial`, give it `run` and
`inputs`, and have kinds.py build it. That alone finds its thresholds and crossings.

All the rest is declared. Each ability is None unless a kind provides it, and what needs a missing one says so in
its finding and does not guess:

    ability       it can run             which gives
    varying       in float64, or nudged  verdicts, and the error against a float64 run
    rearranging   on other rows          dependence on position, and changes that few values show
    tracing       operator by operator   where a difference starts
    single_call   as one bare call       which compiled code runs, and where that parts from eager code
    replaying     on chosen values       the kernel, the order of adding, and a script
    wrapping      inside a remedy        padding, tiling and float64 in `fix`
"""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from bitsweep.method import fields
from bitsweep.method.fields import Array, Fields
from bitsweep.probe.backend.tracing import Subject, TracedCall, Tracing
from bitsweep.probe.target.inputs import Inputs
from bitsweep.protocol.evidence import Hint
from bitsweep.protocol.experiments import Experiment, Seen
from bitsweep.protocol.explaining import Batches
from bitsweep.protocol.fixing import Symptoms, Wrapper
from bitsweep.protocol.plan import TaskRef
from bitsweep.results import Reference


class VariedRun(NamedTuple):
    output: Fields
    seen: Seen
    # In a wide run: some float was narrower, and was widened.
    cast: bool = False


# Takes what is wanted of an output that was read lazily, before the next call can write over it.
Keep = Callable[[Fields], Fields]


class Varying(Protocol):
    def run(
        self, experiment: Experiment, sizes: Sequence[int], keep: Keep = fields.on_host
    ) -> list[VariedRun] | None:
        """Run at each size. None if the experiment would alter nothing, or cannot be made."""


class Rearranging(Protocol):
    def with_rows(self, rows: Array) -> Trial:
        """Make a trial whose inputs are these rows of this one's."""

    def has_unlike_rows(self) -> bool:
        """Tell whether replacing one row by another changes the inputs at all."""


class Replaying(Protocol):
    def subject(self, size: int, field: str) -> Subject:
        """Give the call that makes one output field, in a form that can be repeated on other values."""

    def script(self, task: TaskRef, size: int, field: str, rows: int | None) -> tuple[str, ...]:
        """Write code that defines `compute(seed, size)` up to `size`, without bitsweep. May raise `NoFinding`.

        `compute` returns a field as a NumPy array: its first `rows`, if that is given and the field has rows.
        """


class Wrapping(Protocol):
    def candidates(self, symptoms: Symptoms, trials: Sequence[Trial]) -> list[list[Wrapper]]:
        """List the wrappers that suit, by kind of remedy. The first that holds makes the rest of its kind needless."""

    def code(self, wrapper: Wrapper) -> str:
        """Write the lines that a user pastes."""

    def applied(self, wrapper: Wrapper, trials: Sequence[Trial]) -> AbstractContextManager[None]:
        """For the duration, put a wrapper on all of a series' trials, which may share a model."""


class OwnReference(NamedTuple):
    """The true result, as the task defines it."""

    kind: Reference
    run: Callable[[int], Fields]


class Trial(ABC):
    # What went in. Trials with equal inputs are run once, and series with unlike inputs are not compared.
    inputs: Inputs
    # What reports call the size. It decides nothing.
    label = "size"
    # The size counts the steps of an iteration.
    iterates = False
    # Something in the call depends on the size. If nothing does, agreeing at two sizes shows nothing.
    follows_size = True
    needs_autograd = False
    reference: OwnReference | None = None

    @property
    def varying(self) -> Varying | None:
        return None

    @property
    def rearranging(self) -> Rearranging | None:
        return None

    @property
    def tracing(self) -> Tracing | None:
        return None

    @property
    def single_call(self) -> TracedCall | None:
        return None

    @property
    def replaying(self) -> Replaying | None:
        return None

    @property
    def wrapping(self) -> Wrapping | None:
        return None

    @abstractmethod
    def run(self, size: int) -> Fields:
        """Compute the output at a size. It need stay valid only until the next run."""

    def rerun(self, size: int) -> Fields:
        """Compute it anew, for the check that it repeats. A kind that remembers outputs must override this."""
        return self.run(size)

    def peek(self, size: int, again: bool = False) -> Fields:
        """`run`, or with `again` `rerun`, with leave to read the output lazily: large fields may stay on their device."""
        return self.rerun(size) if again else self.run(size)

    def keep(self, size: int) -> Fields:
        """Compute the output, in memory of its own."""
        return fields.copied(self.run(size))

    def seconds(self, size: int) -> float:
        """Time one run."""
        start = time.perf_counter()
        self.run(size)
        return time.perf_counter() - start

    def restore_before_calls(self, on: bool) -> None:  # noqa: B027
        """Say whether to undo, before each run, what an earlier one changed. That is slow, and on at first."""

    def has_changed(self) -> bool:
        """Tell whether a run has changed something that later runs see, since it was not being restored."""
        return False

    def sliced_bytes(self) -> int:
        """Count the bytes of input, at the largest size, that are in proportion to the size."""
        return 0

    def arrangement(self) -> dict[str, Any]:
        """Read `layout` and `offset` back from the inputs, if this kind applies them."""
        return {}

    def hints(self) -> list[Hint]:
        """List the layers that are known to lead to a verdict, should the difference start in one."""
        return []

    def batches(self, size: int) -> Batches:
        """Run at a size, and list the batches of padded text that it makes."""
        return ()

    def misuse(self) -> str | None:
        """Say what to change, where every size raised and the way that the task calls its function may be why."""
        return None

    def passed_over(self) -> tuple[str, ...]:
        """Name the parts of the latest output that could not be compared."""
        return ()
