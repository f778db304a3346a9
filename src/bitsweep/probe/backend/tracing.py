"""What a backend provides if its framework can run a workload operator by operator.

Looking must not change the bits. So wherever a traced run should equal a plain one, it is compared with one, and
`NoFinding` is raised if they differ.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from bitsweep.method.fields import Array, Fields
from bitsweep.probe.backend.modules import ModuleState
from bitsweep.probe.backend.operation import Element, Operation
from bitsweep.protocol.explaining import Kernel, Place, Step, StepDigests

# Tells the supervisor that work goes on.
Tick = Callable[[], None]


class TracedCall(Protocol):
    """What a tracer needs of the thing that it traces."""

    modules: list[ModuleState]

    def take_turn(self) -> None:
        """Put its weights where they will be while it runs."""

    def keep(self, size: int) -> Fields:
        """Run it untraced, and return the output in memory of its own."""

    def prepared(self, size: int) -> Callable[[], Any]:
        """Make fresh arguments, and return the one call that then gives the result at this size."""

    def read(self, result: Any, size: int) -> Fields: ...


@dataclass(frozen=True)
class Subject:
    """What `explain` examines on one side: one operator, or else the whole call."""

    operation: Operation
    find_kernel: Callable[[], Kernel]


@dataclass(frozen=True)
class Culprit:
    """An operator that gives other bits at two sizes from equal inputs. Pairs are (smaller size, larger size)."""

    subjects: tuple[Subject, Subject]
    # Some of its output values that differ, by their place on each side.
    elements: tuple[list[Element], list[Element]]
    # Writes code that defines `compute(seed, size)` with this operator alone. May raise `NoFinding`.
    write_script: Callable[[], str]


class Located(NamedTuple):
    place: Place
    culprit: Culprit | None = None


class Isolated(NamedTuple):
    """One operator's call, taken out of its workload."""

    subject: Subject
    write_script: Callable[[], str]


class Choices(NamedTuple):
    output: Fields
    # (operator, indices) for each discrete choice that was made row by row, such as an argmax.
    made: list[tuple[str, Array]]


class Tracing(Protocol):
    def operators(self, size: int) -> set[str]:
        """Name the operators that run."""

    def choices(self, size: int) -> Choices: ...

    def digests(self, size: int, expected: Fields | None) -> tuple[StepDigests, ...]:
        """Hash each operator's inputs and outputs. `expected` is the untraced output, if that repeats."""

    def place(self, sizes: tuple[int, int], may_be_rounding: bool, tick: Tick) -> Place:
        """Find the operator at which two sizes part."""

    def locate(self, sizes: tuple[int, int], may_be_rounding: bool, tick: Tick) -> Located:
        """Find that operator, and take it out to be examined."""

    def isolate(self, size: int, step: Step) -> Isolated: ...
