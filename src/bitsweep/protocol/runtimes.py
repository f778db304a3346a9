"""What a probe finds out about compiled and exported code. text/runtimes.py has the words."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from bitsweep.protocol.reasons import Reason

# The steps from a torch function to the code that runs, in order: those of torch.compile, then those of an export.
Stage = Literal["dynamo", "autograd", "decompositions", "backend", "export", "onnxruntime"]


@dataclass(frozen=True, kw_only=True)
class Graph:
    """One piece of compiled code. A function has several if its graph breaks."""

    number: int
    # The size at which it was compiled. None if that was before the series began.
    size: int | None
    dynamic: bool


@dataclass(frozen=True, kw_only=True)
class Code:
    """What one call was seen to run."""

    graphs: tuple[Graph, ...] = ()
    # A function that has compiled code ran without it, and the recompile limit had been reached.
    fell_back: bool = False


@dataclass(frozen=True, kw_only=True)
class CodeAtThreshold:
    sides: tuple[Code, Code]
    # Where the sides' code differs: whose bits the larger size gives when it is compiled first, and so for itself alone.
    alone_gives: Literal["smaller", "larger", "neither"] | None = None


@dataclass(frozen=True, kw_only=True)
class Node:
    """A node of an ONNX graph, and the torch operator that it was made from."""

    name: str
    kind: str
    operator: str
    # Earlier values that could not be compared, since fetching one changes what ONNX Runtime fuses.
    passed_over: int = 0


@dataclass(frozen=True, kw_only=True)
class Departure:
    """Where a series' runtime parts from running the same function eagerly."""

    runtime: str
    # The digest of each trial's output when it runs eagerly.
    eager_outputs: tuple[str, ...] = ()
    # The first stage that gives other bits, and whether later ones change them again.
    stage: Stage | None = None
    later_stages_differ: bool = False
    # Differences of rounding were passed over, in search of a larger one.
    beyond_rounding: bool = False
    # By its path in the model and its class: the innermost module that departs, or that holds the node.
    module: str | None = None
    module_class: str | None = None
    # How many modules directly within that were compiled alone, and agreed. None if some were left untried.
    agreeing: int | None = None
    node: Node | None = None
    # Why there is no stage, module or node.
    reason: Reason | None = None
