"""The second pass over a series: digests of chosen sizes and trials, and a few whole outputs."""

from __future__ import annotations

import logging

from bitsweep.method import bits
from bitsweep.method.bits import Fields
from bitsweep.probe.failures import describe
from bitsweep.probe.measure.cells import hash_output, stored_digest
from bitsweep.probe.process import Probe
from bitsweep.probe.session import Session
from bitsweep.protocol.jobs import Job
from bitsweep.protocol.measuring import LARGEST_OUTPUT, SMALL_OUTPUTS, Sample, SamplePlan, SampleRequest

logger = logging.getLogger(__name__)


def take(request: SampleRequest, job: Job, probe: Probe) -> tuple[Sample, ...]:
    samples = []
    for plan in request.plans:
        with probe.session(job, plan.trials, plan.max_size) as session:
            samples.append(_sample(session, plan))
    return tuple(samples)


def _sample(session: Session, plan: SamplePlan) -> Sample:
    digests, outputs = {}, {}
    errors: dict[int, str] = {}
    for size in plan.sizes:
        session.tick(size, 0)
        hashed = []
        kept: list[Fields] = []
        total = 0
        try:
            for trial in session.trials:
                output = trial.run(size)
                hashed.append(hash_output(output))
                total += sum(field.data.nbytes for field in output.values())
                # A large output shows a difference in its first trial; small ones need them all.
                if size in plan.fetch and total <= (SMALL_OUTPUTS if kept else LARGEST_OUTPUT):
                    kept.append(bits.copied(output))
        except Exception as error:
            logger.debug("size %d raised", size, exc_info=not errors)
            session.raised = True
            errors[size] = describe(error)
            continue
        digests[size] = stored_digest(hashed)
        if kept:
            outputs[size] = bits.pack(kept)
    return Sample(
        inputs_digest=session.inputs_digest,
        arguments_digest=session.arguments_digest,
        digests=digests,
        outputs=outputs,
        errors=errors,
    )
