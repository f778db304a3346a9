"""Recovering a sum's tree of additions from outside, and replaying it in NumPy.

Among terms that are all 1, put a huge value at one position and its negative at another. Every term that
joins either of them before they meet is lost, so the result tells how many terms lie under the addition
where they meet. This is the FPRev method.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from bitsweep.method.fields import Array
from bitsweep.protocol.explaining import Grouping
from bitsweep.protocol.reasons import NoFinding, because

HUGE = 2.0**100
_MOST_WRITTEN_OUT = 8


@dataclass(frozen=True)
class Tree:
    """Nodes below `leaves` are terms. Node `leaves + k` is the sum of the two in `additions[k]`."""

    leaves: int
    additions: tuple[tuple[int, int], ...]


def recover(leaves: int, meet: Callable[[int, int], int]) -> Tree:
    """Build the tree, where `meet(i, j)` is the number of terms under the addition that joins terms i and j."""
    additions: list[tuple[int, int]] = []

    def build(terms: Sequence[int]) -> int:
        # From the middle, a chain takes a linear number of calls whichever way it runs.
        node = pivot = terms[len(terms) // 2]
        groups = defaultdict(list)
        for term in terms:
            if term != pivot:
                groups[meet(pivot, term)].append(term)
        under = 1
        for size, group in sorted(groups.items()):
            under += len(group)
            if size != under:
                raise NoFinding(because("no_fixed_order"))
            additions.append((node, build(group)))
            node = leaves + len(additions) - 1
        return node

    build(range(leaves))
    return Tree(leaves, tuple(additions))


def multiply_add(a: Array, b: Array, c: Array) -> Array:
    """Round `a * b + c` once. Rarely it is rounded twice, which can only keep an order from being verified."""
    if c.dtype == np.float32:
        return np.asarray(a.astype(np.float64) * b + c, np.float32)

    def split(x: Array) -> tuple[Array, Array]:
        scaled = x * (2.0**27 + 1)
        high = scaled - (scaled - x)
        return high, x - high

    # Dekker's product and Knuth's sum, each with its exact error.
    (a1, a2), (b1, b2) = split(a.astype(np.float64)), split(b.astype(np.float64))
    product = (a1 + a2) * (b1 + b2)
    lost = a1 * b1 - product + a1 * b2 + a2 * b1 + a2 * b2
    total = product + c
    part = total - product
    return np.asarray(total + ((product - (total - part)) + (c - part) + lost))


def replay(tree: Tree, a: Array, b: Array, fused: Sequence[bool], accumulator: Any) -> Array:
    """Sum `a * b` along their first dimension. A fused term's product is not rounded on its own."""
    nodes = list((a * b).astype(accumulator))
    for pair in tree.additions:
        term, other = pair if pair[0] < tree.leaves and fused[pair[0]] else pair[::-1]
        if term < tree.leaves and fused[term]:
            nodes.append(multiply_add(a[term], b[term], nodes[other]))
        else:
            nodes.append(nodes[term] + nodes[other])
    return np.asarray(nodes[-1], a.dtype)


def neighbours(tree: Tree) -> list[int]:
    """Give, for each term, a term of the partial sum that it is added to."""
    some_term = list(range(tree.leaves))
    partners = some_term.copy()
    for left, right in tree.additions:
        some_term.append(some_term[left])
        for term, other in ((left, right), (right, left)):
            if term < tree.leaves:
                partners[term] = some_term[other]
    return partners


def _runs(tree: Tree, terms: int) -> list[list[int]]:
    """List the terms that are added one after another to the same accumulator. Leaves past `terms` are left out."""
    runs: list[list[int]] = []
    open_run: dict[int, list[int]] = {}
    for node, pair in enumerate(tree.additions, tree.leaves):
        low, high = sorted(pair)
        if low < tree.leaves:
            run = open_run.pop(high, None)
            if run is None:
                runs.append(run := [])
            run += [leaf for leaf in (low, high) if leaf < terms]
            open_run[node] = run
    return [run for run in runs if run]


def _depth(tree: Tree) -> int:
    depths = [0] * tree.leaves
    for left, right in tree.additions:
        depths.append(1 + max(depths[left], depths[right]))
    return depths[-1]


def _formula(tree: Tree, terms: int) -> str:
    """Write a tree out, such as "((0+2)+1)+bias"."""
    nodes = [(leaf, str(leaf) if leaf < terms else "bias") for leaf in range(tree.leaves)]
    for pair in tree.additions:
        (first, left), (_, right) = sorted(nodes[node] for node in pair)
        nodes.append((first, f"({left}+{right})"))
    return nodes[-1][1][1:-1]


def _in_lanes(runs: list[list[int]], terms: int) -> Grouping | None:
    """Describe the lanes; None unless most terms lie in lanes of one stride."""
    [(stride, _)] = Counter(b - a for run in runs for a, b in pairwise(run)).most_common(1) or [(0, 0)]
    # A lane may begin or end with terms that are left over.
    lanes = [sorted({term for a, b in pairwise(run) if b - a == stride for term in (a, b)}) for run in runs]
    lanes = sorted(filter(None, lanes))
    left = terms - sum(map(len, lanes))
    if stride < 1 or len(lanes) % stride or left > terms // 3:
        return None
    if any(lane != list(range(lane[0], lane[-1] + 1, stride)) for lane in lanes):
        return None
    lengths = {len(lane) for lane in lanes[:-stride]}
    block_length = lengths.pop() * stride if len(lengths) == 1 else None
    return Grouping(
        kind="lanes", lanes=stride, blocks=len(lanes) // stride, block_length=block_length, left_over=left
    )


def grouping(tree: Tree, terms: int) -> Grouping:
    """Find the shape of a tree. A leaf past `terms` is a bias."""
    runs = _runs(tree, terms)
    if len(runs) == 1 and runs[0] == list(range(terms)):
        return Grouping(kind="lanes")
    if terms <= _MOST_WRITTEN_OUT:
        return Grouping(kind="formula", formula=_formula(tree, terms))
    if len(runs) == 1:
        return Grouping(kind="reordered")
    if _depth(tree) <= (terms - 1).bit_length() + tree.leaves - terms:
        return Grouping(kind="pairwise")
    return _in_lanes(runs, terms) or Grouping(kind="irregular", partial_sums=len(runs))
