"""What passes between the driver and a probe about remedies."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from bitsweep.core.ranges import Ranges
from bitsweep.protocol.reasons import Reason
from bitsweep.protocol.request import Request
from bitsweep.protocol.settings import INVARIANT, Settings


@dataclass(frozen=True)
class Wrapper:
    """A remedy that is a function of `bitsweep.remedies`, around some layers or else the whole function."""

    # None where fixing the texts' length is all that it does.
    function: Literal["pad", "tile", "row_by_row", "widen"] | None
    # Its `minimum`, `multiple` or `rows`.
    counts: dict[str, int] = field(default_factory=dict)
    layers: tuple[str, ...] = ()
    # Its `in_dims` and `out_dims`. Two series that arrange their arguments differently still take one remedy.
    dimensions: dict[str, Any] = field(default_factory=dict, compare=False)
    # Tokenizers pad to this length, and not to a batch's longest text.
    text_length: int | None = None
    # `widen` leaves a large model's weights as they are, and widens them as they are used.
    copy_weights: bool = True
    kind: Literal["wrapper"] = "wrapper"


@dataclass(frozen=True)
class NewSettings:
    """A remedy that is other values of some axes."""

    changes: dict[str, Any]
    kind: Literal["settings"] = "settings"


# The remedy that is tried before all others.
SWITCH_ON = NewSettings({INVARIANT: True})


@dataclass(frozen=True, kw_only=True)
class Symptoms:
    """What a remedy has to mend."""

    sizes: Ranges
    # The series' thresholds, as (previous, size). A remedy that fails usually does so at one of them.
    thresholds: tuple[tuple[int, int], ...] = ()
    period: int | None = None
    # The largest change, as a part of its field's largest value; and whether rounding flipped an integer or a text.
    largest: float = 0
    flips: bool = False
    # As in the series' footprint.
    sensitive: tuple[tuple[int, int], ...] = ()
    # Sizes at which the same call gives other bits. If there are any, that is all that a remedy has to mend.
    varies_at: tuple[int, ...] = ()
    # The modules that `explain` blamed, by their path in the model.
    layers: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """A series measured again, on its own trials and on fresh ones, under one remedy or under none."""

    # The lines to paste.
    code: str | None = None
    # Why it does not hold, or, unless `measured`, why that is not known.
    failure: Reason | None = None
    measured: bool = True
    trials: int = 0
    # By size. Digests show whether two series agree under a remedy.
    digests: dict[int, str] = field(default_factory=dict)
    seconds: dict[int, float] = field(default_factory=dict)
    # Axes of the remedy that could not be shown to reach the computation.
    unverified: tuple[str, ...] = ()
    # As in a series.
    uncovered: tuple[str, ...] = ()
    # For a series that did not repeat its bits: the first threshold that is left.
    still_changes_at: int | None = None


@dataclass(frozen=True, kw_only=True)
class WrapperAttempts:
    # With no remedy.
    baseline: Attempt
    # The operators that the workload runs, where it can be traced. Some axes mean nothing without theirs.
    operators: tuple[str, ...] = ()
    attempts: tuple[tuple[Wrapper, Attempt], ...] = ()


@dataclass(frozen=True, kw_only=True)
class WrapperRequest(Request[WrapperAttempts]):
    """Measure the series with no remedy and then, if the symptoms still show, under each wrapper that suits it."""

    probe_group = "fixing"
    needs_same_inputs = True

    kind: Literal["wrappers"] = "wrappers"
    symptoms: Symptoms


@dataclass(frozen=True, kw_only=True)
class SettingsRequest(Request[Attempt]):
    """Measure the series under other settings, which takes a probe of their own."""

    probe_group = "fixing"

    kind: Literal["settings"] = "settings"
    symptoms: Symptoms
    remedy: NewSettings
    # What a call takes with no remedy, by size. It is empty for the remedy that is tried before all others.
    baseline_seconds: dict[int, float]

    def settings(self, own: Settings) -> Settings:
        return own.changed(self.remedy.changes)
