"""Asking both sides of each crossing for the experiments that its verdict needs, round by round."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from bitsweep.method.inquiry import Gathered, Inquiry
from bitsweep.protocol.measuring import Answer, SamplePlan, Wanted
from bitsweep.protocol.reasons import Reason
from bitsweep.store.state import SeriesPair
from bitsweep.sweep import repeating
from bitsweep.sweep.engine import Sweep


def run_experiments(
    sweep: Sweep, inquiries: Mapping[SeriesPair, Inquiry], gathered: Mapping[str, Gathered]
) -> dict[str, Reason]:
    """Bring each inquiry to its end. Returns the series that gave no answer, with why."""
    failures: dict[str, Reason] = {}
    while orders := _next_round(sweep, inquiries, gathered, failures):
        plans = {name: [_plan(sweep, name, wanted)] for name, wanted in orders.items()}
        for name, reply in repeating.sample(sweep, plans):
            if isinstance(reply, Reason):
                failures[name] = reply
            else:
                gathered[name].answers |= {wanted: Answer(wanted) for wanted in orders[name]}
                gathered[name].answers |= {answer.wanted: answer for answer in reply[0].answers}
    return failures


def _next_round(
    sweep: Sweep,
    inquiries: Mapping[SeriesPair, Inquiry],
    gathered: Mapping[str, Gathered],
    failures: Mapping[str, Reason],
) -> dict[str, list[Wanted]]:
    orders: dict[str, list[Wanted]] = defaultdict(list)
    for names, inquiry in inquiries.items():
        wanted = inquiry.advance() if failures.keys().isdisjoint(names) else []
        for name in names:
            if not sweep.reaches(sweep.state.slot(name).hardware):
                # A machine that cannot join has sent all that it will.
                wanted = [each for each in wanted if each in gathered[name].answers]
        lacking = {name: [each for each in wanted if each not in gathered[name].answers] for name in names}
        if not any(lacking.values()):
            inquiry.give_up()
        for name, own in lacking.items():
            if own:
                orders[name] += own
    return orders


def _plan(sweep: Sweep, name: str, wanted: list[Wanted]) -> SamplePlan:
    # The first trial is always built, since what a task loads once is drawn from that trial's seed.
    trials = sorted({sweep.state.observations[name].footprint.trials[0], *(each.trial for each in wanted)})
    return SamplePlan(
        sizes=(),
        trials=tuple(trials),
        max_size=sweep.state.plan.sizes[-1][1],
        experiments=tuple(dict.fromkeys(wanted)),
    )
