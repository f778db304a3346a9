"""What passes between the driver and a probe about remedies."""

from __future__ import annotations

from dataclasses import dataclass, field

from bitsweep.core.ranges import Ranges


@dataclass(frozen=True, kw_only=True)
class Request:
    """With `changed`, the job's own settings are the remedy. Without, the probe tries none and then each wrapper."""

    sizes: Ranges
    # The series' thresholds, as (previous, size). A remedy that fails usually does so at one of them.
    thresholds: tuple[tuple[int, int], ...] = ()
    period: int | None = None
    max_eps: float = 0
    # The modules that `explain` blamed, by their path in the model.
    layers: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    # What a call takes without a remedy, by size.
    seconds: dict[int, float] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """A series measured again under one remedy."""

    name: str
    code: str | None = None
    # Why it does not hold, or, unless `measured`, why that is not known.
    failure: str | None = None
    measured: bool = True
    trials: int = 0
    # By size. Digests show whether two series agree under a remedy.
    digests: dict[int, str] = field(default_factory=dict)
    seconds: dict[int, float] = field(default_factory=dict)
    caveat: str | None = None
    # With no remedy: whether the workload calls torch's attention, without which its backend means nothing.
    attends: bool = False
