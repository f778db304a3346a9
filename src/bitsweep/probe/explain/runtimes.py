"""The facts about compiled and exported code behind a threshold or a crossing."""

from __future__ import annotations

from dataclasses import replace

from bitsweep.method import bits, fields, hashing
from bitsweep.probe.explain.examiner import Examiner
from bitsweep.probe.failures import reason_for
from bitsweep.probe.measure.digests import hash_output
from bitsweep.probe.target.trial import Trial
from bitsweep.protocol.reasons import Reason, because
from bitsweep.protocol.runtimes import CodeAtThreshold, Departure


def why_untraced(examiner: Examiner, error: Exception) -> Reason:
    reason = reason_for(error, "tracing_raised")
    is_compiled = reason.kind == "tracing_disturbs" and examiner.session.backend.runner.is_compiled
    return because("compiled_code") if is_compiled else reason


def code_at(examiner: Examiner, trial: Trial, sizes: tuple[int, int]) -> CodeAtThreshold | None:
    runner, call = examiner.session.backend.runner, trial.single_call
    if call is None or not runner.is_compiled:
        return None
    first, second = (runner.code_of(call.prepared(size)) for size in sizes)
    return CodeAtThreshold(sides=(first, second)) if first and second else None


def with_larger_alone(
    examiner: Examiner,
    trial: Trial,
    code: CodeAtThreshold,
    sizes: tuple[int, int],
    sides: tuple[fields.Fields, ...],
) -> CodeAtThreshold:
    """Test whether it is the other code that changes the bits. `sides` are the entries that the sizes share."""
    if code.sides[0] == code.sides[1]:
        return code
    examiner.start(sizes[1])
    with examiner.session.backend.runner.aside():
        alone = fields.shared(trial.keep(sizes[1]), sizes[0])
    smaller, larger = (bits.change(side, alone) is None for side in sides)
    return replace(code, alone_gives="smaller" if smaller else "larger" if larger else "neither")


def departure(examiner: Examiner, size: int, may_be_rounding: bool) -> Departure:
    """Find where this series parts from eager code, in the trial that departs most."""
    runner, digests, departing = examiner.session.backend.runner, [], []
    for trial in examiner.session.trials:
        own = trial.keep(size)
        with runner.eagerly():
            eager = fields.copied(trial.rerun(size))
        digests.append(hashing.join(list(hash_output(eager).whole)))
        if runner.is_compiled and trial.single_call and (change := bits.change(eager, own)):
            departing.append(((change.is_gross, change.relative), trial.single_call, eager))
    found = Departure(runtime=str(runner.runtime), reason=because("same_as_eager"))
    if departing:
        _, call, eager = max(departing, key=lambda entry: entry[0])
        try:
            found = runner.departure(call, size, eager, may_be_rounding, lambda: examiner.start(size))
        except Exception as error:
            found = replace(found, reason=reason_for(error, "raised"))
    return replace(found, eager_outputs=tuple(digests))
