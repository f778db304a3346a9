"""The first pass: measuring every series that is due, on each hardware class that can run it."""

from __future__ import annotations

from dataclasses import replace

from bitsweep.core.errors import UserError, suggest, unhandled
from bitsweep.protocol.journal import HardwareClass
from bitsweep.protocol.measuring import MeasureRequest, Observation
from bitsweep.protocol.outcomes import Failed, Lost, Ok, Outcome, Unsupported
from bitsweep.results import Series
from bitsweep.sweep.engine import Sweep
from bitsweep.text import phrases

CAPTION = "measuring"
_MOST_SETBACKS = 12


def measure(sweep: Sweep) -> None:
    """Measure what is missing. With nothing missing, leave the executor alone, since asking it starts Ray."""
    state = sweep.state
    began_on = [name for name, hardware in state.classes.items() if not hardware.offline]
    if began_on and not state.missing():
        return
    if began_on and not any(map(sweep.reaches, began_on)):
        raise UserError(
            f"this sweep began on {phrases.listed(began_on)}, and no node here is of such a hardware class: set "
            "RAY_ADDRESS to its cluster, or put back the libraries and variables that `bitsweep show --json` lists"
        )
    for hardware in _chosen_classes(sweep):
        if state.classes.get(hardware.id) != hardware:
            sweep.record(hardware)
    requests = {slot.id: MeasureRequest(series=slot.id) for slot in state.missing()}
    while requests:
        requests = _ask(sweep, requests)
    if any(observation.hashes_slowly for observation in state.observations.values()):
        sweep.tell("A probe's Python lacks xxhash, so it hashes about 100 times slower: pip install xxhash")


def _ask(sweep: Sweep, requests: dict[str, MeasureRequest]) -> dict[str, MeasureRequest]:
    """Record what comes back. Return the requests to make again, in new probes, of series that met a setback."""
    again = {}
    for name, outcome in sweep.ask(CAPTION, requests):
        earlier = requests[name].setbacks
        setback = outcome.setback if isinstance(outcome, Failed) else None
        if setback and setback not in earlier and len(earlier) < _MOST_SETBACKS:
            again[name] = replace(requests[name], setbacks=(*earlier, setback))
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
        sweep.record(_observation(blank, outcome))
    return again


def _chosen_classes(sweep: Sweep) -> list[HardwareClass]:
    """Choose the classes that `hardware=` names, by any part of their id, CPU or GPU."""

    def matches(name: str, candidate: HardwareClass) -> bool:
        return (
            name.lower()
            in f"{candidate.id}\n{candidate.hardware.cpu}\n{candidate.hardware.gpu or ''}".lower()
        )

    names = sweep.state.plan.hardware
    known = [*sweep.classes, *sweep.state.classes.values()]
    for name in names:
        if not any(matches(name, candidate) for candidate in known):
            raise UserError(f'hardware: no class matches "{name}"; {suggest(name, (c.id for c in known))}')
    return [
        candidate
        for candidate in sweep.classes
        if not names or any(matches(name, candidate) for name in names)
    ]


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
