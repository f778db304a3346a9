"""What is known of a series that does not repeat its bits."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from bitsweep.protocol.commands import Origin
from bitsweep.protocol.explaining import Place, Trace
from bitsweep.protocol.request import Request
from bitsweep.results import Difference


@dataclass(frozen=True, kw_only=True)
class VariationFacts:
    # The first size that varies, and the one that was examined.
    first: int
    size: int
    difference: Difference = field(default_factory=Difference)
    between_processes: bool = False
    seed_missing: bool | None = None
    place: Place = field(default_factory=Place)
    # For a command: where two of its runs part.
    origin: Origin | None = None
    # For a command whose steps all repeat: the entries of its files that do not.
    files: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Study:
    """One process's view of a size: how it varies there or, if it does not, each trial's output and trace."""

    within: VariationFacts | None = None
    outputs: str | None = None
    traces: tuple[Trace, ...] = ()


@dataclass(frozen=True, kw_only=True)
class StudyRequest(Request[Study]):
    """Study a size at which another process gave other bits. `smaller` are the measured sizes below it."""

    probe_group = "repeating"

    kind: Literal["study"] = "study"
    size: int
    smaller: tuple[int, ...]
