"""Measuring one series: every size, then its thresholds, their verdicts and the evidence."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bitsweep.core import ranges
from bitsweep.core.errors import TaskError
from bitsweep.core.ranges import Ranges
from bitsweep.method import bits, search
from bitsweep.probe.measure import accuracy, dependence, rare, thresholds
from bitsweep.probe.measure.cells import Cells, Mutated, stored_digest
from bitsweep.probe.measure.verdicts import Judge
from bitsweep.probe.serve import describe
from bitsweep.probe.session import Probe, Session
from bitsweep.probe.target.trial import Output as Fields
from bitsweep.protocol.jobs import Job
from bitsweep.protocol.measuring import Footprint, Observation
from bitsweep.results import VERDICTS, Output, Series, SizeError, Threshold
from bitsweep.text import phrases
from bitsweep.workload import Unsupported

# Accuracy is measured on both sides of this many thresholds, from the first.
ACCURACY_AT = 8


def handle(job: Job, probe: Probe) -> Observation:
    blank = Series(
        id=job.series, task=job.task.name, hardware=job.hardware, settings=job.settings, status="ok"
    )
    with probe.session(job) as session:
        found = measure(session, replace(blank, search=job.search), job.sizes, job.seed)
        fingerprint = probe.backend.fingerprint()
    series = replace(
        found.series, effective=session.effective, unverified=session.unverified, fingerprint=fingerprint
    )
    return replace(found, series=series)


def measure(session: Session, blank: Series, allowed: Ranges, seed: int) -> Observation:
    """Restoring a model before every call is slow, so that starts only once a call is seen to change it."""
    for trial in session.trials:
        trial.careful = False
    try:
        return _measure(session, blank, allowed, seed)
    except Mutated:
        for trial in session.trials:
            trial.careful = True
        return _measure(session, blank, allowed, seed)


def _measure(session: Session, blank: Series, allowed: Ranges, seed: int) -> Observation:
    cells = Cells(session)
    changes = cells.walk(search.first_sizes(allowed, blank.search, seed))
    if not cells.hashed:
        error = next(iter(cells.errors.values()))
        raise Unsupported(describe(error)) if session.backend.lacks(error) else error
    cells = rare.sharpen(cells, changes, allowed[-1][1])
    if changes and blank.search == "adaptive" and not cells.unstable:
        search.narrow(allowed, sorted(cells.hashed), lambda a, b: bool(cells.differing(a, b)))
    changes = cells.walk(sorted(cells.hashed))
    cells.check_untouched()
    sizes = sorted(cells.hashed)
    first = session.trials[0]
    session.tick(sizes[-1], 0)
    largest = first.keep(sizes[-1])
    comparable = bits.shared(largest, sizes[-1])
    if comparable and len(sizes) > 1 and not first.arguments.follow_size:
        raise TaskError(
            "no argument follows the size: give one an in_dims other than None, or pass bitsweep.SIZE"
        )

    found = _thresholds(cells, changes)
    stable = [size for size in sizes if size < min(cells.unstable, default=size + 1)]
    position, others = (
        dependence.measure(session, sizes) if comparable and not cells.unstable else (None, None)
    )
    sides = {size for threshold in found[:ACCURACY_AT] for size in (threshold.previous, threshold.size)}
    errors, problem = ((), None) if cells.unstable else accuracy.assess(session, sorted({*sides, sizes[-1]}))
    session.backend.inspect(lambda: first.call(sizes[-1]))
    series = replace(
        blank,
        libraries=session.backend.libraries(),
        label=first.workload.label,
        trials=len(session.trials),
        measured=ranges.of(sizes),
        errors=tuple(
            SizeError(size=size, message=describe(error)) for size, error in sorted(cells.errors.items())
        ),
        inputs_digest=session.inputs_digest,
        digests={size: stored_digest(cells.hashed[size][: len(session.trials)]) for size in stable},
        pattern=thresholds.pattern(found),
        thresholds=tuple(found),
        bit_classes=thresholds.bit_classes(cells, stable, found) if comparable else (),
        nondeterministic_from=min(cells.unstable, default=None),
        position_dependent=position,
        depends_on_other_rows=others,
        output=Output(
            dtypes={name: field.dtype for name, field in largest.items()},
            values=sum(field.data.size for field in largest.values()),
            nonfinite=bits.count_nonfinite(largest),
        ),
        accuracy=errors,
        reference_error=problem,
    )
    cells.check_untouched()
    footprint = Footprint(
        input_bytes=session.inputs[0].size_in_bytes,
        sliced_bytes=first.arguments.sliced_bytes(),
        output_bytes=sum(field.data.nbytes for field in largest.values()),
        arguments_digest=session.arguments_digest,
        trials=tuple(session.numbers),
        iterates=first.iterates,
        vacuous=_vacuous(largest),
    )
    verdict, evidence = _verdict(session, series, comparable)
    return Observation(series=replace(series, verdict=verdict, evidence=evidence), footprint=footprint)


def _thresholds(cells: Cells, changes: list[tuple[int, int]]) -> list[Threshold]:
    """Those below the first size that does not repeat its own bits."""
    judge = Judge(cells)
    found = []
    for previous, size in changes:
        if size >= min(cells.unstable, default=size + 1):
            break
        found.append(thresholds.examine(cells, judge, previous, size))
    return [t for t in found if t and t.size < min(cells.unstable, default=t.size + 1)]


def _vacuous(output: Fields) -> bool:
    return all(not f.data.size or (bits.is_float(f.data) and np.isnan(f.data).all()) for f in output.values())


def _verdict(session: Session, series: Series, comparable: Fields) -> tuple[str, str | None]:
    if series.nondeterministic_from is not None:
        evidence = f"The same call gave other bits when it was repeated at {series.label} {series.nondeterministic_from}."
        return "nondeterministic", evidence + _likely_cause(session, series, "nondeterministic")
    if series.thresholds:
        worst = max(series.thresholds, key=lambda t: (VERDICTS.index(t.verdict), t.max_eps or 0))
        cause = _likely_cause(session, series, worst.verdict)
        if worst.evidence == phrases.NO_WIDER_TYPE:
            return worst.verdict, worst.evidence
        return worst.verdict, f"At {series.label} {worst.size}, {phrases.lower(worst.evidence or '')}{cause}"
    if not comparable:
        return "not_compared", None
    if ranges.count(series.measured) == 1:
        return "undetermined", "Only one size ran, so there was nothing to compare it with."
    if _vacuous(comparable):
        return "undetermined", "The output is empty or all NaN, so its agreeing shows nothing."
    return "no_change", None


def _likely_cause(session: Session, series: Series, verdict: str) -> str:
    causes = [
        cause for module in session.trials[0].modules for kind, cause in module.suspects() if kind == verdict
    ]
    if verdict == "not_rounding" and "pad" in series.label.lower():
        causes.append("the padding reaches the result; check for a missing attention mask")
    if verdict == "not_rounding" and series.depends_on_other_rows:
        causes.append("an operation mixes the rows of a batch")
    return f" Likely cause: {causes[0]}." if causes else ""
