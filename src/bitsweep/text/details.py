"""The parts of a cause's or a remedy's `details` that the summary lays out, as types.

A results.json has no journal beside it, so what is shown of it must be read back from there. Format 1 used
the same keys.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from bitsweep.core import records
from bitsweep.results import Cause, Remedy


@dataclass(frozen=True, kw_only=True)
class CauseDetails:
    # For a cause that was examined: its summary's sentences by topic, its script, and a crossing's size.
    parts: dict[str, str] | None = None
    script: str | None = None
    size: int | None = None
    # For one that was not: the threshold that stands for it, why it was passed over, or why no probe answered.
    repeats: int | None = None
    skipped: str | None = None
    unexamined: str | None = None


@dataclass(frozen=True, kw_only=True)
class RemedyDetails:
    # None for a note that says why no remedy was tried.
    name: str | None = None
    measured: bool | None = None
    reason: str | None = None


def written(details: CauseDetails | RemedyDetails) -> dict[str, Any]:
    return {key: value for key, value in records.encode(details).items() if value is not None}


def of_cause(cause: Cause) -> CauseDetails:
    return records.decode(CauseDetails, cause.details)


def of_remedy(remedy: Remedy) -> RemedyDetails:
    return records.decode(RemedyDetails, remedy.details)
