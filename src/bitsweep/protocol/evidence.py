"""What a verdict rests on. method/judge.py has the rules, and text/evidence.py the words.

Within each verdict, a later kind matters more to a reader, and is the one that is reported.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

OfRounding = Literal[
    # The values are equal.
    "signs_only",
    "same_values",
    # It stays put under nudges, and is as small as a rounded constant, a lost term or a rounded weight makes it.
    "last_place",
    "absorbed",
    "own_copies",
    # A nudge draws it anew; and in float64 it is gone, or as small as rounding leaves it.
    "redrawn",
    "vanishes",
    "shrinks",
    # Of a command's step: a nudge of the weights draws it anew.
    "step_redrawn",
    # It is large, and an experiment accounts for that.
    "truncates",
    "accumulates",
    "near_tie",
    "overflows",
    "amplified",
]
OfNeither = Literal[
    "close_call",
    "nothing_moved",
    "cannot_be_varied",
    # Of a crossing only.
    "too_large_to_fetch",
    "cannot_be_asked",
    # Of a command only.
    "step_unclear",
    "step_unmoved",
    "step_too_large",
    "step_not_lined_up",
    "step_not_seen",
    "step_nonfinite",
    "other_number",
    "gap_leaps",
    "later_length",
    "step_other_weights",
    "step_other_outputs",
    "files_agree",
    "files_far_off",
    "other_files",
    "only_files",
    # Of a whole series only.
    "one_size",
    "empty_output",
]
OfLogic = Literal[
    "nothing_is_rounded",
    "flip_stays",
    "scores_differ",
    "survives_nudging",
    "partly_stays",
    "keeps_its_size",
    "only_in_narrow_type",
    "other_rows",
    "nonfinite_stays",
    "shape_changes",
    # Of a command only.
    "step_stays",
    "other_scale",
    "other_start",
    "other_length",
]
OfVariation = Literal["call_does_not_repeat", "process_does_not_repeat"]
EvidenceKind = Literal[OfRounding, OfNeither, OfLogic, OfVariation]

HintKind = Literal[
    "no_running_statistics",
    "batch_norm_in_training",
    "dropout_in_training",
    "padding",
    "padding_in_attention",
    "mixes_rows",
]


@dataclass(frozen=True)
class Hint:
    """A likely cause. A finding has one only where an experiment of its own bears it out."""

    kind: HintKind
    layer_class: str | None = None
    # The layer's path in the model; empty for the model itself.
    layer: str = ""
    operator: str | None = None


@dataclass(frozen=True)
class Evidence:
    kind: EvidenceKind
    # The largest difference in the series' own dtype, and in float64.
    before: float | None = None
    after: float | None = None
    # The operator whose choice flipped, the type that has the bug, or the way to another process.
    detail: str | None = None
    # The output field that it is about.
    field: str | None = None
    # The relative amount of the nudge that drew it anew. Zero stands for rounding up and down.
    nudge: float | None = None
    shapes: tuple[tuple[int, ...] | None, tuple[int, ...] | None] | None = None
    # The type whose rounding it is. Where that is narrower than the series', it was seen in an operator or an output,
    # or else one side's values fit in it. Failing both, the difference may resemble some type's.
    computed_in: str | None = None
    narrower: str | None = None
    fits: str | None = None
    resembles: str | None = None
    # For a series or a crossing: where this was seen, and its likely cause.
    size: int | None = None
    hint: Hint | None = None
