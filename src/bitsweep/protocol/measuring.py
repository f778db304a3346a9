"""What passes between the driver and a probe to measure a series, and to run parts of it again."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from bitsweep.protocol.commands import RunFacts
from bitsweep.protocol.evidence import Evidence
from bitsweep.protocol.experiments import Experiment, Seen
from bitsweep.protocol.request import Request
from bitsweep.protocol.setbacks import Setback
from bitsweep.protocol.variation import VariationFacts
from bitsweep.results import Series

# At each fetched size, trials come back while they fit in the first figure, and the first trial if it fits
# in the second. Both are in bytes.
SMALL_OUTPUTS = 2**20
LARGEST_OUTPUT = 64 * 2**20


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """What the driver must know of a series to plan its crossings. Sizes are one trial's, at the largest size."""

    input_bytes: int = 0
    # The part of those that is sliced to the size.
    sliced_bytes: int = 0
    output_bytes: int = 0
    # The inputs less what the function's closure holds, which two variants may arrange differently.
    arguments_digest: str | None = None
    # The trials that ran, by number: those with the inputs of an earlier one did not.
    trials: tuple[int, ...] = ()
    iterates: bool = False
    # The output is empty or all NaN, so that agreeing with another shows nothing.
    vacuous: bool = False
    # The further trials that found rare changes: each repeats one row, given as (trial's index, row).
    sensitive: tuple[tuple[int, int], ...] = ()
    # A call changes its weights or arguments, or it is not known that none does.
    restores: bool = True


@dataclass(frozen=True, kw_only=True)
class Observation:
    """A series as its probe measured it. The evidence is kept beside it as facts, and put in words when read."""

    series: Series
    footprint: Footprint = Footprint()
    evidence: Evidence | None = None
    threshold_evidence: dict[int, Evidence] = field(default_factory=dict)
    variation: VariationFacts | None = None
    # The infrastructure failed and the task did not, so `resume` runs it again.
    lost: bool = False
    # Its interpreter lacks xxhash.
    hashes_slowly: bool = False
    run: RunFacts | None = None


@dataclass(frozen=True, kw_only=True)
class MeasureRequest(Request[Observation]):
    """Measure the series at every size, and judge its thresholds."""

    probe_group = "measuring"

    kind: Literal["measure"] = "measure"
    # What ended its earlier probes.
    setbacks: tuple[Setback, ...] = ()


@dataclass(frozen=True)
class Wanted:
    """An experiment at one size, on one trial, by its number."""

    size: int
    trial: int
    experiment: Experiment


@dataclass(frozen=True)
class Answer:
    wanted: Wanted
    # Packed. None if the experiment does not apply, or raised.
    output: str | None = None
    seen: Seen = field(default_factory=Seen)


@dataclass(frozen=True)
class Sketch:
    """A few numbers that stand for one output."""

    # A digest of its shapes, its integers and text, and the places of its NaNs and infinities.
    form: str
    # For each float field: its largest magnitude, and then a few sums of its values.
    floats: tuple[tuple[float, ...], ...]


@dataclass(frozen=True, kw_only=True)
class SamplePlan:
    """Some sizes and trials of a series. The outputs at `fetch`, a part of `sizes`, come back whole."""

    sizes: tuple[int, ...]
    trials: tuple[int, ...]
    max_size: int
    fetch: tuple[int, ...] = ()
    # Sizes at which the first trial's output is sketched.
    sketch: tuple[int, ...] = ()
    experiments: tuple[Wanted, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Sample:
    """What running a `SamplePlan` gave, by size. A size that raised has an error in place of a digest."""

    inputs_digest: str
    arguments_digest: str
    digests: dict[int, str]
    outputs: dict[int, str] = field(default_factory=dict)
    errors: dict[int, str] = field(default_factory=dict)
    sketches: dict[int, Sketch] = field(default_factory=dict)
    answers: tuple[Answer, ...] = ()


@dataclass(frozen=True, kw_only=True)
class SampleRequest(Request[tuple[Sample, ...]]):
    """Run each plan, in another process than the one that measured the series."""

    probe_group = "repeating"

    kind: Literal["sample"] = "sample"
    plans: tuple[SamplePlan, ...]
