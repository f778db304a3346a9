"""Running the experiments that judge a threshold. method/judge.py has the rules that read them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from bitsweep.method import excerpts, fields, judge, verdicts
from bitsweep.method.bits import Change
from bitsweep.method.suspects import Pair
from bitsweep.probe.measure.cells import Cells
from bitsweep.probe.measure.digests import hash_output
from bitsweep.probe.session import Session
from bitsweep.probe.target.trial import Keep, Trial, VariedRun
from bitsweep.protocol.evidence import Evidence
from bitsweep.protocol.experiments import Experiment, Seen


def run(
    session: Session, trial: Trial, experiment: Experiment, sizes: Sequence[int], keep: Keep = fields.on_host
) -> list[VariedRun] | None:
    """Make one experiment at some sizes; None if it does not apply or the workload refuses it."""
    varying = trial.varying
    name = "a run in float64" if experiment.wide else f"a {experiment.kind} run"
    return (
        session.optional(name, sizes[-1], lambda: varying.run(experiment, sizes, keep)) if varying else None
    )


def watch(session: Session, size: int) -> Seen:
    runs = run(session, session.trials[0], Experiment("watched"), [size])
    return runs[0].seen if runs else Seen()


def at_threshold(
    session: Session, trial: Trial, experiment: Experiment, sizes: tuple[int, int], keep: Keep
) -> Pair | None:
    runs = run(session, trial, experiment, sizes, lambda output: keep(fields.shared(output, sizes[0])))
    return Pair(runs[0].output, runs[1].output, runs[0].seen.merged(runs[1].seen)) if runs else None


def judge_threshold(
    cells: Cells, index: int, sizes: tuple[int, int], plain: Callable[[], Pair | None], change: Change
) -> Evidence | None:
    """Judge one trial, by its index. `plain` gives its shared entries, and `change` is how they differ.

    None if a side does not repeat its bits.
    """
    session = cells.session
    trial, chose = session.trials[index], False
    keep: Keep = fields.on_host
    if cells.values(sizes[0]) > excerpts.MOST_VALUES and sizes[0] > excerpts.LEAST_ROWS:
        narrow = excerpts.gaps_by_row(plain(), sizes[0])
        wide = excerpts.gaps_by_row(
            at_threshold(session, trial, Experiment(wide=True), sizes, fields.copied), sizes[0]
        )
        rows = excerpts.choose(narrow, wide, cells.values(sizes[0]))
        keep = functools.partial(excerpts.take, rows=rows)
    if (pair := plain()) is None:
        return None
    pair = Pair(keep(pair.before), keep(pair.after))

    def experiment(wanted: Experiment) -> Pair | None:
        nonlocal chose
        made = at_threshold(session, trial, wanted, sizes, keep)
        chose = chose or bool(made and made.seen.chose)
        return made

    evidence = judge.judge(pair, change, experiment, session.backend.dtype, sizes[0])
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
