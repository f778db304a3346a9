"""What is known of a command's runs: each step in brief, one step in full, and where two runs part."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from bitsweep.protocol.evidence import Evidence
from bitsweep.protocol.experiments import Experiment, Seen
from bitsweep.protocol.explaining import ScriptParts, Shape, Step
from bitsweep.protocol.reasons import Reason
from bitsweep.protocol.request import Request
from bitsweep.results import Difference

# "setup" comes before the first forward pass, and "between" is any other code outside the three passes.
Phase = Literal["setup", "forward", "backward", "optimizer", "between"]
# The values of a step that are compared. An optimizer's step has all but "output", and a module's call has
# "start" and "output". "start" is the weights before it, "weights" those after it, and "state" the optimizer's.
Quantity = Literal["start", "gradients", "weights", "state", "output"]


def without_files(digest: str) -> str:
    """Give a step's own digest. The last step's is followed by a plus and that of the files that the run left."""
    return digest.partition("+")[0]


def of_files(digest: str) -> str:
    return digest.partition("+")[2]


@dataclass(frozen=True, kw_only=True)
class RunFacts:
    """What the second pass needs of a command's series, besides its digests."""

    # Packed, by step: a fixed choice of the weights after it or, with no optimizer, of the module's output.
    samples: dict[int, str] = field(default_factory=dict)
    # Packed: a few sums of those values at each of the first steps, by which a leap in the gap is found; and the
    # optimizer's numbers there, folded into one.
    sketches: str | None = None
    # Packed: a fixed choice of the values of each file that is compared. And those files' digests.
    files: str | None = None
    file_digests: dict[str, str] = field(default_factory=dict)
    # Some Python process of it imported torch.
    uses_torch: bool = False


@dataclass(frozen=True, kw_only=True)
class Read:
    """A tensor that an operator reads."""

    name: str
    digest: str
    # The operator that last wrote its memory, by its place in the trace. None if none did since the step began.
    writer: int | None = None


@dataclass(frozen=True, kw_only=True)
class Traced:
    """One call of an operator."""

    step: Step
    phase: Phase
    # How many calls came before it in the step, those that were left out of the trace included.
    index: int
    # A compiled graph is one call. A collective's result comes later, so it has no digest.
    kind: Literal["plain", "random", "compiled", "collective"] = "plain"
    # A DataLoader ran it, as it made a batch.
    loads: bool = False
    reads: tuple[Read, ...] = ()
    shapes: tuple[Shape, ...] = ()
    types: tuple[str, ...] = ()
    # Its arguments that are no tensors, as Python writes them.
    numbers: dict[str, str] = field(default_factory=dict)
    # For one that draws random values: a digest of the generator's state before it.
    generator: str | None = None
    outputs: str = ""


@dataclass(frozen=True, kw_only=True)
class Replayed:
    """One operator, run again inside the script on copies of its inputs."""

    # Packed: its outputs, or a fixed choice of their values if they are large.
    output: str
    # Packed: a smaller choice of them under each experiment, the plain one included. None if it did not apply.
    experiments: tuple[tuple[Experiment, str | None], ...]
    seen: Seen
    dtype: str
    # The call as `torch.save` wrote it, in base64, and a digest of its inputs with their strides. Or why there is none.
    call: str | None = None
    call_digest: str = ""
    no_call: Reason | None = None
    # The interpreter that ran it, and the SHA-256 of its outputs as a script prints it.
    python: str = ""
    printed: str = ""


@dataclass(frozen=True, kw_only=True)
class Inside:
    """One process's view of one step."""

    rank: int
    # Packed, by `Quantity`: a fixed choice of each tensor's values.
    values: dict[str, str] = field(default_factory=dict)
    # The operators that the step's result depends on, in order.
    trace: tuple[Traced, ...] | None = None
    no_trace: Reason | None = None
    # A digest of the indices of each batch that a DataLoader has asked for, from the start of the run.
    batches: tuple[str, ...] = ()
    has_workers: bool = False
    replayed: Replayed | None = None


