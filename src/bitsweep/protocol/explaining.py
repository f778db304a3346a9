"""What a probe finds out about a threshold or one side of a crossing. The driver puts it in words."""

from __future__ import annotations

from dataclasses import dataclass

Shape = tuple[int, ...]

NOT_A_SUM = "it is not a plain sum of values or of products"


@dataclass(frozen=True, kw_only=True)
class Step:
    """One call of an operator. It is the same step at another size or under another setting."""

    operator: str
    # The innermost module that was running: its path from the model, and its class.
    module: str | None = None
    module_class: str | None = None
    # The innermost line outside torch, and the innermost in the task's own files if that is another.
    source: str | None = None
    caller: str | None = None
    # How many times this had happened before.
    count: int = 0


@dataclass(frozen=True, kw_only=True)
class Place:
    """Where two runs part. `step` is to blame only if `inputs_agree`."""

    step: Step | None = None
    inputs_agree: bool = False
    # Its arguments that only one side passes, such as a mask.
    one_sided: tuple[str, ...] = ()
    # The operators that only one side runs, just before `step` or the end.
    only: tuple[tuple[Step, ...], tuple[Step, ...]] = ((), ())
    # Its inputs agree only once earlier differences, too small to account for the output's, are undone.
    after_undoing: bool = False
    # Later steps that differ on equal inputs too, and whether undoing them all makes the outputs equal.
    others: tuple[Step, ...] = ()
    complete: bool = False
    # Why there is no place.
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """What ran, most telling name first. `reason` says why a name is missing."""

    names: tuple[str, ...] = ()
    # Every name that was sampled at all. One that a side lacks here does not run there.
    seen: tuple[str, ...] = ()
    library: str | None = None
    backend: str | None = None
    # The call had further threads, which were not sampled.
    threaded: bool = False
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Order:
    """How one output value's terms are added. `reason` says why that is not known, or not verified."""

    words: str | None = None
    terms: int = 0
    fused: bool | None = None
    # Replaying it in NumPy gave the same bits.
    verified: bool = False
    # Equal for equal trees, which the same words may not be.
    digest: str | None = None
    # For a long sum: its relative error, and how far fusing or not moves it, on the same scale.
    error: float | None = None
    fusing_moves: float | None = None
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Side:
    """The operator to blame, or else the whole call, on one side."""

    shapes: tuple[Shape, ...] = ()
    kernel: Kernel = Kernel()
    # For a crossing, one for each of a few output values, since a side cannot tell which ones differ.
    orders: tuple[Order, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ThresholdFacts:
    size: int
    place: Place
    sides: tuple[Side, ...] = ()
    # Text that was run, and showed a difference.
    script: str | None = None


@dataclass(frozen=True, kw_only=True)
class Traced:
    """A step, with the digests of its inputs and outputs."""

    step: Step
    inputs: str
    outputs: str


@dataclass(frozen=True, kw_only=True)
class Trace:
    """One trial at one size. `steps` is empty where the framework or the workload cannot be traced."""

    output: str
    steps: tuple[Traced, ...] = ()
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Listing:
    """Code that defines `compute(seed, size)` under one series' settings, without bitsweep."""

    environment: dict[str, str | None]
    python: str | None
    imports: str
    setup: str
    blocks: tuple[str, ...]
    # For one side of a crossing: the digest of what it computed from each seed.
    digests: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Question:
    """What a crossing asks of one side: about `step` or, if that is None, about the whole call."""

    size: int
    trial: int = 0
    step: Step | None = None
    # An output field that differs, if one is known to.
    field: str | None = None


@dataclass(frozen=True, kw_only=True)
class Account:
    """The answer to a `Question`."""

    side: Side
    listing: Listing | None = None
