"""A series' error against a reference, on its first trial."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bitsweep.core.errors import TaskError
from bitsweep.method import fields, flips, pieces, precision
from bitsweep.method.fields import Array, Fields, squeezed
from bitsweep.method.gaps import largest_finite, widen
from bitsweep.probe.failures import describe
from bitsweep.probe.session import Session
from bitsweep.probe.target.trial import Trial, Varying
from bitsweep.protocol.experiments import Experiment
from bitsweep.results import Accuracy, Reference


class Assessment(NamedTuple):
    errors: tuple[Accuracy, ...] = ()
    # Why the task's own reference could not be used.
    problem: str | None = None


def assess(session: Session, sizes: list[int]) -> Assessment:
    """Measure the error at each size: against the task's own reference, or else against a float64 run."""
    reference, varying, problem = session.trials[0].reference, session.trials[0].varying, None

    def by_reference(truth_at: Callable[[int], Fields], size: int) -> Fields:
        nonlocal problem
        try:
            return truth_at(size)
        except Exception as error:
            problem = describe(error)
            raise

    if reference:
        try:
            truth_at = functools.partial(by_reference, reference.run)
            errors = _errors(session, sizes, reference.kind, "the reference", truth_at)
            if problem is None:
                return Assessment(errors)
        except TaskError as error:
            problem = describe(error)
    with contextlib.suppress(TaskError):  # A float64 run may well give other shapes.
        if varying:
            truth_at = functools.partial(_in_float64, varying)
            return Assessment(_errors(session, sizes, "float64", "a run in float64", truth_at), problem)
    return Assessment(problem=problem)


def _errors(
    session: Session, sizes: list[int], kind: Reference, name: str, truth_at: Callable[[int], Fields]
) -> tuple[Accuracy, ...]:
    """Go up the sizes, as far as there is a truth."""
    measured = []
    for size in sizes:
        output = session.optional(name, size, functools.partial(_kept, session.trials[0], size))
        if not (output and (truth := session.optional(name, size, functools.partial(truth_at, size)))):
            break
        measured.append(_accuracy(output, truth, size, kind))
        del output, truth
    return tuple(measured)


def _kept(trial: Trial, size: int) -> Fields:
    return fields.copied(trial.peek(size))


def _accuracy(output: Fields, truth: Fields, size: int, kind: Reference) -> Accuracy:
    if not truth.keys() <= output.keys():
        raise TaskError(f"it returned the fields {list(truth)}, and the workload {list(output)}")
    # A float64 run may choose other tokens, and what follows from those is no measure of arithmetic.
    later = flips.computed_after([output, truth])
    errors = [
        _error(name, output[name].data, field.data, later.get(name))
        for name, field in truth.items()
        if kind != "float64" or fields.is_float(field.data)
    ]
    absolute, relative = map(max, zip(*errors, strict=True))
    return Accuracy(size=size, reference=kind, max_rel=relative, max_abs=absolute)


def _in_float64(varying: Varying, size: int) -> Fields:
    """Give the fields that are truly wider: none, for a workload that was in float64 already or rounds back."""
    runs = varying.run(Experiment("reference", wide=True), [size], keep=dict)
    output = runs[0].output if runs else {}
    wide = {
        name: field
        for name, field in output.items()
        if field.dtype in ("float64", "complex128") and not precision.holding(field.data)
    }
    return wide and wide | {name: field for name, field in output.items() if not fields.is_float(field.data)}


def _error(name: str, output: Array, truth: Array, skipped: Array | None) -> tuple[float, float]:
    """Give the largest error, and that over the largest true magnitude. Ratios by entry explode near zero."""
    if squeezed(output.shape) != squeezed(truth.shape):
        raise TaskError(f'it gave "{name}" the shape {truth.shape}, and the workload {output.shape}')
    truth, largest, scale = truth.reshape(output.shape), 0.0, 0.0
    for index in pieces.indices(output.shape, pieces.MOVED // 8):
        got, true = widen(np.asarray(output[index])), widen(np.asarray(truth[index]))
        true = true if skipped is None else np.where(skipped[index], got, true)
        wrong = (got != true) & ~(np.isnan(got) & np.isnan(true))
        with np.errstate(all="ignore"):
            error = float(np.abs(got[wrong] - true[wrong]).max(initial=0))
        if not math.isfinite(error):
            return math.inf, math.inf
        largest, scale = max(largest, error), max(scale, largest_finite(true))
    return largest, largest and largest / (scale or largest_finite(output))
