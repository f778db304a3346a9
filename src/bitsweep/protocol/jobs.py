"""What the driver asks of a probe, and how that ends."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from bitsweep.core.ranges import Ranges
from bitsweep.protocol.plan import TaskRef
from bitsweep.protocol.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Job:
    """One request to a probe about one series. `kind` picks its handler in `bitsweep.probe.serve`."""

    kind: str
    series: str
    hardware: str
    task: TaskRef
    settings: Settings
    sizes: Ranges
    search: str
    trials: int
    seed: int
    timeout: float
    payload: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Answer:
    """How a job ended: "ok" with its handler's `value`, "unsupported", "failed", or "lost" with its node."""

    status: str
    value: Any = None
    reason: str | None = None
    traceback: str | None = None
