"""Reading a sweep back, from its folder or from a results file.

A folder holds its results twice. The journal is the record, and results.json is written from it only when a
command ends, so it is behind while one runs or after one was killed. The journal therefore counts, unless
results.json shows that it has lost something: it cannot be read, or was cut short in copying. The files' times
play no part, since copying changes them. A damaged results.json is an error even beside a good journal, because
other programs read it, and `resume` repairs it.
"""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from bitsweep.core import records
from bitsweep.core.errors import UserError
from bitsweep.results import FORMAT, Crossing, Results, Series
from bitsweep.store import folders, format_1, journal

logger = logging.getLogger(__name__)


def load(path: str | os.PathLike[str] | None = None) -> Results:
    """Read a sweep's results from its folder or its results.json. With no path, read the latest sweep's.

    Raises `ValueError` for a file that is missing, damaged or of a newer format.
    """
    given = locate(None if path is None else Path(path).expanduser())
    return _read_folder(given) if given.is_dir() else _read(given)


def locate(path: Path | None) -> Path:
    """Find a results file, which may be a pipe, or else a sweep's folder."""
    return path if path and path.exists() and not path.is_dir() else folders.find(path)


def _read_folder(folder: Path) -> Results:
    file = folder / folders.RESULTS
    if not (folder / folders.JOURNAL).exists():
        return _read(file)
    written = _read(file, f"; `bitsweep resume {folder}` writes it again") if file.exists() else None
    try:
        derived = journal.read(folder).results()
    except (UserError, OSError):
        # Results with series pending are likely to be behind the journal, and must not pass for all there is.
        if written is None or written.pending:
            raise
        logger.debug("reading %s, since the journal cannot be read", file, exc_info=True)
        return written
    if written and written.id == derived.id and set(_work_done(written)) > set(_work_done(derived)):
        logger.info("reading %s, since the journal holds only a part of it", file)
        return written
    return derived


def _work_done(results: Results) -> Iterator[tuple[object, ...]]:
    """Name each thing that a pass has added to these results, by no words that a release may change."""
    yield from (("class", name) for name in results.hardware)
    for series in results.series:
        yield "measured", series.id, series.status, series.verdict == "nondeterministic"
        yield from (
            ("cause", series.id, threshold.size) for threshold in series.thresholds if threshold.cause
        )
        if series.remedies or series.failed_remedies:
            yield "remedies", series.id
    for crossing in results.crossings:
        if crossing.repeated:
            yield "repeated", crossing.series
        if crossing.cause:
            yield "cause", crossing.series


def _read(file: Path, remedy: str = "") -> Results:
    """Read a results file. `remedy` ends the message if it is damaged."""
    try:
        data = json.loads(file.read_bytes())
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UserError(
            f"{file} is damaged or is not a results file: it is not JSON ({error}){remedy}"
        ) from None
    number = data.get("format") if isinstance(data, dict) else None
    if type(number) is not int or number < 1:
        raise UserError(f'{file} is not a results file: it has no "format" number{remedy}')
    if number > FORMAT:
        raise UserError(
            f"{file} has format {number}, which is newer than the format {FORMAT} that this bitsweep reads: "
            "upgrade bitsweep"
        )
    try:
        results = _decode(data)
        _check(results)
    except (ValueError, OverflowError) as error:
        raise UserError(f"{file} is damaged: {error}{remedy}") from None
    return results


def _decode(data: dict[str, Any]) -> Results:
    """Build the records from a results file's JSON, whose format is this release's or an earlier one."""
    return format_1.with_later_fields(records.decode(Results, data), data)


def _check(results: Results) -> None:
    """Check what every reader relies on and the types alone do not say."""
    known = {series.id for series in results.series}
    _require(len(known) == len(results.series), "two series have one id")
    _require(_ordered([results.sizes]), "its sizes are out of order")
    for series in results.series:
        _check_series(series, f"series {series.id}")
    for crossing in results.crossings:
        _check_crossing(crossing, known, f"a crossing of {crossing.axis}")


def _check_series(series: Series, name: str) -> None:
    ran = series.status == "ok" or series.thresholds
    _require(bool(series.measured and series.verdict) or not ran, f"{name} lacks its sizes or its verdict")
    for axis in ("framework", "device", "dtype") if ran else ():
        _require(isinstance(series.settings.get(axis), str), f"the settings of {name} lack its {axis}")
    _require(_ordered([series.measured, *series.bit_classes]), f"the sizes of {name} are out of order")
    steps = tuple((threshold.previous + 1, threshold.size) for threshold in series.thresholds)
    _require(_ordered([steps]), f"the thresholds of {name} are out of order")
    pattern = series.pattern
    _require(not pattern or (pattern.period > 0 and bool(pattern.offsets)), f"the pattern of {name} is empty")


def _check_crossing(crossing: Crossing, known: set[str], name: str) -> None:
    _require(known.issuperset(crossing.series), f"{name} names a series that is not there")
    _require(_ordered([crossing.compared, crossing.differs]), f"the sizes of {name} are out of order")
    _require(crossing.status != "differs" or bool(crossing.differs), f"{name} differs at no size")


def _ordered(sets: Iterable[Sequence[tuple[int, int]]]) -> bool:
    return all(
        all(0 <= first <= last for first, last in spans) and all(a[1] < b[0] for a, b in pairwise(spans))
        for spans in sets
    )


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)
