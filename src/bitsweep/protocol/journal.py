"""The records of the journal."""

from __future__ import annotations

from dataclasses import dataclass, field

from bitsweep.core.ranges import Ranges
from bitsweep.protocol.measuring import Observation
from bitsweep.protocol.plan import Plan
from bitsweep.results import Cause, Crossing, Hardware, Remedy


@dataclass(frozen=True, kw_only=True)
class HardwareClass:
    id: str
    hardware: Hardware
    # It came from a machine that cannot join, so no job can be sent to it.
    offline: bool = False


@dataclass(frozen=True, kw_only=True)
class Repeat:
    """A series run again in another process: the sizes that gave its bits again, and those that did not."""

    series: str
    held: Ranges = ()
    broke: Ranges = ()
    # Packed outputs by size, kept only for a machine that cannot be asked for them later.
    outputs: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Examined:
    """A crossing after the second pass."""

    crossing: Crossing


@dataclass(frozen=True, kw_only=True)
class Explained:
    """The causes of a series' thresholds by size or, with `other`, of its crossing with that series."""

    series: str
    thresholds: dict[int, Cause] = field(default_factory=dict)
    other: str | None = None
    crossing: Cause | None = None


@dataclass(frozen=True, kw_only=True)
class Fixed:
    series: str
    held: tuple[Remedy, ...]
    failed: tuple[Remedy, ...]


Record = Plan | HardwareClass | Observation | Repeat | Examined | Explained | Fixed
