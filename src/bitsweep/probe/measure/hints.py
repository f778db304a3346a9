"""Likely causes. A layer in training mode, or padding, is named only if an experiment shows that it is at work."""

from __future__ import annotations

import functools
from dataclasses import replace

from bitsweep.method import bits, fields
from bitsweep.probe.measure import controls
from bitsweep.probe.session import Session
from bitsweep.probe.target.trial import Trial
from bitsweep.protocol.evidence import Hint
from bitsweep.protocol.experiments import Experiment
from bitsweep.protocol.explaining import Place, Step
from bitsweep.results import Threshold


def for_variation(trial: Trial, place: Place) -> Hint | None:
    dropouts = [hint for hint in trial.hints() if hint.kind == "dropout_in_training"]
    return _at(place.step, dropouts) if place.step and place.inputs_agree else None


def for_logic(session: Session, trial: Trial, threshold: Threshold) -> Hint | None:
    sizes = threshold.previous, threshold.size
    output = trial.keep(threshold.size)
    # An output that should stay whole as its inputs grow has taken in what was added to them.
    is_whole = any(name in output and output[name].compare == "whole" for name in threshold.fields)
    norms = [hint for hint in trial.hints() if hint.kind != "dropout_in_training"]
    if threshold.shapes:
        return None
    step = _blamed(session, trial, sizes) if norms or is_whole else None
    if step and (hint := _at(step, norms)):
        return hint
    if not _added_rows_matter(session, trial, threshold, fields.shared(output, threshold.previous), step):
        return None
    if not is_whole:
        return Hint("mixes_rows")
    attends = step and ("attention" in step.operator or "softmax" in step.operator)
    return Hint("padding_in_attention" if attends else "padding", operator=step.operator if step else None)


def _at(step: Step, hints: list[Hint]) -> Hint | None:
    own = [
        hint
        for hint in hints
        if hint.layer_class == step.module_class and (step.module or "").endswith(hint.layer)
    ]
    return replace(own[0], layer=step.module or "") if own else None


def _blamed(session: Session, trial: Trial, sizes: tuple[int, int]) -> Step | None:
    if (tracing := trial.tracing) is None:
        return None
    tick = functools.partial(session.tick, sizes[1])
    place = session.optional("a traced run", sizes[1], lambda: tracing.place(sizes, False, tick))
    return place.step if place and place.inputs_agree and place.operands_grow else None


def _added_rows_matter(
    session: Session, trial: Trial, threshold: Threshold, plain: fields.Fields, step: Step | None
) -> bool:
    """Tell whether an operator takes in more and gives another result, or the added entries' values move the output."""
    if step and all(field.compare == "whole" for field in plain.values()):
        return True
    least = min(bits.ORDINARY_EPS * bits.epsilon(session.backend.dtype), bits.GROSS)
    for experiment in (
        Experiment("loud_rows", rows=threshold.previous),
        Experiment("copied_rows", rows=threshold.previous),
    ):
        runs = controls.run(session, trial, experiment, [threshold.size])
        move = bits.change(plain, fields.shared(runs[0].output, threshold.previous)) if runs else None
        if move and (
            move.relative > least or (move.flipped and experiment.kind == "loud_rows" and not move.floats)
        ):
            return True
    return False
