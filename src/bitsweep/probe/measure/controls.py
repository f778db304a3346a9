"""Running the experiments that judge a threshold. method/verdicts.py has the rules that read them."""

from __future__ import annotations

import logging

from bitsweep.method import bits, verdicts
from bitsweep.method.bits import Change
from bitsweep.method.verdicts import Pair, Remainder
from bitsweep.probe.failures import describe
from bitsweep.probe.measure.cells import Cells, hash_output
from bitsweep.probe.target.trial import Nudging, Widening
from bitsweep.protocol.evidence import Evidence
from bitsweep.workload import Unsupported

logger = logging.getLogger(__name__)

# Once this many differences have stayed put under a nudge, later ones that keep their size are not nudged.
_ENOUGH = 8


class Judge:
    """Judges the thresholds of one series, and skips the experiments that earlier ones have made needless."""

    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        self._stayed_put = 0
        self._already_wide = False

    def judge(self, trial: int, sizes: tuple[int, int], narrow: Pair, change: Change) -> Evidence:
        """Judge one trial, by its index. `narrow` is its shared entries, and `change` how they differ."""
        if (
            self._already_wide
            and not change.discrete
            and (change.difference.max_eps or 0) <= verdicts.ORDINARY_EPS
        ):
            return Evidence("no_wider_type")
        widening = self._cells.session.trials[trial].widening
        if widening is None:
            return Evidence("keeps_own_types")
        try:
            return self._in_float64(widening, trial, sizes, narrow, change)
        except Exception as error:
            logger.debug("sizes %s could not be run in float64", sizes, exc_info=True)
            return Evidence(
                "widening_raised", detail=str(error) if isinstance(error, Unsupported) else describe(error)
            )

    def _in_float64(
        self, widening: Widening, trial: int, sizes: tuple[int, int], narrow: Pair, change: Change
    ) -> Evidence:
        self._cells.session.tick(sizes[1], 0)
        first, second = (widening.run(size) for size in sizes)
        cast = first.cast or second.cast
        self._already_wide = not cast
        left = Remainder(
            narrow, Pair(bits.shared(first.output, sizes[0]), bits.shared(second.output, sizes[0])), cast
        )
        if left.fields:
            nudging = self._cells.session.trials[trial].nudging
            if nudging is None:
                return left.as_evidence("cannot_be_nudged")
            like_the_rest = left.did_not_shrink(left.worst_field) and self._stayed_put >= _ENOUGH
            if like_the_rest or left.stays_put(self._nudged(nudging, sizes)):
                self._stayed_put += 1
                return left.as_logic()
            if cast and any(map(left.did_not_shrink, left.fields)):
                return left.as_evidence("stays_but_moves")
        if not cast:
            return Evidence("no_wider_type")
        if change.discrete:
            return Evidence("integer_flips")
        if (first.chose or second.chose) and (operator := self._flipped_choice(trial, sizes)):
            return Evidence("choice_flips", detail=operator)
        return left.as_rounding(change)

    def _nudged(self, nudging: Nudging, sizes: tuple[int, int]) -> Pair:
        self._cells.session.tick(sizes[1], 0)
        return Pair(*(bits.shared(nudging.run(size), sizes[0]) for size in sizes))

    def _flipped_choice(self, trial: int, sizes: tuple[int, int]) -> str | None:
        """Name the operator that chose differently for a shared row, if tracing leaves the bits alone."""
        tracing = self._cells.session.trials[trial].tracing
        if tracing is None:
            return None
        sides = []
        for size in sizes:
            output, made = tracing.choices(size)
            if hash_output(output).whole != self._cells.hashed[size][trial].whole:
                return None
            sides.append(made)
        for (name, a), (other, b) in zip(*sides, strict=False):
            if name != other:
                break
            # Rows that are the batch's, or the batch's times a fixed count, in the same order.
            batched = a.shape[1:] == b.shape[1:] and len(a) * sizes[1] == len(b) * sizes[0]
            if batched and (a != b[: len(a)]).any():
                return str(name)
        return None
