"""Which combinations the rules under `exclude` leave out.

A set of combinations is an integer, with one bit for each in product order. A rule is then a few operations on
those, and not a test of every combination.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any


def _hashable(value: Any) -> Hashable:
    """Give what equals another's wherever the values do, as 1 and 1.0 do."""
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    plain: Hashable = value
    return plain


class _Axis:
    def __init__(self, values: list[Any], stride: int, total: int) -> None:
        self._stride = stride
        self._indices: dict[Hashable, list[int]] = {}
        for index, value in enumerate(values):
            self._indices.setdefault(_hashable(value), []).append(index)
        span = stride * len(values)
        self._with_first = int(("1" * stride).zfill(span) * (total // span), 2)

    def having(self, values: list[Any]) -> int:
        """Give the combinations in which this axis has one of these values."""
        combinations = 0
        for value in values:
            for index in self._indices.get(_hashable(value), ()):
                combinations |= self._with_first << index * self._stride
        return combinations


def included(swept: dict[str, list[Any]], rules: list[dict[str, list[Any]]]) -> list[bool]:
    """Tell for each combination of the swept values, in product order, whether no rule matches it."""
    stride = total = math.prod(map(len, swept.values()))
    named = {name for rule in rules for name in rule}
    axes = {}
    for name, values in swept.items():
        stride //= len(values)
        if name in named and len(values) > 1:
            axes[name] = _Axis(values, stride, total)
    everything, excluded = (1 << total) - 1, 0
    for rule in rules:
        # An axis that is not swept is unset.
        if all(swept.get(name, [None])[0] in values for name, values in rule.items() if name not in axes):
            matched = everything
            for name in rule.keys() & axes.keys():
                matched &= axes[name].having(rule[name])
            excluded |= matched
    return [bit == "0" for bit in reversed(f"{excluded:0{total}b}")]
