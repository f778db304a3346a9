"""The `details` of causes, remedies and evidence, as types.

A results.json has no journal beside it, so the facts that the summary groups by must be read back from there.
Release 0.1.0 used the same keys for causes and remedies.
"""

from __future__ import annotations

import logging
from dataclasses import dataclass
from typing import Any, TypeVar

from bitsweep.core import records
from bitsweep.results import Cause, Remedy, Series

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class CauseDetails:
    # For a cause that was examined: its summary's sentences by topic, its script, and a crossing's size.
    parts: dict[str, str] | None = None
    script: str | None = None
    size: int | None = None
    # The operator to blame, and the kernel that only the first and only the second side runs.
    operator: str | None = None
    kernels: tuple[str, str] | None = None
    # For a command: the pass, the rank and the line at which its runs part.
    phase: str | None = None
    rank: int | None = None
    source: str | None = None
    # Equal for causes that differ in their sizes and shapes alone.
    likeness: str | None = None
    # For one that was not: the threshold that stands for it, why it was passed over, or why no probe answered.
    repeats: int | None = None
    skipped: str | None = None
    unexamined: str | None = None

    @property
    def is_passed_over(self) -> bool:
        """Tell whether the cause only says that other thresholds were examined in this one's place."""
        return self.repeats is not None or self.skipped is not None


@dataclass(frozen=True, kw_only=True)
class RemedyDetails:
    # None for a note that says why no remedy was tried.
    name: str | None = None
    measured: bool | None = None
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class EvidenceDetails:
    """An `Evidence` and its `Hint`, less the figures. Kinds are plain strings, since later releases add some."""

    kind: str | None = None
    detail: str | None = None
    hint: str | None = None
    layer_class: str | None = None
    layer: str | None = None


Details = TypeVar("Details", CauseDetails, RemedyDetails, EvidenceDetails)


def written(details: CauseDetails | RemedyDetails | EvidenceDetails) -> dict[str, Any]:
    """Return the details as results.json holds them."""
    return {key: value for key, value in records.encode(details).items() if value is not None}


def of_cause(cause: Cause) -> CauseDetails:
    return _read(CauseDetails, cause.details)


def of_remedy(remedy: Remedy) -> RemedyDetails:
    return _read(RemedyDetails, remedy.details)


def of_evidence(series: Series) -> EvidenceDetails:
    """Read the facts behind a series' evidence. Release 0.1.0 stored only a sentence, which becomes the detail."""
    if series.evidence_details:
        return _read(EvidenceDetails, series.evidence_details)
    return EvidenceDetails(detail=series.evidence)


def _read(kind: type[Details], details: dict[str, Any]) -> Details:
    try:
        return records.decode(kind, details)
    except ValueError as error:
        # Another release may give a key another meaning, and its results must still open.
        logger.debug("passing over details that this release cannot read: %s", error)
        return kind()
