"""The records of the journal, besides the plan and the observations. They hold facts, and no sentence.

The exceptions are named `Worded...`: format 1 stored causes and remedies only as sentences.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from bitsweep.core import ranges
from bitsweep.core.ranges import Ranges
from bitsweep.protocol.commands import LookedAhead, Parted
from bitsweep.protocol.evidence import Evidence
from bitsweep.protocol.explaining import Batches, Place, Side
from bitsweep.protocol.fixing import Attempt, NewSettings, Wrapper, WrapperAttempts
from bitsweep.protocol.measuring import Answer, Observation
from bitsweep.protocol.plan import Plan
from bitsweep.protocol.reasons import Reason
from bitsweep.protocol.runtimes import CodeAtThreshold, Departure
from bitsweep.protocol.variation import VariationFacts
from bitsweep.results import Cause, Crossing, Hardware, Remedy


@dataclass(frozen=True, kw_only=True)
class HardwareClass:
    id: str
    hardware: Hardware
    # It came from a machine that cannot join, so no job can be sent to it.
    offline: bool = False
    # Ray's resources on one of its nodes, by which an autoscaler is asked for another.
    offers: dict[str, float] = field(default_factory=dict, compare=False)


@dataclass(frozen=True, kw_only=True)
class GpuAwaited:
    """Whether a GPU node may yet join. While one may, the series that need it are pending and not unsupported."""

    awaited: bool


@dataclass(frozen=True, kw_only=True)
class Amendment:
    """What `resume` was told. It holds from then on, for later commands too."""

    timeout: float | None = None
    # New values of some of the plan's `cluster` keys.
    cluster: dict[str, Any] = field(default_factory=dict)
    # Failed series that are due again.
    retry: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Repeat:
    """A series run again in another process: the sizes that gave its bits again, and those that did not."""

    series: str
    held: Ranges = ranges.EMPTY
    broke: Ranges = ranges.EMPTY
    # Packed outputs by size, and experiments, kept only for a machine that cannot be asked for them later.
    outputs: dict[int, str] = field(default_factory=dict)
    answers: tuple[Answer, ...] = ()
    # Why some of the sizes that were asked for are in neither set.
    failure: Reason | None = None


@dataclass(frozen=True, kw_only=True)
class CrossingMeasured:
    """A crossing after the second pass. With a `failure` it holds what was learnt, and is due again."""

    crossing: Crossing
    # What its verdict rests on.
    evidence: Evidence | None = None
    failure: Reason | None = None


@dataclass(frozen=True, kw_only=True)
class Varied:
    """What was learnt of a series after its repeat gave other bits."""

    series: str
    facts: VariationFacts


@dataclass(frozen=True, kw_only=True)
class Examined:
    """What `explain` found at a threshold, or at one size of a crossing."""

    kind: Literal["examined"] = "examined"
    size: int
    place: Place
    sides: tuple[Side, ...] = ()
    # For a threshold, as in `ThresholdFacts`.
    code: CodeAtThreshold | None = None
    batches: tuple[Batches, Batches] | None = None
    # For a crossing between runtimes: one for each side.
    departures: tuple[Departure, ...] = ()
    # A path within the sweep's folder, or else why there is none.
    script: str | None = None
    no_script: Reason | None = None

    @property
    def layers(self) -> tuple[str, ...]:
        return self.place.layers


@dataclass(frozen=True, kw_only=True)
class SamePeriod:
    """A threshold that repeats the one at `size`, which was examined in its place."""

    kind: Literal["same_period"] = "same_period"
    size: int


@dataclass(frozen=True, kw_only=True)
class PastLimit:
    """A threshold that comes after `limit` distinct ones, and so was passed over."""

    kind: Literal["past_limit"] = "past_limit"
    limit: int
    # The limit is that on thresholds at one size after another.
    in_a_row: bool = False


@dataclass(frozen=True, kw_only=True)
class NotExamined:
    """No probe answered, so the next `explain` asks again."""

    kind: Literal["not_examined"] = "not_examined"
    reason: Reason


@dataclass(frozen=True, kw_only=True)
class WordedCause:
    kind: Literal["worded"] = "worded"
    cause: Cause
    layers: tuple[str, ...] = ()


CauseFacts = Examined | SamePeriod | PastLimit | NotExamined | WordedCause


@dataclass(frozen=True, kw_only=True)
class ThresholdCauses:
    series: str
    causes: dict[int, CauseFacts]


@dataclass(frozen=True, kw_only=True)
class CrossingCause:
    series: tuple[str, str]
    cause: CauseFacts | Parted
    # The first size that differs, where `cause` is about a later and worse one.
    start: Examined | None = None


@dataclass(frozen=True, kw_only=True)
class WrappersAttempted:
    """What a probe measured of a series with no remedy and under wrappers. `fix` goes on from it."""

    series: str
    # Identifies the symptoms that were to be mended. With other symptoms the attempts are made again.
    symptoms: str
    found: WrapperAttempts


@dataclass(frozen=True, kw_only=True)
class SettingsAttempted:
    """What a probe measured of a series under other settings. It belongs to the last `WrappersAttempted`."""

    series: str
    remedy: NewSettings
    attempt: Attempt
    # One that is made first belongs instead to the coming `WrappersAttempted` with these `symptoms`.
    ahead_of: str | None = None


@dataclass(frozen=True, kw_only=True)
class TriedRemedy:
    """One remedy's attempt on a series, judged against its baseline and against the series that it crosses."""

    remedy: Wrapper | NewSettings
    code: str | None = None
    # None if it held. Unless `measured`, it could not be tried.
    failure: Reason | None = None
    measured: bool = True
    trials: int = 0
    # Its time over the baseline's, by size.
    slowdowns: dict[int, float] = field(default_factory=dict)
    unverified: tuple[str, ...] = ()
    uncovered: tuple[str, ...] = ()
    # It makes a series repeat its bits, which still change with the size, first at this one.
    still_changes_at: int | None = None
    # The other sides of its crossings, as (axis, value), by whether their bits agree under the same remedy.
    agrees: tuple[tuple[str, Any], ...] = ()
    differs: tuple[tuple[str, Any], ...] = ()


@dataclass(frozen=True, kw_only=True)
class TriedRemedies:
    series: str
    tried: tuple[TriedRemedy, ...] = ()
    # Why none was tried.
    refusal: Reason | None = None


@dataclass(frozen=True, kw_only=True)
class WordedRemedies:
    series: str
    held: tuple[Remedy, ...]
    failed: tuple[Remedy, ...]


Record = (
    Plan
    | Amendment
    | HardwareClass
    | GpuAwaited
    | Observation
    | Repeat
    | Varied
    | LookedAhead
    | CrossingMeasured
    | ThresholdCauses
    | CrossingCause
    | WrappersAttempted
    | SettingsAttempted
    | TriedRemedies
    | WordedRemedies
)
