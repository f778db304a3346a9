"""The facts behind one side of a crossing. The other side is in another probe, so the driver compares them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from bitsweep.method import hashing
from bitsweep.probe.backend.tracing import Subject
from bitsweep.probe.explain import runtimes
from bitsweep.probe.explain.examiner import Examiner, seeds
from bitsweep.probe.failures import reason_for
from bitsweep.probe.measure.digests import hash_output
from bitsweep.probe.process import Probe
from bitsweep.probe.target.trial import Trial
from bitsweep.protocol.explaining import Side, SideFacts, SideQuestion, SideRequest, Trace, TraceRequest
from bitsweep.protocol.jobs import Job
from bitsweep.protocol.plan import TaskRef
from bitsweep.protocol.reasons import because


def trace(request: TraceRequest, job: Job, probe: Probe) -> dict[int, tuple[Trace, ...]]:
    with probe.session(job) as session:
        examiner = Examiner(session)
        return {
            size: tuple(trace_trial(examiner, trial, size) for trial in session.trials)
            for size in request.sizes
        }


def trace_trial(examiner: Examiner, trial: Trial, size: int) -> Trace:
    examiner.start(size)
    output = trial.keep(size)
    untraced = Trace(output=hashing.join(list(hash_output(output).whole)))
    if trial.tracing is None:
        return replace(untraced, reason=because("cannot_be_traced"))
    try:
        return replace(untraced, steps=trial.tracing.digests(size, output))
    except Exception as error:
        return replace(untraced, reason=runtimes.why_untraced(examiner, error))


def examine(request: SideRequest, job: Job, probe: Probe) -> tuple[SideFacts, ...]:
    with probe.session(job) as session:
        examiner = Examiner(session)
        return tuple(_answer(examiner, job.task, question) for question in request.questions)


def _answer(examiner: Examiner, task: TaskRef, question: SideQuestion) -> SideFacts:
    size, trial = question.size, examiner.session.trials[question.trial]
    examiner.start(size)
    if question.step and trial.tracing:
        subject, write_script = trial.tracing.isolate(size, question.step)
        return _with_script(
            examiner, _side(examiner, trial, subject, question), lambda: (write_script(),), size
        )
    if replaying := trial.replaying:
        output = trial.run(size)
        field = question.field if question.field and question.field in output else next(iter(output))
        side = _side(examiner, trial, replaying.subject(size, field), question)
        departure = (
            runtimes.departure(examiner, size, question.may_be_rounding) if question.against_eager else None
        )
        with examiner.session.backend.runner.aside():
            facts = _with_script(examiner, side, lambda: replaying.script(task, size, field, None), size)
        return replace(facts, departure=departure)
    return SideFacts(side=None, no_script=because("cannot_be_replayed"))


def _side(examiner: Examiner, trial: Trial, subject: Subject, question: SideQuestion) -> Side:
    """Examine the middle, last and first output values, since a side cannot tell which ones differ."""
    shape = subject.operation.output().shape
    spread = (tuple(n // 2 for n in shape), tuple(n - 1 for n in shape), (0,) * len(shape))
    elements = [] if trial.iterates else list(dict.fromkeys(spread))
    return examiner.side(subject, question.step, elements, first_only=False, size=question.size)


def _with_script(
    examiner: Examiner, side: Side, write: Callable[[], tuple[str, ...]], size: int
) -> SideFacts:
    try:
        loaded = examiner.load(write())
        digests = tuple(f"{hashing.digest(loaded.compute(seed, size), 'script'):x}" for seed in seeds())
    except Exception as error:
        return SideFacts(side=side, no_script=reason_for(error, "script_raised"))
    return SideFacts(side=side, script=replace(loaded.parts, digests=digests))
