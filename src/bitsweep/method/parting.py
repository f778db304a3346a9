"""Where the traces of a crossing's two sides part.

Each side lists its operators in order, with digests of their inputs and outputs. The first operator that both
run and whose outputs differ is where they part. It is to blame only if its inputs agree; if they do not, the
difference came from something that only one side runs, or from outside the framework.
"""

from __future__ import annotations

from collections.abc import Collection

from bitsweep.protocol.explaining import Place, Step, Trace
from bitsweep.protocol.reasons import because

MOST_LISTED = 4


def locate(first: Trace, second: Trace) -> Place:
    if reason := first.reason or second.reason:
        return Place(reason=reason)
    ours, theirs = ({digests.step: digests for digests in trace.steps} for trace in (first, second))
    step = next((s for s in ours if s in theirs and ours[s].outputs != theirs[s].outputs), None)
    if step and ours[step].inputs == theirs[step].inputs:
        return Place(step=step, inputs_agree=True)
    # Arrays of other shapes always have other digests, though the values that they share may be equal.
    if step and ours[step].shapes != theirs[step].shapes:
        return Place(reason=because("other_shapes"))
    only = unmatched(list(ours), theirs, step), unmatched(list(theirs), ours, step)
    return Place(step=step, only=only, reason=None if step or any(only) else because("no_operator_differs"))


def unmatched(own: list[Step], other: Collection[Step], before: Step | None) -> tuple[Step, ...]:
    """List the last steps of one side, before a given one, that the other side does not run."""
    earlier = own[: own.index(before)] if before else own
    return tuple(step for step in earlier if step not in other)[-MOST_LISTED:]
