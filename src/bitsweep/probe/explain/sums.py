"""The order in which an operation adds the terms of one output value, checked by replaying it.

A sum of up to some thousand terms has its whole tree recovered (method/addition_trees.py). A longer one is fitted
to a few common layouts (long_sums.py). Either way, the order counts as verified only if adding in that order in
NumPy gives the operation's own bits.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bitsweep.core import records
from bitsweep.method import addition_trees, draws
from bitsweep.method.addition_trees import HUGE
from bitsweep.method.gaps import unequal
from bitsweep.probe.backend.operation import Operation
from bitsweep.probe.explain import long_sums
from bitsweep.probe.explain.terms import Terms
from bitsweep.probe.failures import describe
from bitsweep.protocol.explaining import Order
from bitsweep.protocol.reasons import NoFinding, because

logger = logging.getLogger(__name__)

# By the CPU time of one call for each term: probing term by term is the first choice, or the last resort.
_QUICK_SECONDS, _MOST_SECONDS = 0.5, 1.5
# Threads that wait for one another on a busy node can make the calls far slower than the first ones were.
_GIVE_UP_SECONDS = 15
# Two orders agree on one input about one time in three, so a replay must match on many.
_DRAWS = 32


def find(operation: Operation, element: tuple[int, ...], tick: Callable[[], None]) -> Order:
    if operation.is_fixed:
        return Order(reason=because("too_large_to_probe"))
    try:
        with np.errstate(all="ignore"):
            terms = Terms(operation, element, tick)
            with terms.probing():
                return _cheapest(terms, tick)
    except NoFinding as refusal:
        return Order(reason=refusal.reason)
    except Exception as error:  # A workload may well refuse NaNs or huge values.
        logger.debug("the call raised on the probing values", exc_info=True)
        return Order(reason=because("raised_on_probing_values", error=describe(error)))


def _cheapest(terms: Terms, tick: Callable[[], None]) -> Order:
    seconds = min(_cost(terms) for _ in range(3)) * terms.leaves
    if seconds > _QUICK_SECONDS:
        try:
            return long_sums.recover(terms, tick)
        except NoFinding:
            if seconds > _MOST_SECONDS:
                raise
    return _whole_tree(terms)


def _cost(terms: Terms) -> float:
    start = time.thread_time()
    terms.sum_with({0: 1, 1: 1}, 0)
    return time.thread_time() - start


def _whole_tree(terms: Terms) -> Order:
    terms.fill(1)
    end = time.thread_time() + _GIVE_UP_SECONDS

    def meet(i: int, j: int) -> int:
        if time.thread_time() > end:
            raise NoFinding(because("probing_timed_out", terms=terms.count, seconds=_GIVE_UP_SECONDS))
        return terms.leaves - round(terms.sum_with({i: HUGE, j: -HUGE}, 1))

    tree = addition_trees.recover(terms.leaves, meet)
    terms.fill(0)
    fused = [terms.fuses(leaf, neighbour) for leaf, neighbour in enumerate(addition_trees.neighbours(tree))]

    a, b = (draws.draw("normal", (terms.leaves, _DRAWS + 1), 0, call, terms.dtype.name) for call in (0, 1))
    a[:, 0], b[:, 0] = terms.a, terms.b
    b[terms.count if terms.products else 0 :] = 1
    observed = []
    for column in range(_DRAWS + 1):
        terms.fill(a[:, column], b[:, column])
        observed.append(terms.value())
    matching = [
        accumulator
        for accumulator in dict.fromkeys((terms.dtype, np.dtype("float64")))
        if not unequal(
            terms.finish(addition_trees.replay(tree, a, b, fused, accumulator)), np.array(observed)
        ).any()
    ]
    wider = matching and matching[0] != terms.dtype
    return Order(
        grouping=replace(addition_trees.grouping(tree, terms.count), in_float64=bool(wider)),
        terms=terms.count,
        # The first product of each lane has nothing to fuse with. If most are like it, neither word fits.
        fused=any(fused) if terms.products and not 0 < sum(fused) < terms.count // 2 else None,
        verified=bool(matching),
        reason=None if matching else because("replay_differs"),
        digest=records.identify([tree.additions, fused]),
    )
