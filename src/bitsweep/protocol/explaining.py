"""What a probe finds out about a threshold or one side of a crossing. The driver puts it in words."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from bitsweep.protocol.reasons import Reason
from bitsweep.protocol.request import Request
from bitsweep.protocol.runtimes import CodeAtThreshold, Departure

Shape = tuple[int, ...]
Batches = tuple[tuple[int, int], ...]


@dataclass(frozen=True, kw_only=True)
class Step:
    """One call of an operator. It is the same step at another size or under another setting."""

    operator: str
    # The innermost module that was running: its path from the model, and its class.
    module: str | None = None
    module_class: str | None = None
    # The innermost line outside the framework, and the innermost in the task's own files if that is another.
    source: str | None = None
    # It is no part of the step's identity, since two variants may call one model from different lines.
    caller: str | None = field(default=None, compare=False)
    # How many times this had happened before.
    count: int = 0


@dataclass(frozen=True, kw_only=True)
class Place:
    """Where two runs part. `step` is to blame only if `inputs_agree`."""

    step: Step | None = None
    inputs_agree: bool = False
    # Its arguments that only one side passes, such as a mask.
    one_sided: tuple[str, ...] = ()
    # One of its operands is larger at the larger size.
    operands_grow: bool = False
    # The operators that only one side runs, just before `step` or the end.
    only: tuple[tuple[Step, ...], tuple[Step, ...]] = ((), ())
    # Its inputs agree only once earlier differences, too small to account for the output's, are undone.
    after_undoing: bool = False
    # Later steps that differ on equal inputs too, and whether undoing them all makes the outputs equal.
    others: tuple[Step, ...] = ()
    complete: bool = False
    # Why there is no place.
    reason: Reason | None = None

    @property
    def layers(self) -> tuple[str, ...]:
        """The modules that give other bits from equal inputs, by their path in the model."""
        steps = (self.step, *self.others) if self.step and self.inputs_agree else ()
        return tuple(dict.fromkeys(step.module for step in steps if step.module is not None))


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
    reason: Reason | None = None


@dataclass(frozen=True, kw_only=True)
class Grouping:
    """The shape of a sum's tree of additions.

    "lanes" is `blocks` runs of terms, in each of which `lanes` interleaved accumulators add in sequence: one
    lane in one block is a plain loop. "reordered" is one accumulator that takes the terms out of order.
    """

    kind: Literal["lanes", "formula", "reordered", "pairwise", "irregular"]
    lanes: int = 1
    blocks: int = 1
    # The blocks' length, where all but the last share one.
    block_length: int | None = None
    # Terms that lie in no lane.
    left_over: int = 0
    # A short sum written out, such as "((0+2)+1)+bias".
    formula: str | None = None
    partial_sums: int | None = None
    in_float64: bool = False


@dataclass(frozen=True, kw_only=True)
class Order:
    """How one output value's terms are added. `reason` says why that is not known, or not verified."""

    grouping: Grouping | None = None
    terms: int = 0
    fused: bool | None = None
    # Replaying it in NumPy gave the same bits.
    verified: bool = False
    # Equal for equal trees, which the same grouping may not be.
    digest: str | None = None
    # For a long sum: its relative error, and how far fusing or not moves it, on the same scale.
    error: float | None = None
    fusing_moves: float | None = None
    reason: Reason | None = None


@dataclass(frozen=True, kw_only=True)
class Side:
    """The operator to blame, or else the whole call, on one side."""

    shapes: tuple[Shape, ...] = ()
    # What the operator calls the operand of each shape, where that is known.
    operands: tuple[str, ...] = ()
    kernel: Kernel = Kernel()
    # For a crossing, one for each of a few output values, since a side cannot tell which ones differ.
    orders: tuple[Order, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ScriptParts:
    """Code that defines `compute(seed, size)` under one series' settings, without bitsweep. The probe has run it."""

    environment: dict[str, str | None]
    python: str | None
    imports: str
    setup: str
    blocks: tuple[str, ...]
    # For a threshold: a seed from which it showed the difference.
    seed: int = 0
    # For one side of a crossing: the digest of what it computed from each seed.
    digests: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ThresholdQuestion:
    previous: int
    size: int
    # If not, the blame passes over the rounding that comes before the real difference.
    may_be_rounding: bool


@dataclass(frozen=True, kw_only=True)
class ThresholdFacts:
    place: Place
    sides: tuple[Side, ...] = ()
    code: CodeAtThreshold | None = None
    # On each side, the (texts, padded length) of each batch that a tokenizer made.
    batches: tuple[Batches, Batches] | None = None
    script: ScriptParts | None = None
    no_script: Reason | None = None


@dataclass(frozen=True, kw_only=True)
class ThresholdRequest(Request[dict[int, ThresholdFacts]]):
    """Find the facts behind some thresholds, by size."""

    probe_group = "repeating"
    needs_same_inputs = True

    kind: Literal["thresholds"] = "thresholds"
    thresholds: tuple[ThresholdQuestion, ...]
    # As in the series' footprint.
    sensitive: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True, kw_only=True)
class StepDigests:
    step: Step
    inputs: str
    outputs: str
    shapes: tuple[Shape, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Trace:
    """One trial at one size: the digest of its output, and of each step or else why it has none."""

    output: str
    steps: tuple[StepDigests, ...] = ()
    reason: Reason | None = None


@dataclass(frozen=True, kw_only=True)
class TraceRequest(Request[dict[int, tuple[Trace, ...]]]):
    """Trace every trial at each size, so that the driver can find where two series part."""

    probe_group = "repeating"
    needs_same_inputs = True

    kind: Literal["traces"] = "traces"
    sizes: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class SideQuestion:
    """What a crossing asks of one side: about `step` or, if that is None, about the whole call."""

    size: int
    trial: int = 0
    step: Step | None = None
    # An output field that differs, if one is known to.
    field: str | None = None
    # The sides have other runtimes, so each says where its own parts from eager code.
    against_eager: bool = False
    may_be_rounding: bool = True


@dataclass(frozen=True, kw_only=True)
class SideFacts:
    side: Side | None
    departure: Departure | None = None
    script: ScriptParts | None = None
    no_script: Reason | None = None


@dataclass(frozen=True, kw_only=True)
class SideRequest(Request[tuple[SideFacts, ...]]):
    """Answer each question about this series' side of a crossing."""

    probe_group = "repeating"
    needs_same_inputs = True

    kind: Literal["sides"] = "sides"
    questions: tuple[SideQuestion, ...]
