"""The altered runs on which a verdict rests. A probe makes them, and method/judge.py reads them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

# Far above float64's rounding, and above that of a weight which one side holds rounded to float32.
_SAME_SCORES = 2.0**-16

ExperimentKind = Literal[
    "plain",
    # A wide run that accuracy is measured against. Unlike a control, it may run compiled code eagerly.
    "reference",
    # A plain run that is looked at, to fill in `Seen`.
    "watched",
    # Each float moves by up to about `amount` of itself. The opposite amount moves each the other way.
    "nudged",
    # The float arguments are multiplied by `amount`.
    "scaled",
    # The rows after the first `rows` are made far larger, or are replaced by copies of those.
    "loud_rows",
    "copied_rows",
    # The CPU rounds up, down or to nearest, as `amount` is 1, -1 or 0.
    "directed",
]


@dataclass(frozen=True)
class Experiment:
    kind: ExperimentKind = "plain"
    amount: float = 0
    # Which pattern of noise a nudge takes.
    draw: int = 0
    # A nudge moves the weights as well. It always does where no argument is a float.
    weights: bool = False
    rows: int = 0
    # With any kind: every float is in float64; the arguments' signs are mixed.
    wide: bool = False
    mixed_signs: bool = False


@dataclass(frozen=True, kw_only=True)
class Seen:
    """What watching a call showed."""

    # The float types that its operators took or gave, where the framework can tell.
    types: tuple[str, ...] = ()
    # All its arithmetic was in operators that widening reaches.
    all_visible: bool = False
    # What it used to reach another process, such as "a socket".
    other_process: str | None = None
    # A library that it called and that has threads of its own.
    other_runtime: str | None = None
    # It has a float argument, so a nudge reaches wherever that goes.
    has_float_argument: bool = False
    # The most terms that one output value is likely to add up.
    terms: int = 0
    # In a "directed" run: its thread rounded nothing.
    exact: bool = False
    # In a wide run: it made a discrete choice, such as an argmax.
    chose: bool = False
    # For its first argmax, if that has one row of scores for each row: each gap between the top two, and the largest
    # score. Of two sides together, it is whether some row's gap differs, which no flip in the output need show.
    margins: tuple[float, ...] = ()
    largest_score: float = 0
    scores_differ: bool = False

    def merged(self, other: Seen) -> Seen:
        """Give what holds of two sides together."""
        return Seen(
            types=tuple(sorted({*self.types, *other.types})),
            all_visible=self.all_visible and other.all_visible,
            other_process=self.other_process or other.other_process,
            other_runtime=self.other_runtime or other.other_runtime,
            has_float_argument=self.has_float_argument and other.has_float_argument,
            terms=max(self.terms, other.terms),
            exact=self.exact and other.exact,
            chose=self.chose or other.chose,
            # A model may sort its rows, so a gap is looked for among all of the other side's.
            scores_differ=bool(other.margins)
            and any(
                all(abs(own - theirs) > _SAME_SCORES * self.largest_score for theirs in other.margins)
                for own in self.margins
            ),
        )
