"""The records of results.json. Their field names are the file's, and stay in every later release."""

from __future__ import annotations

import pkgutil
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from bitsweep.core import ranges
from bitsweep.core.ranges import Ranges

# Adding a field with a default keeps the format. Anything else needs a new number and a migration.
FORMAT = 1

# Best first: a series takes its worst threshold's.
Verdict = Literal["not_compared", "no_change", "rounding", "undetermined", "not_rounding", "nondeterministic"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
Status = Literal["ok", "unsupported", "failed"]
CrossingStatus = Literal["same", "differs", "inputs_differ", "nondeterministic", "not_compared"]
Search = Literal["exhaustive", "adaptive"]
Reference = Literal["exact", "task", "float64"]
Growth = Literal["bounded", "grows"]


def _in_words(function: str, record: object) -> str:
    """Sentences are made from these records, so their module is looked up by name and only when one is printed."""
    return str(pkgutil.resolve_name(f"bitsweep.text.phrases:{function}")(record))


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
    verdict: Verdict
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
    """The first trial's error at one size."""

    size: int
    reference: Reference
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
    status: Status
    reason: str | None = None
    traceback: str | None = None
    verdict: Verdict | None = None
    evidence: str | None = None
    # The facts that `evidence` puts in words. Its keys may change between releases.
    evidence_details: dict[str, Any] = field(default_factory=dict)
    label: str = "batch size"
    # The size counts the steps of an iteration.
    iterates: bool = False
    trials: int = 0
    search: Search = "exhaustive"
    measured: Ranges = ranges.EMPTY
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
        return _in_words("series_summary", self)

    def __repr__(self) -> str:
        return self.summary


@dataclass(frozen=True, kw_only=True)
class Crossing(Difference):
    """Two series that differ in one setting. The difference is the largest at the sizes in `gaps`."""

    axis: str
    values: tuple[Any, Any]
    series: tuple[str, str]
    status: CrossingStatus
    reason: str | None = None
    also_differs: tuple[str, ...] = ()
    # The axis could not be read back on one side, so "same" does not show that it has no effect.
    unverified: bool = False
    # Both sides gave their own bits again in another process.
    repeated: bool = False
    # This axis, and nothing else, was shown to change the bits.
    blamed: bool = False
    compared: Ranges = ranges.EMPTY
    differs: Ranges = ranges.EMPTY
    # (size, largest absolute difference) wherever both outputs were fetched.
    gaps: tuple[tuple[int, float], ...] = ()
    # Of the gap between two iterations.
    growth: Growth | None = None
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
    sizes: Ranges = ranges.EMPTY
    hardware: dict[str, Hardware]
    series: tuple[Series, ...]
    crossings: tuple[Crossing, ...]

    def __repr__(self) -> str:
        return _in_words("sweep_summary", self)
