"""A trial as one call, and that call as the subject of an explanation where no operator can be."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bitsweep.probe.explain import symbols
from bitsweep.probe.explain.operation import Operation
from bitsweep.probe.target.trial import Trial
from bitsweep.protocol.explaining import Kernel

# Frameworks that compute in the thread that calls them, when their device is the CPU.
_SAMPLED = ("torch", "numpy")


@dataclass(frozen=True)
class Subject:
    """What is examined on one side."""

    operation: Operation
    kernel: Callable[[], Kernel]


def arguments(trial: Trial, size: int) -> list[Any]:
    """Arguments of one's own for the call that gives the output at a size. For an iteration that is its last step."""
    trial.arguments.restore()
    found = trial.prepare(size)
    trial.arguments.restore()
    for _ in range(size - 1 if trial.iterates else 0):
        found = [trial.workload.fn(*found)]
    return found


def kernel(trial: Trial, call: Callable[[], object]) -> Kernel:
    backend = trial.backend
    if backend.name in _SAMPLED and backend.device == "cpu":
        return symbols.sampled(call)
    if backend.name == "torch":
        from bitsweep.frameworks.torch.kernels import launched

        return launched(call)
    return Kernel(reason=f"{backend.name} runs its kernels where they cannot be sampled")


def whole(trial: Trial, size: int, field: str) -> Subject:
    held = [] if trial.modules else trial.held
    operation = Operation(
        trial.backend,
        trial.workload.fn,
        arguments(trial, size),
        lambda output: trial.reader.read(output, size)[field].data,
        held,
    )
    return Subject(operation, lambda: kernel(trial, operation.call))
