"""The records of results.json. Their field names are the file's, and stay in every later release.

results.schema.json is generated from this module. A class's docstring, and the comment above a field, are
their descriptions there.
"""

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
    """Call a function of text/reprs.py. That module imports this one, so it is looked up when it is needed."""
    return str(pkgutil.resolve_name(f"bitsweep.text.reprs:{function}")(record))


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """What the nodes of one hardware class share."""

    cpu: str
    gpu: str | None = None
    # The GPU driver's version.
    driver: str | None = None
    instructions: tuple[str, ...] = ()
    python: str | None = None
    # Versions by name.
    libraries: dict[str, str] = field(default_factory=dict)
    # Environment variables that bear on numerics.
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
class Flip:
    """The first entry of an integer, boolean or text field that differs."""

    field: str
    # Where the field has rows, the row comes first.
    index: tuple[int, ...]
    values: tuple[Any, Any]
    # Each side's gap between its top two scores. None unless the output holds the scores.
    margins: tuple[float, float] | None = None


@dataclass(frozen=True, kw_only=True)
class LogProbGaps:
    """How two sides' log-probabilities of the same tokens differ, in nats, where the gap is largest."""

    # Over the tokens: the largest and the mean absolute gap.
    largest: float
    mean: float
    # The KL divergence of the second side from the first, KL(first || second), over the vocabulary; a mean over positions.
    kl: float
    # The row and position of the earliest token whose log-probability differs. None if only other tokens' do.
    first: tuple[int, ...] | None = None
    # How many tokens were compared.
    tokens: int


@dataclass(frozen=True, kw_only=True)
class Compilation:
    """A size at which torch.compile changed the code that runs, with sizes met in rising order."""

    size: int
    # It compiled for these shapes alone, or with dynamic shapes; it reached its recompile limit, and runs what it has no
    # code for eagerly; or it had been compiled before the series began.
    kind: Literal["static", "dynamic", "limit", "earlier"]


@dataclass(frozen=True, kw_only=True)
class Difference:
    """How two outputs differ. `dtypes`, `nonfinite` and `shapes` hold both sides, and are None where they agree."""

    # The output fields that changed.
    fields: tuple[str, ...] = ()
    # The largest finite difference between floats. Those computed after a flip are not compared.
    max_abs: float | None = None
    # The largest, over the fields, of a field's difference over (its largest magnitude times its type's epsilon).
    max_eps: float | None = None
    # That figure by field, where several float fields changed.
    eps_by_field: dict[str, float] | None = field(default=None, hash=False)
    # A float type, narrower than the output's, that was seen to compute it. The eps are then this type's.
    computed_in: str | None = None
    # The largest difference in units in the last place.
    max_ulp: int | None = None
    argmax_flips: bool | None = None
    # Both sides' output dtypes, where they differ.
    dtypes: tuple[str, str] | None = None
    # Both sides' counts of non-finite values, where they differ.
    nonfinite: tuple[int, int] | None = None
    # Both sides' shapes of the first field whose shape changed. A side that lacks the field has None.
    shapes: tuple[tuple[int, ...] | None, tuple[int, ...] | None] | None = None
    flip: Flip | None = None
    # For a flipped token: the largest difference in its row's scores, up to and including its own step.
    moved_before_flip: float | None = None
    # For a flipped token: its row's text on each side, where the output holds one text a row.
    texts: tuple[str, str] | None = None
    # Where the output holds tokens, and a field named `logprobs` with a distribution for each.
    logprobs: LogProbGaps | None = None
    # Rounding has grown to the size of the output, through an ill-conditioned step or a near tie.
    amplified: bool = False


@dataclass(frozen=True, kw_only=True)
class Threshold(Difference):
    """A size whose bits differ from the previous measured size's: the change lies in (previous, size]."""

    size: int
    previous: int
    # The first and last row that changed.
    rows: tuple[int, int] | None = None
    verdict: Verdict
    evidence: str | None = None
    cause: Cause | None = None


@dataclass(frozen=True, kw_only=True)
class Variation(Difference):
    """How the same call differs from run to run. The figures are the largest seen at `size`."""

    size: int
    # Each process repeats its own bits, and another process gives others.
    between_processes: bool = False
    # Seeding Python's, NumPy's and the framework's generators before each call stops it. None is untried.
    seed_missing: bool | None = None
    # The first operator that varies on equal inputs, if one was found.
    operator: str | None = None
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
    """The first trial's error at one size. `reference` is "exact", "task" or "float64", its own code widened."""

    size: int
    reference: Reference
    # The largest error over the reference's largest magnitude.
    max_rel: float
    # The largest absolute error.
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
    """A size that raised."""

    size: int
    message: str


@dataclass(frozen=True, kw_only=True)
class Output:
    """A series' output at its largest size, in the first trial."""

    # By output field.
    dtypes: dict[str, str]
    values: int
    # How many values are infinite or NaN.
    nonfinite: int
    # The parts that are no array, number or text, and so were not compared. None where release 0.1.0 measured it.
    passed_over: tuple[str, ...] | None = None
    # The integer, boolean and text fields that were compared between sizes.
    discrete: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Command:
    """How a series whose task is a command ran."""

    # As typed, with their placeholders.
    arguments: tuple[str, ...]
    # What a step is: an optimizer's step, a call of an outermost module, or the whole run.
    step: Literal["optimizer", "module", "run"]
    # How many of its processes took steps.
    ranks: int = 1
    # bitsweep ended it at the last step that was asked for.
    stopped: bool = False
    # A run that was not watched wrote the same arrays. False where there were none to compare.
    undisturbed: bool = False
    # Settings that the command itself changed. `effective` has what it ran with at its first step.
    overridden: tuple[str, ...] = ()
    # Entries of its files that differ from run to run and are no arrays, such as timings. They were not compared.
    unsteady: tuple[str, ...] = ()
    # Its files that hold no array, such as logs. Where it has steps, they are not compared.
    passed_over: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True, repr=False)
