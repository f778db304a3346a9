"""A series' error against a reference, on its first trial."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bitsweep.core.errors import TaskError
from bitsweep.method import bits, fields, flips, precision
from bitsweep.method.fields import Fields
from bitsweep.probe.failures import describe
from bitsweep.probe.session import Session
from bitsweep.probe.target.trial import Varying
from bitsweep.protocol.experiments import Experiment
from bitsweep.results import Accuracy, Reference

logger = logging.getLogger(__name__)


class Assessment(NamedTuple):
    errors: tuple[Accuracy, ...] = ()
    # Why the task's own reference could not be used.
    problem: str | None = None


def assess(session: Session, sizes: list[int]) -> Assessment:
    """Measure the error at each size: against the task's own reference, or else against a float64 run."""
    reference, varying, problem = session.trials[0].reference, session.trials[0].varying, None
    if reference:
        try:
            return Assessment(_errors(session, sizes, reference.kind, reference.run))
        except Exception as error:
            logger.debug("the task's reference could not be used", exc_info=True)
            problem = describe(error)
    if varying:
        try:
            return Assessment(
                _errors(session, sizes, "float64", lambda size: _in_float64(varying, size)), problem
            )
        except Exception:  # Many workloads cannot run in float64, and none has promised to.
            logger.debug("there is no float64 run to measure the error against", exc_info=True)
    return Assessment(problem=problem)


def _errors(
    session: Session, sizes: list[int], kind: Reference, truth_at: Callable[[int], Fields]
) -> tuple[Accuracy, ...]:
    measured = []
    for size in sizes:
        session.tick(size, 0)
        truth = truth_at(size)
        if not truth:
            break
        output = session.trials[0].run(size)
        if not truth.keys() <= output.keys():
            raise TaskError(f"it returned the fields {list(truth)}, and the workload {list(output)}")
        # A float64 run may choose other tokens, and what follows from those is no measure of arithmetic.
        later = flips.computed_after([output, truth])
        errors = [
            _error(
                name,
                output[name].data,
                np.where(later[name], output[name].data, field.data) if name in later else field.data,
            )
            for name, field in truth.items()
            if kind != "float64" or fields.is_float(field.data)
        ]
        absolute, relative = map(max, zip(*errors, strict=True))
        measured.append(Accuracy(size=size, reference=kind, max_rel=relative, max_abs=absolute))
    return tuple(measured)


def _in_float64(varying: Varying, size: int) -> Fields:
    """Give the fields that are truly wider: none, for a workload that was in float64 already or rounds back."""
    runs = varying.run(Experiment("reference", wide=True), [size])
    output = runs[0].output if runs else {}
    wide = {
        name: field
        for name, field in output.items()
        if field.dtype in ("float64", "complex128") and not precision.holding(field.data)
    }
    return wide and wide | {name: field for name, field in output.items() if not fields.is_float(field.data)}


def _error(name: str, output: fields.Array, truth: fields.Array) -> tuple[float, float]:
    """Give the largest error, and that over the largest true magnitude. Ratios by entry explode near zero."""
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
