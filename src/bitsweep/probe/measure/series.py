"""Measuring one series: every size, then its thresholds, their verdicts and the evidence.

Restoring a model before every call is slow, and few calls change theirs. So a series is first measured without
that, while watching for a change. If one shows, it starts again with restoring on.
"""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import NamedTuple

from bitsweep.axes import catalog
from bitsweep.core import ranges
from bitsweep.core.errors import TaskError
from bitsweep.core.ranges import Ranges
from bitsweep.method import bits, fields, hashing, search, verdicts
from bitsweep.method.crowds import Crowd
from bitsweep.probe.backend.base import Backend
from bitsweep.probe.failures import describe
from bitsweep.probe.measure import accuracy, controls, dependence, hints, rare, thresholds, variation
from bitsweep.probe.measure.cells import Cells, Mutated
from bitsweep.probe.measure.digests import stored_digest
from bitsweep.probe.process import Probe
from bitsweep.probe.session import Session
from bitsweep.probe.target.trial import Trial
from bitsweep.protocol.evidence import Evidence, Hint
from bitsweep.protocol.experiments import Seen
from bitsweep.protocol.jobs import Job
from bitsweep.protocol.measuring import Footprint, MeasureRequest, Observation
from bitsweep.protocol.settings import KEYWORDS
from bitsweep.protocol.variation import VariationFacts
from bitsweep.results import Output, Series, SizeError
from bitsweep.workload import Unsupported

logger = logging.getLogger(__name__)

# Accuracy is measured on both sides of this many thresholds, from the first.
ACCURACY_AT = 8
# These say what the arguments are, and so hold wherever the work is done.
_OF_THE_ARGUMENTS = ("framework", "device", "dtype", "layout", "offset")


def observe(request: MeasureRequest, job: Job, probe: Probe) -> Observation:
    blank = Series(
        id=job.series,
        task=job.task.name,
        hardware=job.hardware,
        settings=job.settings,
        status="ok",
        search=job.search,
    )
    with probe.session(job) as session:
        session.progress.setbacks = request.setbacks
        observation = measure(session, blank, job.sizes, job.seed)
        fingerprint = probe.backend.fingerprint()
    series = replace(
        observation.series,
        effective=session.effective,
        unverified=tuple(dict.fromkeys((*session.unverified, *observation.series.unverified))),
        casts=tuple(sorted(probe.backend.casts)),
        fingerprint=fingerprint,
    )
    return replace(observation, series=series, hashes_slowly=hashing.IS_SLOW)


def measure(session: Session, blank: Series, allowed: Ranges, seed: int) -> Observation:
    """Fill in `blank`, which names the series and its search."""
    session.restore_before_calls(False)
    try:
        observed = _measure(session, blank, allowed, seed)
        return replace(observed, footprint=replace(observed.footprint, restores=False))
    except Mutated:
        logger.debug("a call changes its inputs or its model, so the series starts again with restoring on")
        session.restore_before_calls(True)
        return _measure(session, blank, allowed, seed)


def _measure(session: Session, blank: Series, allowed: Ranges, seed: int) -> Observation:
    cells = Cells(session)
    cells.walk(search.first_sizes(allowed, blank.search, seed))
    # Being killed again and again would be slow, and hard on the node.
    if not any(setback.kind == "killed" for setback in session.progress.setbacks):
        _find_largest_that_fits(cells, allowed)
    while cells.hashed:
        try:
            return _observe(session, *_narrow(cells, blank, allowed), blank)
        except Exception as error:
            # A size that only just fitted may not do so again. Any other error fails the series, and is looked at
            # only to tell whether the device is poisoned.
            size = session.progress.size
            if isinstance(error, (Mutated, TaskError, Unsupported)) or size not in cells.hashed:
                raise
            del cells.hashed[size]
            cells.note_error(size, error)
            if cells.too_large != size:
                raise
    error_at_first = next(iter(cells.errors.values()))
    if advice := session.trials[0].misuse():
        raise TaskError(f"{advice}. It raised {describe(error_at_first)}") from error_at_first
    raise Unsupported(describe(error_at_first)) if session.backend.lacks(error_at_first) else error_at_first


def _find_largest_that_fits(cells: Cells, allowed: Ranges) -> None:
    while cells.too_large and cells.hashed:
        middle = search.between(allowed, max(cells.hashed), cells.too_large)
        if not middle or not (cells.measure(middle[0]) or cells.too_large == middle[0]):
            return


def _narrow(cells: Cells, blank: Series, allowed: Ranges) -> tuple[Cells, tuple[rare.Sensitive, ...]]:
    """Look again for rare changes, and measure the further sizes that the search asks for."""
    changes = cells.walk(sorted(cells.hashed))
    cells, sensitive = rare.sharpen(cells, changes, allowed[-1][1])
    if changes and blank.search == "adaptive" and not cells.unstable:
        search.narrow(allowed, sorted(cells.hashed), lambda a, b: bool(cells.differing(a, b)))
    return cells, sensitive


class _Largest(NamedTuple):
    """What is noted of the first trial's output at the largest size. It is too large to keep."""

    output: Output
    size_in_bytes: int
    vacuous: bool
    # Some of it should not depend on the size; and that part is empty.
    comparable: bool
    comparable_is_empty: bool


def _look_at(trial: Trial, size: int) -> _Largest:
    output = trial.peek(size)
    comparable = fields.shared(output, size)
    noted = Output(
        dtypes={name: field.dtype for name, field in output.items()},
        values=sum(field.data.size for field in output.values()),
        nonfinite=bits.count_nonfinite(output),
        passed_over=trial.passed_over(),
        discrete=tuple(name for name, field in comparable.items() if not fields.is_float(field.data)),
    )
    return _Largest(
        noted,
        fields.size_in_bytes(output),
        verdicts.is_empty(output),
        bool(comparable),
        verdicts.is_empty(comparable),
    )


