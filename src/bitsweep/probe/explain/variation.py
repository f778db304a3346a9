"""A size at which two processes gave other bits: whether it varies in one process too, and else what it computes."""

from __future__ import annotations

from bitsweep.probe.explain import crossings
from bitsweep.probe.explain.examiner import Examiner
from bitsweep.probe.measure import sample, variation
from bitsweep.probe.process import Probe
from bitsweep.protocol.jobs import Job
from bitsweep.protocol.variation import Study, StudyRequest


def study(request: StudyRequest, job: Job, probe: Probe) -> Study:
    size = request.size
    with probe.session(job) as session:
        if variation.change_between_calls(session, size):
            first = variation.first_size(session, list(request.smaller), size)
            return Study(within=variation.study(session, first, size))
        examiner = Examiner(session)
        return Study(
            outputs=sample.cell(session, size, fetch=True).outputs,
            traces=tuple(crossings.trace_trial(examiner, trial, size) for trial in session.trials),
        )
