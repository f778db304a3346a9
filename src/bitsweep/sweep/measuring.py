"""The first pass: measuring every series that is due, on each hardware class that can run it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from bitsweep.core.errors import unhandled
from bitsweep.protocol.measuring import MeasureRequest, Observation
from bitsweep.protocol.outcomes import Failed, Lost, Ok, Outcome, Unsupported
from bitsweep.results import Series
from bitsweep.sweep.engine import Sweep
from bitsweep.sweep.roster import Roster

CAPTION = "measuring"
_MOST_SETBACKS = 12


def measure(sweep: Sweep, retry: bool = False) -> None:
    """Measure what is missing. With nothing missing, leave the executor alone, since asking it starts Ray.

    With `retry`, look again for a GPU node, which may have joined since its series were found to be unsupported.
    """
    state = sweep.state
    roster = Roster(sweep)
    wants_gpu = state.awaits_gpu or (retry and any(slot.hardware is None for slot in state.slots()))
    if roster.began_on and not state.missing() and not wants_gpu:
        return
    roster.open()
    # The last request that was made for each series.
    asked: dict[str, MeasureRequest] = {}

    def due() -> dict[str, MeasureRequest]:
        slots = [slot for slot in state.missing() if not state.is_offline(slot.id)]
        new = {slot.id: MeasureRequest(series=slot.id) for slot in slots if slot.id not in asked}
        asked.update(new)
        return new

    requests = due()
    while requests or roster.wait_for_more():
        requests = _ask(sweep, requests or due(), asked, more=lambda: due() if roster.update() else {})
    if any(observation.hashes_slowly for observation in state.observations.values()):
        sweep.tell("A probe's Python lacks xxhash, so it hashes about 100 times slower: pip install xxhash")


def _ask(
    sweep: Sweep,
    requests: dict[str, MeasureRequest],
    asked: dict[str, MeasureRequest],
    more: Callable[[], dict[str, MeasureRequest]],
) -> dict[str, MeasureRequest]:
    """Record what comes back. Return the requests to make again, in new probes, of series that met a setback."""
    again = {}
    for name, outcome in sweep.ask(CAPTION, requests, more=more):
        earlier = asked[name].setbacks
        setback = outcome.setback if isinstance(outcome, Failed) else None
        if setback and setback not in earlier and len(earlier) < _MOST_SETBACKS:
            again[name] = asked[name] = replace(asked[name], setbacks=(*earlier, setback))
            continue
        slot = sweep.state.slot(name)
        blank = Series(
            id=name,
            task=slot.point.task,
            hardware=slot.hardware,
            settings=dict(slot.point.settings),
            search=sweep.state.plan.search,
            status="failed",
        )
        observation, before = _observation(blank, outcome), sweep.state.observations.get(name)
        # A series that failed at some sizes keeps what it has of the others, and stays due.
        if not (before and len(before.series.digests) > len(observation.series.digests)):
            sweep.record(observation)
    return again


def _observation(blank: Series, outcome: Outcome[Observation]) -> Observation:
    match outcome:
        case Ok(observation):
            return observation
        case Unsupported(reason):
            return Observation(series=replace(blank, status="unsupported", reason=reason))
        case Failed(reason, traceback):
            return Observation(series=replace(blank, reason=reason, traceback=traceback))
        case Lost(reason):
            return Observation(series=replace(blank, reason=reason), lost=True)
        case _:
            raise unhandled(outcome)
