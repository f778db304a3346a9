"""Measuring one series: every size, then its thresholds, their verdicts and the evidence.

Restoring a model before every call is slow, and few calls change theirs. So a series is first measured without
that, while watching for a change. If one shows, it starts again with restoring on.
"""

from __future__ import annotations

import logging
from dataclasses import replace

from bitsweep.core import ranges
from bitsweep.core.errors import TaskError
from bitsweep.core.ranges import Ranges
from bitsweep.method import bits, search, verdicts
from bitsweep.probe.failures import describe
from bitsweep.probe.measure import accuracy, dependence, rare, thresholds
from bitsweep.probe.measure.cells import Cells, Mutated, stored_digest
from bitsweep.probe.measure.controls import Judge
from bitsweep.probe.process import Probe
from bitsweep.probe.session import Session
from bitsweep.protocol.jobs import Job
from bitsweep.protocol.measuring import Footprint, Observation
from bitsweep.results import Output, Series, SizeError
from bitsweep.workload import Unsupported

logger = logging.getLogger(__name__)

# Accuracy is measured on both sides of this many thresholds, from the first.
ACCURACY_AT = 8


def observe(job: Job, probe: Probe) -> Observation:
    blank = Series(
        id=job.series,
        task=job.task.name,
        hardware=job.hardware,
        settings=job.settings,
        status="ok",
        search=job.search,
    )
    with probe.session(job) as session:
        observation = measure(session, blank, job.sizes, job.seed)
        fingerprint = probe.backend.fingerprint()
    series = replace(
        observation.series,
        effective=session.effective,
        unverified=session.unverified,
        fingerprint=fingerprint,
    )
    return replace(observation, series=series)


def measure(session: Session, blank: Series, allowed: Ranges, seed: int) -> Observation:
    """Fill in `blank`, which names the series and its search."""
    session.restore_before_calls(False)
    try:
        return _observe(session, _walk(session, blank, allowed, seed), blank)
    except Mutated:
        logger.debug("a call changes its inputs or its model, so the series starts again with restoring on")
        session.restore_before_calls(True)
        return _observe(session, _walk(session, blank, allowed, seed), blank)


def _walk(session: Session, blank: Series, allowed: Ranges, seed: int) -> Cells:
    """Measure every size that the search asks for."""
    cells = Cells(session)
    changes = cells.walk(search.first_sizes(allowed, blank.search, seed))
    if not cells.hashed:
        error = next(iter(cells.errors.values()))
        raise Unsupported(describe(error)) if session.backend.lacks(error) else error
    cells = rare.sharpen(cells, changes, allowed[-1][1])
    if changes and blank.search == "adaptive" and not cells.unstable:
        search.narrow(allowed, sorted(cells.hashed), lambda a, b: bool(cells.differing(a, b)))
    return cells


def _observe(session: Session, cells: Cells, blank: Series) -> Observation:
    """`cells` may hold sensitive trials after the session's own."""
    changes = cells.walk(sorted(cells.hashed))
    cells.check_untouched()
    sizes, first = sorted(cells.hashed), session.trials[0]
    session.tick(sizes[-1], 0)
    largest = first.keep(sizes[-1])
    comparable = bits.shared(largest, sizes[-1])
    if comparable and len(sizes) > 1 and not first.follows_size:
        raise TaskError(
            "no argument follows the size: give one an in_dims other than None, or pass bitsweep.SIZE"
        )

    judged = _judge(cells, changes)
    confirmed = [threshold for threshold, _ in judged]
    stable = [size for size in sizes if size < min(cells.unstable, default=size + 1)]
    depends = (
        dependence.measure(session, sizes) if comparable and not cells.unstable else dependence.Dependence()
    )
    sides = {size for threshold in confirmed[:ACCURACY_AT] for size in (threshold.previous, threshold.size)}
    assessed = (
        accuracy.Assessment() if cells.unstable else accuracy.assess(session, sorted({*sides, sizes[-1]}))
    )
    session.backend.watch(lambda: first.run(sizes[-1]))
    series = replace(
        blank,
        libraries=session.backend.libraries(),
        label=first.label,
        iterates=first.iterates,
        trials=len(session.trials),
        measured=ranges.of(sizes),
        errors=tuple(
            SizeError(size=size, message=describe(error)) for size, error in sorted(cells.errors.items())
        ),
        inputs_digest=session.inputs_digest,
        digests={size: stored_digest(cells.hashed[size][: len(session.trials)]) for size in stable},
        pattern=thresholds.pattern(confirmed),
        thresholds=tuple(confirmed),
        bit_classes=thresholds.bit_classes(cells, stable, confirmed) if comparable else (),
        nondeterministic_from=min(cells.unstable, default=None),
        position_dependent=depends.on_position,
        depends_on_other_rows=depends.on_other_rows,
        output=Output(
            dtypes={name: field.dtype for name, field in largest.items()},
            values=sum(field.data.size for field in largest.values()),
            nonfinite=bits.count_nonfinite(largest),
        ),
        accuracy=assessed.errors,
        reference_error=assessed.problem,
    )
    cells.check_untouched()
    footprint = Footprint(
        input_bytes=first.inputs.size_in_bytes,
        sliced_bytes=first.sliced_bytes(),
        output_bytes=sum(field.data.nbytes for field in largest.values()),
        arguments_digest=session.arguments_digest,
        trials=tuple(session.numbers),
        iterates=first.iterates,
        vacuous=verdicts.is_empty(largest),
    )
    by_size = {threshold.size: evidence for threshold, evidence in judged}
    verdict, evidence = verdicts.of_series(series, by_size, comparable, first.hints())
    return Observation(
        series=replace(series, verdict=verdict),
        footprint=footprint,
        evidence=evidence,
        threshold_evidence=by_size,
    )


def _judge(cells: Cells, changes: list[tuple[int, int]]) -> list[thresholds.Judged]:
    """Judge the changes below the first size that does not repeat its own bits. Judging may find such a size."""

    def is_stable(size: int) -> bool:
        return size < min(cells.unstable, default=size + 1)

    judge = Judge(cells)
    examined = [
        thresholds.examine(cells, judge, previous, size) for previous, size in changes if is_stable(size)
    ]
    return [judged for judged in examined if judged and is_stable(judged.threshold.size)]