@dataclass(frozen=True, kw_only=True)
class Look:
    """How to look at one step. The one after a run's last is all that follows it, up to the exit."""

    step: int
    trace: bool = False
    # Before the step, each weight moves by about this part of itself.
    nudge: float = 0
    # The rank and the `index` of an operator to run again.
    replay: tuple[int, int] | None = None


@dataclass(frozen=True, kw_only=True)
class Looked:
    # By rank.
    processes: tuple[Inside, ...] = ()
    # The first step whose digest is not the one that was measured, if the run was not nudged and there is one.
    broke_at: int | None = None
    # For a replay: a script that has given the operator's bits here, or why there is none.
    script: ScriptParts | None = None
    no_script: Reason | None = None


@dataclass(frozen=True, kw_only=True)
class LookRequest(Request[Looked]):
    """Run a command again as far as one step, and look at that."""

    # Each run is a new process, so it may come from the probe that measured it.
    probe_group = "measuring"

    kind: Literal["look"] = "look"
    look: Look
    steps_by: str
    # The measured digests up to the step and, if that follows the last, those of the files.
    digests: tuple[str, ...]
    files: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class LookedAhead:
    """A look that a machine which cannot join took unasked, since it cannot be asked later."""

    series: str
    look: Look
    looked: Looked


OriginKind = Literal[
    # It gives other bits from equal inputs.
    "arithmetic",
    "compiled",
    "collective",
    # It draws from a generator in another state, or turns the same random bits into other values.
    "generator",
    "same_generator",
    # A number among its arguments differs.
    "argument",
    # It reads other values, which no traced operator made: or another part of values that are equal.
    "outside",
    "other_part",
    # From here on the sides run other operators, or on other shapes.
    "operators",
]


@dataclass(frozen=True, kw_only=True)
class Origin:
    """A place in a step at which a difference enters."""

    kind: OriginKind
    step: Step
    phase: Phase
    rank: int
    index: tuple[int, int]
    shapes: tuple[Shape, ...] = ()
    # The argument or input that differs, and a number's two values.
    name: str | None = None
    values: tuple[Any, Any] | None = None
    # For "operators": what the second side runs in its place. None if that side has no more.
    other: Step | None = None
    other_shapes: tuple[Shape, ...] = ()
    other_types: tuple[str, str] | None = None
    # For "operators": the first side has no more, so `step` is the second's.
    second_only: bool = False


Suspect = Literal["seed", "data", "start", "operators"]


@dataclass(frozen=True, kw_only=True)
class Jump:
    """A later step at which the gap between two runs leaps by a factor or, with none, their optimizers' numbers differ."""

    step: int
    factor: float | None = None
    # The first thing in it that is no arithmetic. With `looked`, None means that there is none.
    origin: Origin | None = None
    other_order: bool = False
    looked: bool = False


@dataclass(frozen=True, kw_only=True)
class Parted:
    """Where and why two runs of a command part."""

    kind: Literal["parted"] = "parted"
    step: int
    # Every step agrees, and these files differ. Or one run has no such step.
    files: tuple[str, ...] = ()
    # Those of them that only the first and only the second side writes.
    only_files: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())
    lengths: tuple[int, int] | None = None
    # The first difference, and the first that is not an operator's own arithmetic, if that is another.
    first: Origin | None = None
    suspect: Origin | None = None
    no_origin: Reason | None = None
    # How the first one's outputs differ, and whether that was measured on a part of them.
    difference: Difference | None = None
    replay: Evidence | None = None
    # What an experiment has ruled out, as far as this step.
    ruled_out: tuple[Suspect, ...] = ()
    other_start: bool = False
    other_order: bool = False
    # Only one side loads its data in workers.
    other_workers: bool = False
    # How many processes take steps on each side.
    ranks: tuple[int, int] = (1, 1)
    # For each quantity that differs: the root mean square of the difference, over that of the values.
    gaps: dict[str, float] = field(default_factory=dict)
    jump: Jump | None = None
    script: str | None = None
    no_script: Reason | None = None
