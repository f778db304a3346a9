"""The second pass over a series: digests of chosen sizes and trials, a few whole outputs, and experiments."""

from __future__ import annotations

import logging
from typing import NamedTuple

from bitsweep.method import fields, sketches
from bitsweep.method.fields import Fields
from bitsweep.probe.failures import describe
from bitsweep.probe.measure import controls
from bitsweep.probe.measure.digests import hash_output, stored_digest
from bitsweep.probe.process import Probe
from bitsweep.probe.session import Session
from bitsweep.protocol.jobs import Job
from bitsweep.protocol.measuring import (
    LARGEST_OUTPUT,
    SMALL_OUTPUTS,
    Answer,
    Sample,
    SamplePlan,
    SampleRequest,
    Wanted,
)

logger = logging.getLogger(__name__)


class Cell(NamedTuple):
    digest: str
    # Packed: those of the trials' outputs that fit.
    outputs: str | None


def take(request: SampleRequest, job: Job, probe: Probe) -> tuple[Sample, ...]:
    samples = []
    for plan in request.plans:
        with probe.session(job, plan.trials, plan.max_size) as session:
            samples.append(_sample(session, plan))
    return tuple(samples)


def cell(session: Session, size: int, fetch: bool) -> Cell:
    hashed, total = [], 0
    kept: list[Fields] = []
    for trial in session.trials:
        output = trial.peek(size)
        hashed.append(hash_output(output))
        total += fields.size_in_bytes(output)
        # A large output shows a difference in its first trial; small ones need them all.
        if fetch and total <= (SMALL_OUTPUTS if kept else LARGEST_OUTPUT):
            kept.append(fields.on_host(output))
    return Cell(stored_digest(hashed), fields.pack(kept) if kept else None)


def _sample(session: Session, plan: SamplePlan) -> Sample:
    cells, sketched, errors = {}, {}, dict[int, str]()
    for size in sorted({*plan.sizes, *plan.sketch}):
        session.tick(size, 0)
        try:
            if size in plan.sizes:
                cells[size] = cell(session, size, size in plan.fetch)
            if size in plan.sketch:
                sketched[size] = sketches.of(session.trials[0].run(size))
        except Exception as error:
            logger.debug("size %d raised", size, exc_info=not errors)
            session.note_error(error)
            errors[size] = describe(error)
    return Sample(
        inputs_digest=session.inputs_digest,
        arguments_digest=session.arguments_digest,
        digests={size: digest for size, (digest, _) in cells.items()},
        outputs={size: outputs for size, (_, outputs) in cells.items() if outputs},
        errors=errors,
        sketches=sketched,
        answers=tuple(_answer(session, wanted) for wanted in plan.experiments),
    )


def _answer(session: Session, wanted: Wanted) -> Answer:
    trial = session.trials[session.numbers.index(wanted.trial)]
    runs = controls.run(session, trial, wanted.experiment, [wanted.size])
    return Answer(wanted, fields.pack([runs[0].output]), runs[0].seen) if runs else Answer(wanted)
