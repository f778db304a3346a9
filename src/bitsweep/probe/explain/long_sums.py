"""The order of a sum too long to probe term by term.

It is taken to be blocks in which interleaved lanes each add in sequence. A few dozen calls measure that
layout, and only replaying all the terms shows whether the guess was right.
"""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bitsweep.core import records
from bitsweep.method import addition_trees
from bitsweep.method.addition_trees import HUGE
from bitsweep.method.fields import Array
from bitsweep.probe.explain.terms import Terms
from bitsweep.protocol.explaining import Grouping, Order
from bitsweep.protocol.reasons import NoFinding, because

_MOST_LANES = _MOST_BLOCKS = 4096
# A fused replay takes one NumPy call for each step of a lane.
_MOST_FUSED_STEPS = 2**23
_CHUNK = 2**20

# (stride, count): that many partial sums, a stride apart, are added in sequence.
Joins = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Layout:
    lanes: int
    # Each block's first term.
    starts: tuple[int, ...]
    lane_joins: Joins
    block_joins: Joins

    def digest(self, fused: bool | None) -> str:
        """Name the order. Stored sweeps hold such names, so these keys stay as they are."""
        joins = {"lane_folds": self.lane_joins, "block_folds": self.block_joins}
        return records.identify([{"lanes": self.lanes, "starts": self.starts} | joins, fused])


def _joins_first(terms: Terms, witness: int, i: int, j: int) -> bool:
    """Tell whether a term is in the partial sum in which terms i and j meet."""
    return terms.sum_with({witness: 1, i: HUGE, j: -HUGE}, 0) == 0


def _by_meeting(terms: Terms, positions: list[int]) -> list[int]:
    """Sort the positions by when they meet term 0."""
    ones = dict.fromkeys(positions, 1.0)
    return sorted(positions, key=lambda j: -terms.sum_with(ones | {0: HUGE, j: -HUGE}, 0))


def _powers_below(limit: int) -> list[int]:
    return [2**k for k in range((limit - 1).bit_length())]


def _joins(terms: Terms, firsts: Sequence[int]) -> Joins:
    """Measure how the partial sums that begin with these terms are added."""
    joins: list[tuple[int, int]] = []
    strides = {firsts[stride]: stride for stride in _powers_below(len(firsts))}
    for position in _by_meeting(terms, list(strides)):
        stride = strides[position]
        step, run = joins[-1] if joins else (0, 0)
        follows = stride == step * run and stride + step < len(firsts)
        if follows and not _joins_first(terms, firsts[stride + step], 0, position):
            joins[-1] = (step, 2 * run)
        else:
            joins.append((stride, 2))
    return tuple(joins)


def _block(terms: Terms, lanes: int) -> int:
    """Measure the length of the first block."""
    # The last steps may belong to a loop for the remainder.
    steps = max(4, terms.count // lanes - 64)

    def past_it(step: int) -> bool:
        return not all(_joins_first(terms, 0, (k - 1) * lanes, k * lanes) for k in (step, step - 1))

    if not past_it(steps - 1):
        return terms.count
    return (bisect.bisect(range(steps), False, 3, key=past_it) - 1) * lanes


def _layouts(terms: Terms) -> Iterator[Layout]:
    """Guess the layout: with blocks of one length and a shorter last one, then with the terms shared out evenly."""
    lanes = _by_meeting(terms, _powers_below(min(terms.count // 4, 2 * _MOST_LANES)))[0]
    block = _block(terms, lanes)
    count = round(terms.count / block)
    if count <= _MOST_BLOCKS:
        lane_joins = _joins(terms, range(lanes))
        even = tuple(terms.count * k // count for k in range(count))
        for starts in dict.fromkeys((tuple(range(0, terms.count, block)), even)):
            yield Layout(lanes, starts, lane_joins, _joins(terms, starts))


def _add_up(values: Array, joins: Joins) -> Array:
    """Add along the last dimension."""
    length = max((stride * count for stride, count in joins), default=1)
    values = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, length - values.shape[-1])])
    for stride, count in joins:
        groups = values.reshape(*values.shape[:-1], -1, count, stride)
        groups[..., 0, :] = np.add.accumulate(groups, axis=-2)[..., -1, :]
    return values[..., 0]


def _steps(values: Array, layout: Layout) -> Iterator[Array]:
    """Yield the values in chunks of (step, block, lane), with zeros past the end of a block."""
    blocks = np.split(values, layout.starts[1:])
    length = max(1, _CHUNK // len(blocks) // layout.lanes) * layout.lanes
    for start in range(0, max(map(len, blocks)), length):
        parts = [block[start : start + length] for block in blocks]
        chunk = np.zeros((len(blocks), -(-max(map(len, parts)) // layout.lanes) * layout.lanes), values.dtype)
        for row, part in zip(chunk, parts, strict=True):
            row[: len(part)] = part
        yield chunk.reshape(len(blocks), -1, layout.lanes).swapaxes(0, 1)


def _replay(terms: Terms, layout: Layout, fused: bool, tick: Callable[[], None]) -> Array:
    sums = np.zeros((len(layout.starts), layout.lanes), terms.dtype)
    for a, b in zip(*(_steps(v[: terms.count], layout) for v in (terms.a, terms.b)), strict=True):
        tick()
        if not fused:
            products = a * b
            products[0] += sums
            sums = np.add.accumulate(products)[-1]
        elif terms.dtype == np.float32:
            for exact in a.astype(np.float64) * b:
                sums = (exact + sums).astype(np.float32)
        else:
            for x, y in zip(a, b, strict=True):
                sums = addition_trees.multiply_add(x, y, sums)
    total = _add_up(_add_up(sums, layout.lane_joins), layout.block_joins)
    return terms.finish(total + terms.a[terms.count :].sum())


def recover(terms: Terms, tick: Callable[[], None]) -> Order:
    """Find the order, while `terms` is probing. A layout whose replay gives other bits is not reported."""
    if terms.count < 16:
        raise NoFinding(because("too_slow_to_probe"))
    for layout in _layouts(terms):
        blocks = np.diff([*layout.starts, terms.count])
        fused = terms.fuses(layout.lanes, 0)
        order = Order(
            grouping=Grouping(
                kind="lanes",
                lanes=layout.lanes,
                blocks=len(blocks),
                block_length=int(blocks[0]) if len(set(blocks[:-1])) == 1 else None,
            ),
            terms=terms.count,
            fused=fused if terms.products else None,
            digest=layout.digest(fused),
        )
        can_fuse = terms.products and blocks[0] // layout.lanes <= _MOST_FUSED_STEPS
        if fused and not can_fuse:
            return replace(order, reason=because("too_long_to_replay"))
        total = _replay(terms, layout, fused, tick)
        if total != terms.expected:
            continue
        wide = float(np.einsum("i,i", terms.a, terms.b, dtype=np.float64)) / terms.divisor
        if terms.dtype != np.float32 or not wide:
            return replace(order, verified=True)
        moves = (
            abs((float(_replay(terms, layout, not fused, tick)) - float(total)) / wide) if can_fuse else None
        )
        return replace(order, verified=True, error=abs(float(total) / wide - 1), fusing_moves=moves)
    raise NoFinding(because("no_plain_layout", terms=terms.count))
