"""The records that pass between the driver, the probes and the journal."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from bitsweep.ranges import Ranges
from bitsweep.results import FORMAT, Cause, Crossing, Hardware, Remedy, Series


@dataclass(frozen=True, kw_only=True)
class TaskRef:
    """Where a task is, and the SHA-256 of it and of its neighbours by path under `root`."""

    name: str
    module: str
    function: str
    root: str
    # The task's own file under `root`. None for an installed module, which does not travel.
    path: str | None
    files: dict[str, str]
    bundled: bool = False


@dataclass(frozen=True, kw_only=True)
class Point:
    """One task under one combination of settings, after folding: a series, less its hardware class."""

    task: str
    settings: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Link:
    """A crossing to draw, between two entries of `Plan.points`."""

    axis: str
    values: tuple[Any, Any]
    points: tuple[int, int]


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A validated sweep. It is the first record of its journal."""

    format: int = FORMAT
    id: str
    name: str
    question: str | None = None
    created: str
    version: str
    tasks: dict[str, TaskRef]
    points: tuple[Point, ...]
    links: tuple[Link, ...]
    sizes: Ranges
    search: str
    trials: int
    seed: int
    timeout: float
    explain: bool = False
    # Names of the hardware classes to run on; all of them if empty.
    hardware: tuple[str, ...] = ()
    cluster: dict[str, Any] = field(default_factory=dict)
    mlflow: dict[str, Any] = field(default_factory=dict)
    # The composed config as YAML, with secrets hidden.
    config: str = ""


@dataclass(frozen=True, kw_only=True)
class Job:
    """One request to a probe about one series. `kind` picks its handler in `bitsweep.probe.serve`."""

    kind: str
    series: str
    hardware: str
    task: TaskRef
    settings: dict[str, Any]
    sizes: Ranges
    search: str
    trials: int
    seed: int
    timeout: float
    payload: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Answer:
    """How a job ended: "ok" with its handler's `value`, "unsupported", "failed", or "lost" with its node."""

    status: str
    value: Any = None
    reason: str | None = None
    traceback: str | None = None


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
class ClassSeen:
    id: str
    hardware: Hardware
    # It came from a machine that cannot join, so no job can be sent to it.
    offline: bool = False


@dataclass(frozen=True, kw_only=True)
class Observation:
    series: Series
    footprint: Footprint = Footprint()
    # The infrastructure failed and the task did not, so `resume` runs it again.
    lost: bool = False


@dataclass(frozen=True, kw_only=True)
class Repeat:
    """A series run again in another process: the sizes that gave its bits again, and those that did not."""

    series: str
    held: Ranges = ()
    broke: Ranges = ()
    # Packed outputs by size, kept only for a machine that cannot be asked for them later.
    outputs: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Examined:
    """A crossing after the second pass."""

    crossing: Crossing


@dataclass(frozen=True, kw_only=True)
class Explained:
    """The causes of a series' thresholds by size or, with `other`, of its crossing with that series."""

    series: str
    thresholds: dict[int, Cause] = field(default_factory=dict)
    other: str | None = None
    crossing: Cause | None = None


@dataclass(frozen=True, kw_only=True)
class Fixed:
    series: str
    held: tuple[Remedy, ...]
    failed: tuple[Remedy, ...]


Record = Plan | ClassSeen | Observation | Repeat | Examined | Explained | Fixed
