"""Studying a call that gives other bits each time: from which size, by how much, in which operator, and why."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator

from bitsweep.method import bits, fields, parting
from bitsweep.method.bits import Change
from bitsweep.method.fields import Fields
from bitsweep.probe.failures import reason_for
from bitsweep.probe.measure.digests import hash_output
from bitsweep.probe.session import Session
from bitsweep.protocol.explaining import Place, Trace
from bitsweep.protocol.reasons import because
from bitsweep.protocol.variation import VariationFacts

# A race may show in few calls, above all on a busy node. So a call is repeated this often, within a time. Where it
# is known to vary, the search is more patient, and ends as soon as it has seen enough.
_LEAST_REPEATS = 4
_BRIEFLY, _PATIENTLY = (256, 2.0), (20_000, 10.0)
# The search for the first size ends after this many in a row that repeat their bits.
_STEADY_SIZES = 2
_ENOUGH_CHANGES = 3


def _repeats(known: bool) -> Iterator[int]:
    most, seconds = _PATIENTLY if known else _BRIEFLY
    end = time.perf_counter() + seconds
    return itertools.takewhile(lambda k: k < _LEAST_REPEATS or time.perf_counter() < end, range(most))


def change_between_calls(session: Session, size: int, known: bool = False) -> Change | None:
    """Repeat calls at a size, a few on each trial in turn, and measure how they differ."""
    changes: list[Change] = []
    first: dict[int, Fields] = {}
    for repeat in _repeats(known):
        index = repeat // _LEAST_REPEATS % len(session.trials)
        if not repeat % _LEAST_REPEATS or repeat < _LEAST_REPEATS:
            session.tick(size, 0)
        if index not in first:
            first[index] = fields.copied(session.trials[index].rerun(size))
        changes += filter(None, [bits.change(first[index], session.trials[index].rerun(size))])
        if len(changes) == _ENOUGH_CHANGES:
            break
    return bits.combine(changes) if changes else None


def first_size(session: Session, sizes: list[int], known: int) -> int:
    """Look below a size that is known to vary, since one repeat at each can miss a race."""
    steady = 0
    for size in sorted((size for size in sizes if size < known), reverse=True):
        known, steady = (size, 0) if change_between_calls(session, size) else (known, steady + 1)
        if steady == _STEADY_SIZES:
            break
    return known


def study(session: Session, first: int, last: int) -> VariationFacts:
    """Measure the variation at the first and the last size that showed it, and examine the larger."""
    changes = {
        size: change for size in {first, last} if (change := change_between_calls(session, size, known=True))
    }
    if not changes:
        return VariationFacts(first=first, size=first, place=Place(reason=because("did_not_recur")))
    size = max(sorted(changes), key=lambda size: changes[size].relative)
    return VariationFacts(
        first=first,
        size=size,
        difference=changes[size].difference,
        seed_missing=_seed_decides(session, size),
        place=_operator(session, size),
    )


def _seed_decides(session: Session, size: int) -> bool:
    """Tell whether each seed gives bits of its own, every time. A race does not do that by chance."""
    by_seed: dict[int, object] = {}
    for seed in (0, 1, 2) * 3:
        session.tick(size, 0)
        session.seed(seed)
        digests = hash_output(session.trials[0].rerun(size)).whole
        if by_seed.setdefault(seed, digests) != digests:
            return False
    return len(set(by_seed.values())) > 1


def _operator(session: Session, size: int) -> Place:
    tracing = session.trials[0].tracing
    if tracing is None:
        return Place(reason=because("cannot_be_traced"))
    try:
        first, places = Trace(output="", steps=tracing.digests(size, None)), []
        for _ in _repeats(known=True):
            session.tick(size, 0)
            place = parting.locate(first, Trace(output="", steps=tracing.digests(size, None)))
            places += [place] if place.step else []
            if len(places) == _ENOUGH_CHANGES:
                break
    except Exception as error:
        return Place(reason=reason_for(error, "tracing_raised"))
    order = [digests.step for digests in first.steps]
    return min(
        places,
        key=lambda p: order.index(p.step) if p.step else 0,
        default=Place(reason=because("no_operator_differs")),
    )
