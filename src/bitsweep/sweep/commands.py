"""The second pass of a sweep whose task is a command: the step, the cause and the verdict of each crossing.

method/two_runs.py says which looks a crossing needs, one after another. Here those of several crossings are taken
together, round by round, and a series that is in many crossings takes each look once.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from bitsweep.core import ranges
from bitsweep.method import two_runs
from bitsweep.method.two_runs import Study
from bitsweep.protocol import reasons
from bitsweep.protocol.commands import Look, Looked, LookedAhead, LookRequest, Parted, without_files
from bitsweep.protocol.journal import CrossingCause, CrossingMeasured, Repeat
from bitsweep.protocol.outcomes import Failed, Ok
from bitsweep.protocol.reasons import Reason, because
from bitsweep.results import Crossing
from bitsweep.store import folders
from bitsweep.sweep.engine import Sweep
from bitsweep.text import scripts

CAPTION = "looking inside"
# A look may hold an operator's inputs, so only this many crossings are open at once.
WAVE = 16

# By the series and the look. None where it cannot be had, and a reason where it can be asked for again.
_Taken = dict[tuple[str, Look], Looked | Reason | None]


def examine(sweep: Sweep) -> None:
    due = sweep.state.unsettled_crossings()
    for start in range(0, len(due), WAVE):
        _examine_wave(sweep, due[start : start + WAVE])


def _examine_wave(sweep: Sweep, wave: list[Crossing]) -> None:
    state = sweep.state
    taken: _Taken = dict(state.looked_ahead.items())
    studies = [Study(crossing, *(state.observations[name] for name in crossing.series)) for crossing in wave]
    open_studies: list[tuple[Study, two_runs.Looks, two_runs.Seen]] = [(s, s.steps(), None) for s in studies]
    while open_studies:
        asking = []
        for study, steps, seen in open_studies:
            try:
                asking.append((study, steps, list(zip(study.crossing.series, steps.send(seen), strict=True))))
            except StopIteration:
                _conclude(sweep, study)
        _take(sweep, (key for _, _, keys in asking for key in keys if _can_both(sweep, keys, taken)), taken)
        open_studies = []
        for study, steps, keys in asking:
            a, b = (taken.get(key) for key in keys)
            if any(isinstance(side, Looked) and side.broke_at for side in (a, b)):
                continue  # That side is nondeterministic now, and the crossing no longer differs.
            if failure := next((side for side in (a, b) if isinstance(side, Reason)), None):
                sweep.record(CrossingMeasured(crossing=study.crossing, failure=failure))
            else:
                both = (a, b) if isinstance(a, Looked) and isinstance(b, Looked) else None
                open_studies.append((study, steps, both))


def _can_both(sweep: Sweep, keys: list[tuple[str, Look]], taken: _Taken) -> bool:
    """A machine that cannot join has sent all that it will."""
    return all(key in taken or not sweep.state.is_offline(key[0]) for key in keys)


def _take(sweep: Sweep, wanted: Iterable[tuple[str, Look]], taken: _Taken) -> None:
    requests = {}
    for key in set(wanted) - taken.keys():
        if sweep.reaches(sweep.state.slot(key[0]).hardware):
            requests[key] = _request(sweep, *key)
        else:
            taken[key] = because("unreachable")
    for (name, look), outcome in sweep.ask(CAPTION, dict(sorted(requests.items(), key=repr))):
        if not isinstance(outcome, Ok):
            # No command has promised to stand weights that were moved.
            taken[name, look] = (
                None if look.nudge and isinstance(outcome, Failed) else reasons.for_outcome(outcome)
            )
            continue
        taken[name, look] = outcome.reply
        if broke_at := outcome.reply.broke_at:
            sweep.record(Repeat(series=name, broke=ranges.of([broke_at])))


def _request(sweep: Sweep, name: str, look: Look) -> LookRequest:
    observation = sweep.state.observations[name]
    series, command, run = observation.series, observation.series.command, observation.run
    assert command and run
    steps = [] if command.step == "run" else sorted(series.digests)[: look.step]
    return LookRequest(
        series=name,
        look=look,
        steps_by=command.step,
        digests=tuple(without_files(series.digests[step]) for step in steps),
        files=run.file_digests if look.step > len(steps) else {},
    )


def _conclude(sweep: Sweep, study: Study) -> None:
    # The cause comes first, since a crossing that has been measured is no longer due.
    sweep.record(CrossingCause(series=study.crossing.series, cause=_with_script(sweep, study)))
    sweep.record(CrossingMeasured(crossing=study.crossing, evidence=study.evidence))


def _with_script(sweep: Sweep, study: Study) -> Parted:
    parted, crossing = study.parted, study.crossing
    if not study.replays:
        return parted
    (first, second), (a, b) = study.replays, map(two_runs.replayed, study.replays)
    if not (first.script and second.script and a and b and a.call and parted.first):
        return replace(parted, no_script=first.no_script or second.no_script)
    if a.call_digest != b.call_digest:
        return replace(parted, no_script=because("other_strides"))
    series = sweep.state.observations[crossing.series[0]].series
    text = scripts.for_operator(series, crossing, (first.script, second.script), parted, a.call)
    ids = " ".join(name[:6] for name in crossing.series)
    return replace(
        parted, script=folders.write_script(sweep.folder, f"{series.task} {ids} across {crossing.axis}", text)
    )


def look_ahead(sweep: Sweep) -> None:
    """Look at the first step of each series, on a machine that cannot be asked later. Most runs part there."""
    state = sweep.state
    names = [
        name
        for name, each in state.finished().items()
        if each.series.digests and each.run and each.run.uses_torch
    ]
    traces = [(name, Look(step=1, trace=True)) for name in names]
    taken: _Taken = dict(state.looked_ahead.items())
    _take(sweep, traces, taken)
    nudges = [
        (name, Look(step=1, nudge=two_runs.nudge_for(looked)))
        for name, look in traces
        if isinstance(looked := taken[name, look], Looked) and looked.processes and looked.processes[0].values
    ]
    _take(sweep, nudges, taken)
    for (name, look), looked in taken.items():
        if isinstance(looked, Looked) and (name, look) not in state.looked_ahead:
            sweep.record(LookedAhead(series=name, look=look, looked=looked))
