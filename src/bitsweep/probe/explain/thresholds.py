"""The facts behind a threshold. One probe runs both sizes, so it can compare them itself.

A tracer looks for the operator that gives other bits from equal inputs. That operator, or the whole call if there
is none, is then examined on each side for its kernel and its order of adding. Last comes a script, which is kept
only if running it here shows a difference of the same kind.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bitsweep.method import alignment, bits, fields, verdicts
from bitsweep.method.fields import Fields
from bitsweep.probe.backend.operation import Element
from bitsweep.probe.backend.tracing import Located, Subject
from bitsweep.probe.explain import runtimes
from bitsweep.probe.explain.examiner import Examiner, seeds
from bitsweep.probe.failures import reason_for
from bitsweep.probe.measure import rare
from bitsweep.probe.process import Probe
from bitsweep.probe.target.trial import Trial
from bitsweep.protocol.explaining import (
    Place,
    ScriptParts,
    ThresholdFacts,
    ThresholdQuestion,
    ThresholdRequest,
)
from bitsweep.protocol.jobs import Job
from bitsweep.protocol.plan import TaskRef
from bitsweep.protocol.reasons import Reason, because


def examine(request: ThresholdRequest, job: Job, probe: Probe) -> dict[int, ThresholdFacts]:
    with probe.session(job) as session:
        examiner = Examiner(rare.with_sensitive(session, request.sensitive, job.sizes[-1][1]))
        found, put_off = {}, {}
        for question in request.thresholds:
            put_off[question.size] = _examine(examiner, job.task, question)
            # The last steps drop all compiled code, so they wait until every threshold has been examined with it.
            if not session.backend.runner.is_compiled:
                found[question.size] = put_off.pop(question.size)()
        return found | {size: finish() for size, finish in put_off.items()}


def _examine(examiner: Examiner, task: TaskRef, question: ThresholdQuestion) -> Callable[[], ThresholdFacts]:
    """Examine a threshold, and return the function that takes the last steps."""
    examiner.start(question.size)
    sizes = (question.previous, question.size)
    changes = {}
    for index, trial in enumerate(examiner.session.trials):
        if change := bits.change(*_shared(trial, sizes)):
            changes[index] = change
            # Any trial shows where rounding starts, but a difference of logic may be in only one.
            if question.may_be_rounding:
                break
    if not changes:
        return lambda: ThresholdFacts(place=Place(reason=because("not_reproduced")))
    worst = verdicts.worst_first(changes, question.previous)[0]
    trial = examiner.session.trials[worst]
    before, after = _shared(trial, sizes)
    field = next(
        (name for name in changes[worst].difference.fields if name in before and name in after), None
    )
    place, culprit = _locate(examiner, trial, question)
    replaying = trial.replaying if field else None
    field = field or ""
    subjects: list[tuple[Subject, list[Element]]] = []
    if culprit:
        subjects = list(zip(culprit.subjects, culprit.elements, strict=True))
    elif replaying and question.may_be_rounding:
        a, b = before[field].data, after[field].data
        elements = alignment.differing_elements(a, b) if a.shape == b.shape else []
        subjects = [(replaying.subject(size, field), elements) for size in sizes]
    sides = tuple(
        examiner.side(
            subject,
            place.step if culprit else None,
            elements if question.may_be_rounding else [],
            first_only=True,
            size=size,
        )
        for (subject, elements), size in zip(subjects, sizes, strict=False)
    )
    script: ScriptParts | Reason = because("cannot_be_replayed")
    if culprit:
        # A gross difference in a lone operator would come from inputs that do not correspond.
        script = _script(
            examiner, lambda: (culprit.write_script(),), sizes, refuse_gross=question.may_be_rounding
        )
    code = runtimes.code_at(examiner, trial, sizes)
    batches = trial.batches(sizes[0]), trial.batches(sizes[1])

    def finish() -> ThresholdFacts:
        tested = code and runtimes.with_larger_alone(examiner, trial, code, sizes, (before, after))
        facts = ThresholdFacts(
            place=place, sides=sides, code=tested, batches=batches if all(batches) else None
        )
        last = script
        if replaying and isinstance(script, Reason):
            with examiner.session.backend.runner.aside():
                last = _script(examiner, lambda: replaying.script(task, sizes[1], field, sizes[0]), sizes)
        return replace(facts, no_script=last) if isinstance(last, Reason) else replace(facts, script=last)

    return finish


def _shared(trial: Trial, sizes: tuple[int, int]) -> tuple[Fields, Fields]:
    return fields.shared(trial.keep(sizes[0]), sizes[0]), fields.shared(trial.keep(sizes[1]), sizes[0])


def _locate(examiner: Examiner, trial: Trial, question: ThresholdQuestion) -> Located:
    if trial.tracing is None:
        # Of a whole call that can be examined, the kernel and the order are the finding.
        return Located(Place(reason=None if trial.replaying else because("cannot_be_traced")))
    try:
        located = trial.tracing.locate(
            (question.previous, question.size), question.may_be_rounding, examiner.tick
        )
    except Exception as error:
        return Located(Place(reason=runtimes.why_untraced(examiner, error)))
    return (
        Located(Place(reason=examiner.other_process))
        if not located.culprit and examiner.other_process
        else located
    )


def _script(
    examiner: Examiner,
    write: Callable[[], tuple[str, ...]],
    sizes: tuple[int, int],
    refuse_gross: bool = False,
) -> ScriptParts | Reason:
    """Write a script, and find a seed from which it shows a difference."""
    try:
        loaded = examiner.load(write())
        for seed in seeds():
            a, b = (loaded.compute(seed, size) for size in sizes)
            if a.shape == b.shape and not alignment.equal(a, b):
                if refuse_gross and np.abs(a - b).max() > bits.GROSS * np.abs(a).max():
                    return because("script_shows_more")
                return replace(loaded.parts, seed=seed)
    except Exception as error:
        return reason_for(error, "script_raised")
    return because("script_shows_nothing")
