"""What a verdict rests on. method/verdicts.py has the rules, and text/evidence.py the words."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

EvidenceKind = Literal[
    # In float64 the difference is gone, or as small as rounding leaves it.
    "vanishes",
    "shrinks",
    "nonfinite_vanishes",
    # It stays, and moving the inputs does not draw it anew.
    "keeps_its_size",
    "partly_stays",
    "survives_nudging",
    # The controls could not run, or settle nothing.
    "no_wider_type",
    "keeps_own_types",
    "widening_raised",
    "cannot_be_nudged",
    "stays_but_moves",
    "integer_flips",
    "choice_flips",
    "signs_only",
    # Of a whole series only.
    "call_does_not_repeat",
    "process_does_not_repeat",
    "one_size",
    "empty_output",
]
HintKind = Literal[
    "no_running_statistics", "batch_norm_in_training", "dropout_in_training", "padding", "mixes_rows"
]


@dataclass(frozen=True)
class Hint:
    """Something about the workload that is known to lead to a verdict."""

    kind: HintKind
    layer_class: str | None = None
    # The layer's path in the model; empty for the model itself.
    layer: str = ""


@dataclass(frozen=True)
class Evidence:
    kind: EvidenceKind
    # The largest difference in the series' own dtype, and in float64.
    before: float | None = None
    after: float | None = None
    # The operator whose choice flipped, or the error that widening raised.
    detail: str | None = None
    # For a series: where this was seen, and its likely cause.
    size: int | None = None
    hint: Hint | None = None
