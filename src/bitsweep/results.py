"""The records of results.json. Their field names are the file's, and stay in every later release."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from bitsweep.core.ranges import Ranges
from bitsweep.text import phrases

# Adding a field with a default keeps the format. Anything else needs a new number and a migration.
FORMAT = 1

# Best first: a series takes its worst threshold's.
VERDICTS = ("not_compared", "no_change", "rounding", "undetermined", "not_rounding", "nondeterministic")


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """What the nodes of one hardware class share."""

    cpu: str
    gpu: str | None = None
    driver: str | None = None
    instructions: tuple[str, ...] = ()
    python: str | None = None
    libraries: dict[str, str] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Cause:
    """Why bits change. The keys of `details` may change between releases."""

    summary: str
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Remedy:
    """A remedy that was measured. The keys of `details` may change between releases."""

    summary: str
    slowdown: float | None = None
    code: str | None = None
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Difference:
    """How two outputs differ. `dtypes` and `nonfinite` hold both sides, and are None where they agree."""

    fields: tuple[str, ...] = ()
    max_abs: float | None = None
    max_eps: float | None = None
    max_ulp: int | None = None
    argmax_flips: bool | None = None
    dtypes: tuple[str, str] | None = None
    nonfinite: tuple[int, int] | None = None


@dataclass(frozen=True, kw_only=True)
class Threshold(Difference):
    """A size whose bits differ from the previous measured size's: the change lies in (previous, size]."""

    size: int
    previous: int
    rows: tuple[int, int] | None = None
    verdict: str
    evidence: str | None = None
    cause: Cause | None = None


@dataclass(frozen=True, kw_only=True)
class Pattern:
    """Thresholds that repeat: at `first + offset + k * period` for each offset, as seen up to `last`."""

    period: int
    offsets: tuple[int, ...]
    first: int
    last: int
    last_rows_only: bool


@dataclass(frozen=True, kw_only=True)
class Accuracy:
    """The first trial's error at one size. `reference` is "exact", "task" or "float64"."""

    size: int
    reference: str
    max_rel: float
    max_abs: float | None = None


@dataclass(frozen=True, kw_only=True)
class Fingerprint:
    """How a device does float32 arithmetic under a series' settings, as measured. None is unmeasured."""

    fuses: bool | None = None
    flushes_subnormals: bool | None = None
    reassociates: bool | None = None
    matmul_mantissa_bits: int | None = None


@dataclass(frozen=True, kw_only=True)
class SizeError:
    size: int
    message: str


@dataclass(frozen=True, kw_only=True)
class Output:
    """A series' output at its largest size, in the first trial."""

    dtypes: dict[str, str]
    values: int
    nonfinite: int


@dataclass(frozen=True, kw_only=True, repr=False)
class Series:
    """One task under one combination of settings on one hardware class, measured at every size."""

    id: str
    task: str
    hardware: str | None = None
    libraries: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Any]
    effective: dict[str, Any] = field(default_factory=dict)
    unverified: tuple[str, ...] = ()
    status: str
    reason: str | None = None
    traceback: str | None = None
    verdict: str | None = None
    evidence: str | None = None
    label: str = "batch size"
    trials: int = 0
    search: str = "exhaustive"
    measured: Ranges = ()
    errors: tuple[SizeError, ...] = ()
    inputs_digest: str | None = None
    digests: dict[int, str] = field(default_factory=dict)
    pattern: Pattern | None = None
    thresholds: tuple[Threshold, ...] = ()
    # The first class agrees with the largest size, the next with the largest size left, and so on.
    # Measured sizes in none of them belong to further, unlisted classes.
    bit_classes: tuple[Ranges, ...] = ()
    nondeterministic_from: int | None = None
    position_dependent: bool | None = None
    depends_on_other_rows: bool | None = None
    output: Output | None = None
    fingerprint: Fingerprint | None = None
    accuracy: tuple[Accuracy, ...] = ()
    # Why the task's own reference could not be used.
    reference_error: str | None = None
    remedies: tuple[Remedy, ...] = ()
    failed_remedies: tuple[Remedy, ...] = ()

    @property
    def summary(self) -> str:
        """The findings in a few sentences."""
        return phrases.series(self)

    def __repr__(self) -> str:
        return self.summary


@dataclass(frozen=True, kw_only=True)
class Crossing(Difference):
    """Two series that differ in one setting. The difference is the largest at the sizes in `gaps`."""

    axis: str
    values: tuple[Any, Any]
    series: tuple[str, str]
    status: str
    reason: str | None = None
    also_differs: tuple[str, ...] = ()
    # The axis could not be read back on one side, so "same" does not show that it has no effect.
    unverified: bool = False
    # Both sides gave their own bits again in another process. Until then the axis is not blamed.
    repeated: bool = False
    compared: Ranges = ()
    differs: Ranges = ()
    # (size, largest absolute difference) wherever both outputs were fetched.
    gaps: tuple[tuple[int, float], ...] = ()
    # For an iteration: "bounded" or "grows".
    growth: str | None = None
    cause: Cause | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Results:
    """A sweep: the whole of its results.json."""

    format: int = FORMAT
    id: str
    name: str = ""
    question: str | None = None
    created: str | None = None
    version: str | None = None
    complete: bool
    # Series that are planned and have not run yet.
    pending: int = 0
    seed: int = 0
    sizes: Ranges = ()
    hardware: dict[str, Hardware]
    series: tuple[Series, ...]
    crossings: tuple[Crossing, ...]

    def __repr__(self) -> str:
        return phrases.results(self)
