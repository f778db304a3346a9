"""Reading a sweep back, from its folder or from a results file."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

from bitsweep.core import records
from bitsweep.core.errors import UserError
from bitsweep.core.ranges import Ranges
from bitsweep.results import FORMAT, VERDICTS, Crossing, Results, Series
from bitsweep.store import folders, journal

_STATUSES = ("ok", "unsupported", "failed")
_CROSSING_STATUSES = ("same", "differs", "inputs_differ", "nondeterministic", "not_compared")


def load(path: str | os.PathLike[str] | None = None) -> Results:
    """A sweep's results, from its folder or its results.json. With no path, the latest sweep's.

    Raises `ValueError` for a file that is missing, damaged or of a newer format.
    """
    given = locate(None if path is None else Path(path).expanduser())
    if not given.is_dir():
        return _read(given)
    file, record = given / folders.RESULTS, given / folders.JOURNAL
    if not record.exists():
        return _read(file)
    # A driver that was killed leaves a journal that is ahead of its results.
    if file.exists() and file.stat().st_mtime_ns >= record.stat().st_mtime_ns:
        results = _read(file, f"; `bitsweep resume {given}` writes it again")
        if not results.pending:
            return results
    return journal.read(given).results()


def locate(path: Path | None) -> Path:
    """A results file, which may be a pipe, or else a sweep's folder."""
    return path if path and path.exists() and not path.is_dir() else folders.find(path)


def _read(file: Path, remedy: str = "") -> Results:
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
        results = records.decode(Results, data)
        _check(results)
    except (ValueError, OverflowError) as error:
        raise UserError(f"{file} is damaged: {error}{remedy}") from None
    return results


def _check(results: Results) -> None:
    """What the types alone do not say, and every reader relies on."""
    known = {series.id for series in results.series}
    _require(len(known) == len(results.series), "two series have one id")
    _require(_ordered([results.sizes]), "its sizes are out of order")
    for series in results.series:
        _check_series(series, f"series {series.id}")
    for crossing in results.crossings:
        _check_crossing(crossing, known, f"a crossing of {crossing.axis}")


def _check_series(series: Series, name: str) -> None:
    _require(series.status in _STATUSES, f'{name} has the unknown status "{series.status}"')
    for verdict in {series.verdict, *(threshold.verdict for threshold in series.thresholds)} - {None}:
        _require(verdict in VERDICTS, f'{name} has the unknown verdict "{verdict}"')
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
    _require(crossing.status in _CROSSING_STATUSES, f'{name} has the unknown status "{crossing.status}"')
    _require(known.issuperset(crossing.series), f"{name} names a series that is not there")
    _require(_ordered([crossing.compared, crossing.differs]), f"the sizes of {name} are out of order")
    _require(crossing.status != "differs" or bool(crossing.differs), f"{name} differs at no size")


def _ordered(sets: Iterable[Ranges]) -> bool:
    return all(
        all(0 <= first <= last for first, last in spans) and all(a[1] < b[0] for a, b in pairwise(spans))
        for spans in sets
    )


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)
