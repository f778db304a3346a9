"""The second pass over a series: digests of chosen sizes and trials, and a few whole outputs."""

from __future__ import annotations

from bitsweep.core import records
from bitsweep.method import bits
from bitsweep.probe.measure.cells import hash_output, stored_digest
from bitsweep.probe.session import Probe, Session
from bitsweep.probe.target.trial import Output
from bitsweep.protocol.jobs import Job
from bitsweep.protocol.measuring import Ask, Sample


def handle(job: Job, probe: Probe) -> list[Sample]:
    samples = []
    for data in job.payload["asks"]:
        ask = records.decode(Ask, data)
        with probe.session(job, ask.trials, ask.max_size) as session:
            samples.append(_sample(session, ask))
    return samples


def _sample(session: Session, ask: Ask) -> Sample:
    digests, outputs = {}, {}
    for size in ask.sizes:
        session.tick(size, 0)
        hashed = []
        kept: list[Output] = []
        total = 0
        try:
            for trial in session.trials:
                output = trial.run(size)
                hashed.append(hash_output(output))
                total += sum(field.data.nbytes for field in output.values())
                # A large output shows a difference in its first trial; small ones need them all.
                if size in ask.fetch and total <= (Ask.SMALL_OUTPUTS if kept else Ask.LARGEST_OUTPUT):
                    kept.append(
                        {name: field._replace(data=field.data.copy()) for name, field in output.items()}
                    )
        except Exception:  # The size has no digest, and so is not compared.
            session.raised = True
            continue
        digests[size] = stored_digest(hashed)
        if kept:
            outputs[size] = bits.pack(kept)
    return Sample(
        inputs_digest=session.inputs_digest,
        arguments_digest=session.arguments_digest,
        digests=digests,
        outputs=outputs,
    )
