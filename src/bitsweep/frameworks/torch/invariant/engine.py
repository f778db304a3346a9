"""The kernels from which every replaced operator is made. Each engine gives the same bits for them."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Tensor = Any
# Nested loops over a tensor's memory: a count and a stride in elements for each, from the outermost.
Loops = tuple[tuple[int, int], ...]
# What is added up along a row: its values, their squares, or the squares of their distances from its mean.
Terms = Literal["values", "squares", "deviations"]


def count(loops: Loops) -> int:
    return math.prod(size for size, _ in loops)


@functools.lru_cache(maxsize=128)
def offsets(loops: Loops) -> NDArray[np.int64]:
    """List where each pass of some loops is, in elements."""
    table = np.zeros(1, np.int64)
    for size, stride in loops:
        table = np.add.outer(table, np.arange(size, dtype=np.int64) * stride).ravel()
    return table


class Factor(NamedTuple):
    """Where the entries of one factor of a product are. In this form a convolution's input is a matrix too."""

    batch: Loops
    # The result's rows for the left factor, and its columns for the right.
    lines: Loops
    terms: Loops


@dataclass(frozen=True, eq=False)
class Product:
    """The shape of a batch of products. Engines keep their plans by its identity, so make each one once."""

    left: Factor
    right: Factor
    chains: int
    # The result is contiguous, and holds batch × rows × columns entries in this shape.
    shape: tuple[int, ...]
    # A bias has an entry for each column, or for each row of each of the left factor's distinct matrices.
    bias_by: Literal["column", "row"] = "column"

    @functools.cached_property
    def left_batch(self) -> Loops:
        """Loop over the left factor's distinct matrices, which the whole batch goes through again and again."""
        loops = self.left.batch
        return loops[1:] if loops and not loops[0][1] else loops

    @functools.cached_property
    def sizes(self) -> tuple[int, int, int, int]:
        """Count the products, and the rows, columns and terms of each."""
        return count(self.left.batch), count(self.left.lines), count(self.right.lines), count(self.left.terms)


class Attention(NamedTuple):
    """Only each tensor's last dimension need be contiguous."""

    # [batch, head, position, width]. Widths are multiples of 8, and several heads may share a key and a value.
    query: Tensor
    key: Tensor
    value: Tensor
    # [batch, head, query, key]
    mask: Tensor | None
    causal: bool
    scale: float


class Engine(Protocol):
    """Every result is float32. So is every argument, and contiguous, unless it says otherwise. None is empty."""

    def product(self, shape: Product, left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
        """The factors lie as `shape` says, and may both be bfloat16 or float16."""

    def each(self, function: str, out: Tensor, *inputs: Tensor) -> None:
        """Apply one of `functions.BY_NAME`. The tensors need only be dense and laid out alike."""

    def add_up(self, x: Tensor, out: Tensor, terms: Terms, divisor: float, root: bool) -> None:
        """Cut `x` into as many rows as `out` has entries. Sum each, divide, and take the root if asked."""

    def softmax(self, x: Tensor, log: bool) -> Tensor:
        """Along the last dimension."""

    def layer_norm(
        self, x: Tensor, by_row: tuple[int, ...], weight: Tensor | None, bias: Tensor | None, epsilon: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Give the result, and each row's mean and reciprocal standard deviation in the shape `by_row`."""

    def batch_norm(
        self, x: Tensor, mean: Tensor, variance: Tensor, weight: Tensor, bias: Tensor, epsilon: float
    ) -> Tensor:
        """With stored statistics, for channels along dimension 1."""

    def attention(self, out: Tensor, log_sums: Tensor, inputs: Attention) -> None:
        """Write the result as [batch, query, head, width], and each softmax's log-sum as [batch, query, head]."""
