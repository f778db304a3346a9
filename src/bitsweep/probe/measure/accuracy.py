"""A series' error against a reference, on its first trial."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bitsweep import exact
from bitsweep.core import trees
from bitsweep.core.errors import TaskError
from bitsweep.method import bits
from bitsweep.probe.serve import describe
from bitsweep.probe.session import Session
from bitsweep.probe.target.outputs import Reader
from bitsweep.probe.target.trial import Output, Trial
from bitsweep.results import Accuracy

# Only these themselves count as exact: a function that calls one may round before or after it.
_EXACT = tuple(getattr(exact, name) for name in exact.__all__)


def assess(session: Session, sizes: list[int]) -> tuple[tuple[Accuracy, ...], str | None]:
    """The error at each size and, if the task's own reference could not be used, why."""
    reference, problem = session.trials[0].workload.reference, None
    if reference is not None:
        label = "exact" if any(reference is function for function in _EXACT) else "task"
        try:
            return _errors(session, sizes, label, _own_reference), None
        except Exception as error:
            problem = describe(error)
    try:
        return _errors(session, sizes, "float64", _in_float64), problem
    except Exception:  # Many workloads cannot run in float64, and none has promised to.
        return (), problem


def _errors(
    session: Session, sizes: list[int], label: str, truth_at: Callable[[Trial, int], Output]
) -> tuple[Accuracy, ...]:
    trial = session.trials[0]
    found = []
    for size in sizes:
        session.tick(size, 0)
        truth = truth_at(trial, size)
        if not truth:
            break
        output = trial.run(size)
        if not truth.keys() <= output.keys():
            raise TaskError(f"it returned the fields {list(truth)}, and the workload {list(output)}")
        errors = [_error(name, output[name].data, field.data) for name, field in truth.items()]
        absolute, relative = map(max, zip(*errors, strict=True))
        found.append(Accuracy(size=size, reference=label, max_rel=relative, max_abs=absolute))
    return tuple(found)


def _own_reference(trial: Trial, size: int) -> Output:
    def on_host(x: Any) -> Any:
        found = trial.backend.host(x)
        return x if found is None else found[0]

    workload = trial.workload
    assert workload.reference is not None
    arguments = trees.apply(on_host, trial.prepare(size))
    trial.arguments.restore()  # These copies are now the reference's to change.
    result = workload.reference(*arguments)
    return Reader(trial.backend, workload.out_dims, workload.compare).read(result, size)


def _in_float64(trial: Trial, size: int) -> Output:
    """Nothing, for a workload that was in float64 already or that rounds its output back."""
    wide, widening = trial.widened(size)
    return {name: f for name, f in wide.items() if widening.cast and f.dtype in ("float64", "complex128")}


def _error(name: str, output: bits.Array, truth: bits.Array) -> tuple[float, float]:
    """The largest error, and that over the largest true magnitude. Ratios by entry explode near zero."""
    if output.squeeze().shape != truth.squeeze().shape:
        raise TaskError(f'it gave "{name}" the shape {truth.shape}, and the workload {output.shape}')
    output, truth = bits.widen(output).ravel(), bits.widen(truth).ravel()
    wrong = (output != truth) & ~(np.isnan(output) & np.isnan(truth))
    with np.errstate(all="ignore"):
        largest = float(np.abs(output[wrong] - truth[wrong]).max(initial=0))
    if not math.isfinite(largest):
        return math.inf, math.inf
    scale = bits.largest_finite(truth) or bits.largest_finite(output)
    return largest, largest and largest / scale
