"""What passes between the driver and a probe about measuring."""

from __future__ import annotations

from dataclasses import dataclass

from bitsweep.results import Series


@dataclass(frozen=True, kw_only=True)
class Ask:
    """What a "sample" job should run. The outputs at `fetch`, a part of `sizes`, come back whole."""

    # At each size, trials come back while they fit in the first figure, and the first trial if it fits in the second.
    SMALL_OUTPUTS = 2**20
    LARGEST_OUTPUT = 64 * 2**20

    sizes: tuple[int, ...]
    trials: tuple[int, ...]
    max_size: int
    fetch: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Sample:
    inputs_digest: str
    arguments_digest: str
    digests: dict[int, str]
    outputs: dict[int, str]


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


@dataclass(frozen=True, kw_only=True)
class Observation:
    series: Series
    footprint: Footprint = Footprint()
    # The infrastructure failed and the task did not, so `resume` runs it again.
    lost: bool = False
