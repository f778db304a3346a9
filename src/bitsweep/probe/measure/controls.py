"""Running the experiments that judge a threshold. method/judge.py has the rules that read them."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace

from bitsweep.method import fields, judge, verdicts
from bitsweep.method.bits import Change
from bitsweep.method.suspects import Pair
from bitsweep.probe.measure.cells import Cells, hash_output
from bitsweep.probe.session import Session
from bitsweep.probe.target.trial import Trial, VariedRun
from bitsweep.protocol.evidence import Evidence
from bitsweep.protocol.experiments import Experiment, Seen

logger = logging.getLogger(__name__)


def run(
    session: Session, trial: Trial, experiment: Experiment, sizes: Sequence[int]
) -> list[VariedRun] | None:
    """Make one experiment at some sizes; None if it does not apply or the workload refuses it."""
    session.tick(sizes[-1], 0)
    try:
        return trial.varying.run(experiment, sizes) if trial.varying else None
    except Exception:  # No workload has promised to take float64, or altered inputs.
        logger.debug("%s raised at sizes %s", experiment, sizes, exc_info=True)
        return None


def watch(session: Session, size: int) -> Seen:
    runs = run(session, session.trials[0], Experiment("watched"), [size])
    return runs[0].seen if runs else Seen()


def at_threshold(
    session: Session, trial: Trial, experiment: Experiment, sizes: tuple[int, int]
) -> Pair | None:
    runs = run(session, trial, experiment, sizes)
    if runs is None:
        return None
    before, after = (fields.shared(side.output, sizes[0]) for side in runs)
    return Pair(before, after, runs[0].seen.merged(runs[1].seen))


def judge_threshold(
    cells: Cells, index: int, sizes: tuple[int, int], plain: Pair, change: Change
) -> Evidence:
    """Judge one trial, by its index. `plain` is its shared entries, and `change` how they differ."""
    session = cells.session
    trial, chose = session.trials[index], False

    def experiment(wanted: Experiment) -> Pair | None:
        nonlocal chose
        pair = at_threshold(session, trial, wanted, sizes)
        chose = chose or bool(pair and pair.seen.chose)
        return pair

    evidence = judge.judge(plain, change, experiment, session.backend.dtype, sizes[0])
    if trial.varying is None and verdicts.verdict_of(evidence) == "undetermined":
        return Evidence("cannot_be_varied")
    if (
        chose
        and evidence.kind in ("amplified", "near_tie")
        and (operator := _flipped_choice(cells, index, sizes))
    ):
        return replace(evidence, kind="near_tie", detail=operator)
    return evidence


def _flipped_choice(cells: Cells, trial: int, sizes: tuple[int, int]) -> str | None:
    """Name the operator that chose differently for a shared row, if tracing leaves the bits alone."""
    tracing = cells.session.trials[trial].tracing
    if tracing is None:
        return None
    sides = []
    for size in sizes:
        output, made = tracing.choices(size)
        if hash_output(output).whole != cells.hashed[size][trial].whole:
            return None
        sides.append(made)
    for (name, a), (other, b) in zip(*sides, strict=False):
        if name != other:
            break
        # Rows that are the batch's, or the batch's times a fixed count, in the same order.
        batched = a.shape[1:] == b.shape[1:] and len(a) * sizes[1] == len(b) * sizes[0]
        if batched and (a != b[: len(a)]).any():
            return str(name)
    return None
