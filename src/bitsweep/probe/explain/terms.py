"""One output value of an operation as a sum of products, found without knowing what the operation is.

A NaN in an operand reaches every value that depends on it. So bisecting with NaNs finds the box of each operand
that feeds the value: for one entry of `x @ w + b`, a row of x, a column of w and one entry of b. The largest
boxes are the factors, and a box of one entry is a bias. From then on the terms can be set to any values.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from bitsweep.method.fields import Array
from bitsweep.probe.backend.operation import Operation
from bitsweep.protocol.reasons import NoFinding, because

Region = tuple[slice, ...]


class Terms:
    """Leaf k below `count` is `a[k] * b[k]`. A bias is one more leaf, whose `b` is 1."""

    def __init__(self, operation: Operation, element: tuple[int, ...], tick: Callable[[], None]) -> None:
        self._operation, self._element, self._tick = operation, element, tick
        if not operation.dtypes:
            raise NoFinding(because("no_float_operand"))
        if len(operation.dtypes) > 1:
            raise NoFinding(because("mixed_dtypes", dtypes=" and ".join(sorted(operation.dtypes))))
        if not operation.dtypes <= {"float32", "float64"}:
            raise NoFinding(because("other_dtype"))
        self.dtype = operation.operands[0].dtype
        self.expected = self.value()
        if not np.isfinite(self.expected):
            raise NoFinding(because("not_finite"))
        if self.value() != self.expected:
            raise NoFinding(because("changes_its_operands"))
        regions = {k: region for k in range(len(operation.operands)) if (region := self._region(k))}
        sizes = {k: operation.operands[k][region].size for k, region in regions.items()}
        self.count = max(sizes.values(), default=0)
        self._factors = [(k, regions[k]) for k, size in sizes.items() if size == self.count]
        self._bias = [(k, regions[k]) for k, size in sizes.items() if size == 1]
        if self.count < 2 or len(self._factors) > 2 or len(self._bias) > 1:
            raise NoFinding(because("not_a_sum"))
        if len(self._factors) + len(self._bias) < len(regions):
            raise NoFinding(because("not_a_sum"))
        self.leaves = self.count + len(self._bias)
        self.products = len(self._factors) == 2
        # A mean divides its sum.
        self.divisor = 1
        a = [operation.operands[k][region].ravel() for k, region in (self._factors[0], *self._bias)]
        self.a = np.concatenate(a)
        self.b = (
            np.ones(self.leaves, self.dtype)
            if self.products
            else np.broadcast_to(self.dtype.type(1), self.leaves)
        )
        for k, region in self._factors[1:]:
            self.b[: self.count] = operation.operands[k][region].ravel()

    def value(self) -> Any:
        self._tick()
        return self._operation.output()[self._element]

    def _reaches(self, operand: int, region: Region) -> bool:
        saved = self._operation.operands[operand][region].copy()
        self._operation.write(operand, region, np.nan)
        try:
            return bool(np.isnan(self.value()))
        finally:
            self._operation.write(operand, region, saved)

    def _region(self, operand: int) -> Region | None:
        """Find the box of an operand that the value depends on."""
        shape = self._operation.operands[operand].shape
        region = [slice(0, length) for length in shape]
        if not shape or not self._reaches(operand, tuple(region)):
            return None
        for dim, length in enumerate(shape):

            def reaches(start: int | None, stop: int | None, dim: int = dim) -> bool:
                return self._reaches(operand, (*region[:dim], slice(start, stop), *region[dim + 1 :]))

            ends = range(1, length + 1)
            first = 0 if reaches(0, 1) else bisect.bisect(ends, False, key=lambda n: reaches(0, n))
            after = 0 if reaches(-1, None) else bisect.bisect(ends, False, key=lambda n: reaches(-n, None))
            region[dim] = slice(first, length - after)
        return tuple(region)

    def fill(self, a: Any, b: Any = 1) -> None:
        """Set every leaf, from one value or from one for each."""
        for values, (k, region) in zip((a, b), self._factors, strict=False):
            shape = self._operation.operands[k][region].shape
            self._operation.write(
                k, region, values[: self.count].reshape(shape) if np.ndim(values) else values
            )
        for k, region in self._bias:
            self._operation.write(k, region, a[-1] if np.ndim(a) else a)

    def put(self, leaf: int, value: float, factor: int = 0) -> None:
        k, region = self._factors[factor] if leaf < self.count else self._bias[0]
        rest, index = leaf % self.count, []
        for part in reversed(region):
            rest, position = divmod(rest, part.stop - part.start)
            index.append(part.start + position)
        self._operation.write(k, tuple(reversed(index)), value)

    def sum_with(self, values: Mapping[int, float], others: float) -> float:
        """Compute the sum with a few leaves changed, after a `fill(others)`."""
        for leaf, value in values.items():
            self.put(leaf, value)
        total = float(self.value()) * self.divisor
        for leaf in values:
            self.put(leaf, others)
        if not math.isfinite(total):
            raise NoFinding(because("not_a_sum"))
        return total

    def fuses(self, leaf: int, neighbour: int) -> bool:
        """Tell whether a product reaches its addition unrounded, after a `fill(0)`."""
        if not self.products or leaf >= self.count:
            return False
        small = 2.0 ** -(np.finfo(self.dtype).nmant // 2 + 2)
        self.put(leaf, 1 + small, factor=1)
        residue = self.sum_with({leaf: 1 + small, neighbour: -(1 + 2 * small)}, 0)
        self.put(leaf, 1, factor=1)
        return residue != 0

    def finish(self, total: Array) -> Array:
        """Give the output for a replayed sum."""
        return np.asarray(total / self.dtype.type(self.divisor), self.dtype)

    @contextmanager
    def probing(self) -> Iterator[None]:
        """Check that the value is a sum, and put the operands back afterwards."""
        try:
            self.fill(0)
            single_term = self.sum_with({0: 1}, 0)
            self.divisor = self.count if math.isclose(single_term * self.count, 1, rel_tol=1e-6) else 1
            if not math.isclose(self.sum_with({0: -5, self.leaves - 1: 2}, 0), -3, rel_tol=1e-6):
                raise NoFinding(because("not_a_sum"))
            fine = 1 + 2.0 ** (4 - np.finfo(self.dtype).nmant)
            if self.sum_with({0: fine}, 0) == self.sum_with({0: 1}, 0):
                raise NoFinding(because("narrower_type", dtype=self.dtype.name))
            yield
        finally:
            self.fill(self.a, self.b)