def _observe(
    session: Session, cells: Cells, sensitive: tuple[rare.Sensitive, ...], blank: Series
) -> Observation:
    """`cells` may hold sensitive trials after the session's own."""
    changes = cells.walk(sorted(cells.hashed))
    cells.check_untouched()
    sizes, first = sorted(cells.hashed), session.trials[0]
    session.tick(sizes[-1], 0)
    largest = _look_at(first, sizes[-1])
    comparable = largest.comparable
    if comparable and len(sizes) > 1 and not first.follows_size:
        raise TaskError(
            "no argument follows the size: give one an in_dims other than None, or pass bitsweep.SIZE"
        )

    judged = _judge(cells, changes)
    varies = _study(session, cells)
    judged = [each for each in judged if not varies or each.threshold.size < varies.first]
    confirmed = [each.threshold for each in judged]
    stable = [size for size in sizes if size < min(cells.unstable, default=size + 1)]
    depends = (
        dependence.measure(session, sizes) if comparable and not cells.unstable else dependence.Dependence()
    )
    sides = {size for threshold in confirmed[:ACCURACY_AT] for size in (threshold.previous, threshold.size)}
    assessed = (
        accuracy.Assessment() if cells.unstable else accuracy.assess(session, sorted({*sides, sizes[-1]}))
    )
    seen = controls.watch(session, sizes[-1])
    session.backend.watch(lambda: first.peek(sizes[-1]))
    series = replace(
        blank,
        gpu=session.backend.gpu(),
        libraries=session.backend.libraries(),
        unverified=_out_of_reach(blank, session.backend, seen),
        uncovered=session.uncovered(sizes),
        compilations=session.backend.runner.compilations(),
        other_process=seen.other_process,
        label=first.label,
        iterates=first.iterates,
        trials=len(session.trials),
        measured=ranges.of(sizes),
        errors=tuple(
            SizeError(size=size, message=describe(error)) for size, error in sorted(cells.errors.items())
        ),
        largest_that_fits=sizes[-1] if cells.too_large else None,
        inputs_digest=session.inputs_digest,
        digests={size: stored_digest(cells.hashed[size][: len(session.trials)]) for size in stable},
        pattern=thresholds.pattern(confirmed),
        thresholds=tuple(confirmed),
        bit_classes=thresholds.bit_classes(cells, stable, confirmed) if comparable else (),
        nondeterministic_from=min(cells.unstable, default=None),
        position_dependent=depends.on_position,
        depends_on_other_rows=depends.on_other_rows,
        output=largest.output,
        accuracy=assessed.errors,
        reference_error=assessed.problem,
    )
    cells.check_untouched()
    footprint = Footprint(
        input_bytes=first.inputs.size_in_bytes,
        sliced_bytes=first.sliced_bytes(),
        output_bytes=largest.size_in_bytes,
        arguments_digest=session.arguments_digest,
        trials=tuple(session.numbers),
        iterates=first.iterates,
        vacuous=largest.vacuous,
        sensitive=sensitive,
    )
    by_size = {each.threshold.size: each.evidence for each in judged}
    verdict, evidence = verdicts.of_series(series, by_size, comparable, largest.comparable_is_empty)
    if evidence and verdict in ("not_rounding", "nondeterministic"):
        evidence = replace(evidence, hint=_hint(cells, evidence, judged, varies))
        cells.check_untouched()
    if verdict == "not_rounding":
        series = verdicts.without_own_reference(series)
    return Observation(
        series=replace(series, verdict=verdict),
        footprint=footprint,
        evidence=evidence,
        threshold_evidence=by_size,
        variation=varies,
    )


def _judge(cells: Cells, changes: list[tuple[int, int]]) -> list[thresholds.Judged]:
    """Judge the changes below the first size that does not repeat its own bits. Judging may find such a size."""

    def is_stable(size: int) -> bool:
        return size < min(cells.unstable, default=size + 1)

    crowd = Crowd()
    examined = [thresholds.examine(cells, crowd, *sizes) for sizes in changes if is_stable(sizes[1])]
    return [judged for judged in examined if judged and is_stable(judged.threshold.size)]


def _study(session: Session, cells: Cells) -> VariationFacts | None:
    if not cells.unstable:
        return None
    cells.unstable.add(variation.first_size(session, sorted(cells.hashed), min(cells.unstable)))
    return variation.study(session, min(cells.unstable), max(cells.unstable))


def _hint(
    cells: Cells, evidence: Evidence, judged: list[thresholds.Judged], varies: VariationFacts | None
) -> Hint | None:
    session = cells.session
    if varies:
        return hints.for_variation(session.trials[0], varies.place)
    [worst] = [each for each in judged if each.threshold.size == evidence.size]
    return hints.for_logic(session, session.trials[worst.trial], worst.threshold)


def _out_of_reach(series: Series, backend: Backend, seen: Seen) -> tuple[str, ...]:
    """List the settings that were read back here, though the work was done where they may not hold."""
    names = [n for n in series.settings if n not in _OF_THE_ARGUMENTS and not n.startswith(KEYWORDS)]
    if seen.other_process:
        return tuple(names)
    if seen.other_runtime not in (None, backend.name, backend.runner.library):
        return tuple(name for name in names if name != "python")
    return tuple(name for name in names if not catalog.reaches(name, series.settings))