class Series:
    """One task under one combination of settings on one hardware class, measured at every size."""

    id: str
    task: str
    # A key of the sweep's hardware. None where no class can run the series.
    hardware: str | None = None
    # The GPU that it ran on, as its framework names it.
    gpu: str | None = None
    # Versions by name, as the probe loaded them.
    libraries: dict[str, str] = field(default_factory=dict)
    # Framework, device, dtype, threads and the requested values that apply.
    settings: dict[str, Any]
    # What was read back, defaults included.
    effective: dict[str, Any] = field(default_factory=dict)
    # Settings that could not be read back, or that may not have reached the code that did the work.
    unverified: tuple[str, ...] = ()
    # What `bitsweep.invariant()`, where it is on, does not cover of the task's function.
    uncovered: tuple[str, ...] = ()
    # What the call used to reach another process, such as "a socket".
    other_process: str | None = None
    # What bitsweep cast to the series' dtype, such as "float32 weights".
    casts: tuple[str, ...] = ()
    compilations: tuple[Compilation, ...] = ()
    status: Status
    # Why the series is unsupported or failed.
    reason: str | None = None
    traceback: str | None = None
    # Its worst threshold's. None unless the status is ok.
    verdict: Verdict | None = None
    evidence: str | None = None
    # The facts that `evidence` puts in words. Its keys may change between releases.
    evidence_details: dict[str, Any] = field(default_factory=dict)
    # What size means for this task.
    label: str = "batch size"
    # The size counts the steps of an iteration.
    iterates: bool = False
    # None unless the task is a command.
    command: Command | None = None
    trials: int = 0
    search: Search = "exhaustive"
    # The sizes that ran.
    measured: Ranges = ranges.EMPTY
    # Single sizes that raised.
    errors: tuple[SizeError, ...] = ()
    # Where memory ran out: the largest size that ran. None above the first that did not fit was tried.
    largest_that_fits: int | None = None
    # Of the inputs and parameters of all trials, at the largest size.
    inputs_digest: str | None = None
    # Of the outputs of all trials, by size. Sizes that do not repeat their bits have none.
    digests: dict[int, str] = field(default_factory=dict)
    pattern: Pattern | None = None
    thresholds: tuple[Threshold, ...] = ()
    # The first class agrees with the largest size, the next with the largest size left, and so on. Measured
    # sizes in none belong to further, unlisted classes.
    bit_classes: tuple[Ranges, ...] = ()
    # The first size at which a repeated call gave other bits.
    nondeterministic_from: int | None = None
    variation: Variation | None = None
    # Whether a row's bits depend on its position. None is unmeasured.
    position_dependent: bool | None = None
    # Whether a row's bits depend on the other rows' values. None is unmeasured.
    depends_on_other_rows: bool | None = None
    output: Output | None = None
    fingerprint: Fingerprint | None = None
    accuracy: tuple[Accuracy, ...] = ()
    # Why the task's own reference could not be used.
    reference_error: str | None = None
    # Those that were tried and worked.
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
    # The ids of the two series.
    series: tuple[str, str]
    status: CrossingStatus
    reason: str | None = None
    # Other effective differences, so that the axis alone cannot be blamed.
    also_differs: tuple[str, ...] = ()
    # The axis could not be read back on one side, so "same" does not show that it has no effect.
    unverified: bool = False
    # Both sides gave their own bits again in another process.
    repeated: bool = False
    # This axis, and nothing else, was shown to change the bits.
    blamed: bool = False
    compared: Ranges = ranges.EMPTY
    differs: Ranges = ranges.EMPTY
    # [size, largest absolute difference] wherever both outputs were fetched.
    gaps: tuple[tuple[int, float], ...] = ()
    # For an iteration: bounded or grows.
    growth: Growth | None = None
    # For one that differs: the worst verdict among the sizes in `judged`. None until the controls have run.
    verdict: Verdict | None = None
    evidence: str | None = None
    # Where the controls ran: where it starts, and where it is largest. The size that gave the verdict is last.
    judged: tuple[int, ...] = ()
    cause: Cause | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Results:
    """A sweep: the whole of its results.json. Later releases may add fields to format 1, and never remove or change one."""

    # Readers refuse a number that they do not know.
    format: int = FORMAT
    id: str
    # The sweep file's name.
    name: str = ""
    # The question that the sweep file asks.
    question: str | None = None
    # When the sweep started, in ISO 8601.
    created: str | None = None
    # The bitsweep release that planned it.
    version: str | None = None
    # Whether the sweep finished, with no series failed.
    complete: bool
    # Series that are planned and have not run yet.
    pending: int = 0
    seed: int = 0
    # The sizes asked for or, for a command, the steps that were taken.
    sizes: Ranges = ranges.EMPTY
    # Hardware classes by id.
    hardware: dict[str, Hardware]
    series: tuple[Series, ...]
    crossings: tuple[Crossing, ...]

    def __repr__(self) -> str:
        return _in_words("sweep_summary", self)
