"""Measuring a command's series. It runs twice, since nothing can be blamed on a setting unless a run repeats.

If the first run wrote arrays, the second is not watched, and its arrays show that watching changed nothing.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bitsweep.core import ranges, records, values
from bitsweep.core.errors import TaskError
from bitsweep.method import bits, fields, hashing, origins, verdicts
from bitsweep.method.fields import Field
from bitsweep.probe.command import leavings
from bitsweep.probe.command.instructions import Report
from bitsweep.probe.command.leavings import Run
from bitsweep.probe.command.process import CommandFailed
from bitsweep.probe.command.runs import Launcher
from bitsweep.protocol.commands import Look, RunFacts
from bitsweep.protocol.evidence import Evidence
from bitsweep.protocol.explaining import Place
from bitsweep.protocol.measuring import Footprint, Observation
from bitsweep.protocol.reasons import because
from bitsweep.protocol.settings import KEYWORDS, VARIABLE, Settings
from bitsweep.protocol.variation import VariationFacts
from bitsweep.results import Command, Difference, Output, Series

_MOST_FIELDS = 64
# A seed is to blame if seeded runs agree for this many steps beyond the one at which the runs parted.
_SEEDED_STEPS = 4


def observe(launcher: Launcher) -> Observation:
    run = _first_run(launcher)
    if not (run.digests or run.entries):
        raise TaskError(
            "the command took no step in torch and wrote nothing under {out}, so there is nothing to compare: "
            "have it write its results there, as in --out {out}/result.npy"
        )
    unwatched = None
    if run.digests and not run.stopped and any(entry.is_array for entry in run.entries.values()):
        unwatched = launcher.run(run.steps_by, watch=False)
        if not _unsteady(run, unwatched):
            return _observation(launcher, run, undisturbed=True)
    again = launcher.run(run.steps_by)
    unsteady = _unsteady(run, again)
    is_solid = bool(run.digests) or any(e.is_array for name, e in run.entries.items() if name not in unsteady)
    varying = [name for name in unsteady if not is_solid or (run.entries | again.entries)[name].is_array]
    if (step := run.first_unlike(again.digests)) or varying:
        facts = _variation(launcher, run, again, step, varying)
        return _nondeterministic(_observation(launcher, run), facts)
    if unwatched and (disturbed := [name for name in _unsteady(run, unwatched) if name not in unsteady]):
        raise TaskError(
            f"two watched runs agree, and one that was not watched wrote another {disturbed[0]}. Either watching "
            "changes this command's bits, or they vary now and then, so nothing is reported of it"
        )
    return _observation(launcher, run, unwatched is not None, unsteady)


def _first_run(launcher: Launcher) -> Run:
    run = launcher.run()
    # A script may make an optimizer and never use it, as one that only evaluates does.
    is_idle = not run.digests and any(report.steps_by == "optimizer" for report in run.reports)
    return launcher.run("module") if is_idle else run


def _unsteady(first: Run, second: Run) -> list[str]:
    a, b = ({name: entry.digest for name, entry in run.entries.items()} for run in (first, second))
    return [name for name in a | b if a.get(name) != b.get(name)]


def _observation(
    launcher: Launcher, run: Run, undisturbed: bool = False, unsteady: list[str] | None = None
) -> Observation:
    job = launcher.job
    entries = {name: entry for name, entry in run.entries.items() if name not in (unsteady or ())}
    file_digests = {name: entry.digest for name, entry in entries.items()}
    digests = dict(enumerate(run.digests or [hashing.join([])], 1))
    if entries:
        digests[len(digests)] += f"+{records.identify(file_digests)}"
    reports = run.stepping or [report for report in reversed(run.reports) if report.effective]
    report = reports[0] if reports else Report(unverified=_unread(job.settings))
    overridden = tuple(dict.fromkeys(name for each in reports for name in each.overridden))
    of_files = {name: entry.sample for name, entry in entries.items() if entry.sample}
    first, last = (
        fields.unpack(run.samples[end(run.samples)])[0] if run.samples else of_files for end in (min, max)
    )
    series = Series(
        id=job.series,
        task=job.task.name,
        hardware=job.hardware,
        gpu=report.gpu,
        libraries=report.libraries,
        settings=dict(job.settings),
        effective=report.effective,
        unverified=tuple(dict.fromkeys(report.unverified + overridden)),
        status="ok",
        verdict="not_compared",
        label="step",
        command=Command(
            arguments=job.task.command,
            step=run.steps_by,
            ranks=run.ranks,
            stopped=run.stopped,
            undisturbed=undisturbed,
            overridden=overridden,
            passed_over=tuple(run.without_arrays[:_MOST_FIELDS]),
            unsteady=tuple(unsteady or ())[:_MOST_FIELDS],
        ),
        trials=1,
        measured=ranges.span(1, len(digests)),
        digests=digests,
        output=_output(last),
    )
    figures = {} if run.sketches is None else {"sums": run.sketches[:, :-1], "numbers": run.sketches[:, -1]}
    sketches = (
        fields.pack([{name: Field(own, "float64") for name, own in figures.items()}]) if figures else None
    )
    return Observation(
        series=series,
        footprint=Footprint(trials=(0,), iterates=True, vacuous=bool(first) and verdicts.is_empty(first)),
        hashes_slowly=any(each.hashes_slowly for each in run.stepping),
        run=RunFacts(
            samples=run.samples,
            sketches=sketches,
            files=leavings.packed(entries),
            file_digests=file_digests,
            uses_torch=any(each.watchable for each in run.reports),
        ),
    )


def _unread(settings: Settings) -> tuple[str, ...]:
    """List the settings that may not have reached a program in which nothing could be read back."""
    asks_nothing = {"framework": settings.framework, "device": "cpu", "dtype": values.KEEP}
    return tuple(
        name
        for name, value in settings.items()
        if not name.startswith((*KEYWORDS, VARIABLE)) and asks_nothing.get(name) != value
    )


def _output(sample: dict[str, Field]) -> Output:
    return Output(
        dtypes={name: own.dtype for name, own in list(sample.items())[:_MOST_FIELDS]},
        values=sum(int(np.size(own.data)) for own in sample.values()),
        nonfinite=bits.count_nonfinite(sample),
        passed_over=(),
    )


# A command that does not repeat


def _nondeterministic(observation: Observation, facts: VariationFacts) -> Observation:
    series = observation.series
    series = replace(
        series,
        verdict="nondeterministic",
        nondeterministic_from=facts.first,
        digests={step: digest for step, digest in series.digests.items() if step < facts.first},
    )
    evidence = Evidence("process_does_not_repeat", size=facts.first)
    return replace(observation, series=series, evidence=evidence, variation=facts, run=RunFacts())


def _variation(
    launcher: Launcher, run: Run, again: Run, step: int | None, files: list[str]
) -> VariationFacts:
    """Study two runs that part at a step or, with none, in some files."""
    steps = max(len(run.digests), 1)
    sampled = max(run.samples.keys() & again.samples.keys(), default=None) if step else None
    if sampled:
        change = bits.change(*(fields.unpack(each.samples[sampled])[0] for each in (run, again)))
    else:
        change = bits.change(
            *({n: s for n in files if n in e and (s := e[n].sample)} for e in (run.entries, again.entries))
        )
    facts = VariationFacts(
        first=min(step or steps, steps),
        size=sampled or steps,
        between_processes=True,
        difference=replace(change.difference, argmax_flips=None, flip=None) if change else Difference(),
        files=() if step else tuple(files[:_MOST_FIELDS]),
    )
    if not any(report.watchable for report in run.reports):
        return replace(facts, place=Place(reason=because("not_torch")))
    try:
        last = step and min(step + _SEEDED_STEPS, launcher.job.sizes[-1][1])
        a, b = (launcher.run(run.steps_by, last, seeded=True) for _ in range(2))
        agree = a.digests == b.digests and (bool(step) or set(files).isdisjoint(_unsteady(a, b)))
        facts = replace(facts, seed_missing=agree)
        look = Look(step=step or len(run.digests) + 1, trace=True)
        a, b = (launcher.run(run.steps_by, look.step, look) for _ in range(2))
    except CommandFailed as error:
        return replace(facts, place=Place(reason=because("tracing_raised", error=str(error))))
    if a.digests[: look.step - 1] != b.digests[: look.step - 1] or (step and a.digests == b.digests):
        return replace(facts, place=Place(reason=because("did_not_recur")))
    found = origins.find(a.insides, b.insides)
    return replace(facts, origin=found.first, place=Place(reason=found.reason))
