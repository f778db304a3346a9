"""Running parts of a series again in other processes, and recording whether its bits held."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from bitsweep.core import ranges
from bitsweep.method import hashing
from bitsweep.protocol import reasons
from bitsweep.protocol.journal import Repeat
from bitsweep.protocol.measuring import Sample, SamplePlan, SampleRequest, Wanted
from bitsweep.protocol.outcomes import Ok
from bitsweep.protocol.reasons import Reason, because
from bitsweep.results import Series
from bitsweep.sweep.engine import Sweep

CAPTION = "repeating"


@dataclass
class Order:
    """What one series is asked for, in the terms of a `SamplePlan`."""

    sizes: set[int] = field(default_factory=set)
    fetch: bool = False
    sketch: set[int] = field(default_factory=set)
    experiments: list[Wanted] = field(default_factory=list)


def sample(
    sweep: Sweep, plans: Mapping[str, list[SamplePlan]]
) -> Iterator[tuple[str, tuple[Sample, ...] | Reason]]:
    """Yield each series' samples, or why it gave none. Those of a machine that cannot join are left out."""
    requests = {}
    for name, own in plans.items():
        if sweep.reaches(sweep.state.slot(name).hardware):
            requests[name] = SampleRequest(series=name, plans=tuple(own))
        elif not sweep.state.is_offline(name):
            yield name, because("unreachable")
    for name, outcome in sweep.ask(CAPTION, requests):
        yield name, outcome.reply if isinstance(outcome, Ok) else reasons.for_outcome(outcome)


def repeat(sweep: Sweep, orders: Mapping[str, Order]) -> dict[str, Sample]:
    """Run series again on their own trials, record whether their bits held, and return what came back."""
    state = sweep.state
    plans = {
        name: [
            SamplePlan(
                sizes=tuple(sorted(order.sizes)),
                trials=state.observations[name].footprint.trials,
                max_size=state.plan.sizes[-1][1],
                fetch=tuple(sorted(order.sizes)) if order.fetch else (),
                sketch=tuple(sorted(order.sketch)),
                experiments=tuple(dict.fromkeys(order.experiments)),
            )
        ]
        for name, order in orders.items()
    }
    samples = {}
    for name, reply in sample(sweep, plans):
        series = state.observations[name].series
        if isinstance(reply, Reason):
            sweep.record(Repeat(series=name, failure=reply))
        elif reply[0].inputs_digest != series.inputs_digest:
            sweep.record(Repeat(series=name, failure=because("other_inputs")))
        else:
            sweep.record(_compare(series, reply[0]))
            samples[name] = reply[0]
    return samples


def _compare(series: Series, again: Sample) -> Repeat:
    """Compare a repeat with the first pass, at sizes that ran then: so none of them should raise now."""
    digests = {size: digest for size, digest in again.digests.items() if size in series.digests}
    held = {size for size, digest in digests.items() if hashing.agree(digest, series.digests[size])}
    raised = [
        because("raised_at_size", size=size, error=error)
        for size, error in again.errors.items()
        if size in series.digests
    ]
    broke = ranges.of(digests.keys() - held)
    return Repeat(series=series.id, held=ranges.of(held), broke=broke, failure=next(iter(raised), None))
