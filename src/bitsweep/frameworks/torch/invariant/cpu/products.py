"""Choosing a product's kernel, and cutting it into items that fit the caches. No choice here moves a bit."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from bitsweep.frameworks.torch.invariant import order
from bitsweep.frameworks.torch.invariant.cpu import few_rows, packing, tiles, weights
from bitsweep.frameworks.torch.invariant.cpu.kernels import LINE, Memory, Scratch, Stored, stored_as
from bitsweep.frameworks.torch.invariant.cpu.targets import Target
from bitsweep.frameworks.torch.invariant.engine import Factor, Product, Tensor, count, offsets

# Given a kernel and its options, it gives the machine code.
Build = Callable[..., Callable[..., None]]

# Up to this many rows, the kernels for few rows beat packing.
_FEW_ROWS = 16
# Past a few rows, the kernel of dot products also needs the left factor to stay near the first cache.
_ALWAYS_DOTS, _MOST_ENTRIES_FOR_DOTS = 8, 2**14
# Multiply-adds from which a second thread pays for waking it.
_WORTH_THREADS = 2**17
# Bytes of an item's right panels, which stay in the second cache, and of its left ones, which stay in the third.
_RIGHT_BYTES, _LEFT_BYTES = 160 * 2**10, 4 * 2**20
# With more rows, packing the weights takes too little of the time to be worth any memory.
_MOST_WHERE_PACKING_SHOWS = 128
# With fewer, where a panel is a short piece of each of the weights' rows, it pays to pack this many bytes at once.
_WIDE_BYTES = 2 * 2**20
# A packed copy must be checked before each use. That beats packing again only for weights that lie input by output, as
# GPT-2's do, in rows this long. `Linear`'s lie the other way.
_COLUMNS_WORTH_A_COPY = 1024
_ITEMS_A_THREAD = 4

_CHAIN_ORDER = np.array(order.in_order_of_adding(order.CHAINS), np.int64)
_packed_left = Scratch()


def _up(size: int, step: int) -> int:
    return -(-size // step)


def _share(size: int, most: int, parts: int) -> int:
    """Give the length of even pieces of `size`, none longer than `most`, whose number is a multiple of `parts`."""
    return _up(size, _up(_up(size, max(most, 1)), parts) * parts)


class FewRows:
    def __init__(self, shape: Product, stored: Stored, threads: int, build: Build, dots: bool) -> None:
        left, right = shape.left, shape.right
        batch, rows, columns, terms = shape.sizes
        self._threads = threads if math.prod(shape.sizes) >= _WORTH_THREADS else 1
        parts = _up(self._threads, batch)
        if dots:
            self._kernel, at_once = build(few_rows.DOTS, stored, rows == 1), few_rows.dots_at_once(rows == 1)
            each = _up(columns, (1 if parts == 1 else 2 * parts) * at_once) * at_once
            self._scratch = 0
        else:
            self._kernel = build(few_rows.SCALED_ROWS, stored)
            each = _up(_share(columns, 4096 // rows, parts), few_rows.LANES) * few_rows.LANES
            self._scratch = (few_rows.LEVELS + 1) * rows * each * 4
        self._items = batch * _up(columns, each)
        batch_strides = (factor.batch[0][1] if factor.batch else 0 for factor in (left, right))
        strides = left.lines[0][1], (right.lines if dots else right.terms)[0][1]
        self._rest = (rows, columns, terms, *batch_strides, *strides, each, _CHAIN_ORDER.ctypes.data)

    def run(self, out: Tensor, left: Tensor, right: Tensor, bias: int) -> None:
        if left.dtype is not torch.float32:
            left = _widened_where_it_lies(left)
        self._kernel(
            self._items,
            self._threads,
            self._scratch,
            out.data_ptr(),
            left.const_data_ptr(),
            right.const_data_ptr(),
            bias,
            *self._rest,
        )


def _widened_where_it_lies(x: Tensor) -> Tensor:
    span = 1 + sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
    return x.as_strided((span,), (1,)).float()


class _Panels:
    """One factor, as the packing code is told of it."""

    def __init__(self, factor: Factor, chains: int, width: int, lines_a_panel: int) -> None:
        terms, lines = count(factor.terms), offsets(factor.lines)
        steps, self.pitch = packing.steps_and_pitch(terms, chains)
        self.count, self.bytes = _up(len(lines), lines_a_panel), chains * self.pitch * width * 4
        term_offsets = offsets(factor.terms)
        adjoin = bool((np.diff(term_offsets) == 1).all())
        repeating_last = np.concatenate([lines, np.full(width + packing.STRIP, lines[-1])])
        self._tables = offsets(factor.batch), repeating_last, term_offsets, packing.places(terms, chains)
        *sources, places = (table.ctypes.data for table in self._tables)
        # Terms that lie apart are packed a few at a time while the next are fetched. A window's are in the cache.
        at_once = 8 if len(factor.terms) == 1 else 64
        self.arguments = (*sources, adjoin, at_once, terms, chains, steps, places, self.bytes)


class _Cut(NamedTuple):
    """How a tiled product is cut up, in panels."""

    left_an_item: int
    right_an_item: int
    right_at_once: int


def _cut(left: _Panels, right: _Panels, parts: int, right_bytes: int, by_rows: bool) -> _Cut:
    """Cut one product into at least `parts` items. They are large, so that threads seldom write side by side."""
    across = right.count if by_rows else _up(right.count, parts)
    down = _share(left.count, _LEFT_BYTES // left.bytes, _up(parts, _up(right.count, across)))
    return _Cut(down, across, _share(across, min(right_bytes // right.bytes, 16), 1))


class Tiled:
    def __init__(self, shape: Product, stored: Stored, threads: int, build: Build, target: Target) -> None:
        self._shape, self._stored, self._build = shape, stored, build
        self._pack_left, self._multiply = build(packing.PACK, stored, True), build(tiles.MULTIPLY, stored)
        batch, rows, columns, terms = shape.sizes
        self._threads = threads if math.prod(shape.sizes) >= _WORTH_THREADS else 1
        self._left_matrices, distinct = count(shape.left_batch), shape.left._replace(batch=shape.left_batch)
        self._left = left = _Panels(distinct, shape.chains, packing.STRIP, target.tile_rows)
        self._right = right = _Panels(shape.right, shape.chains, target.tile_columns, target.tile_columns)

        # A convolution's windows overlap, so they are in the cache already, and need no fetching.
        is_matrix, term_stride = shape.bias_by == "column", shape.right.terms[0][1]
        packing_shows = is_matrix and rows <= _MOST_WHERE_PACKING_SHOWS
        right_bytes = _WIDE_BYTES if packing_shows and term_stride != 1 else _RIGHT_BYTES
        cut = _cut(left, right, _up(self._threads, batch), right_bytes, by_rows=rows >= columns)
        self._items = batch * _up(right.count, cut.right_an_item) * _up(left.count, cut.left_an_item)
        panel_bytes = _up(cut.right_at_once * right.bytes, LINE) * LINE
        self._scratch = tiles.stack_bytes(target.tile_rows, target.tile_columns) + panel_bytes
        to_fetch = _up(terms, cut.left_an_item * shape.chains // order.FEWEST_CHAINS) * is_matrix
        self._rest = (*right.arguments, right.pitch, rows, columns, self._left_matrices, *cut, to_fetch)
        self._packed_stride = target.tile_columns * 4
        self._fetch_stride = (target.tile_columns if term_stride == 1 else term_stride) * stored.size

        # In a narrower type, a packed copy would take twice the memory of the weights themselves.
        is_slow_to_pack = shape.right.lines[0][1] == 1 and term_stride == columns >= _COLUMNS_WORTH_A_COPY
        self._may_keep = packing_shows and is_slow_to_pack and batch == 1 and stored.size == 4
        self._layout = (shape.right, shape.chains, target.tile_columns)

    def _kept(self, x: Tensor) -> Memory | None:
        def pack(x: Tensor, address: int) -> None:
            self._pack(self._build(packing.PACK, self._stored, False), self._right, 1, x, address)

        def digest(x: Tensor) -> bytes:
            return weights.hashed(self._build(weights.HASH), self._threads, x)

        return weights.packed(x, self._layout, self._right.count * self._right.bytes, digest, pack)

    def _pack(
        self, kernel: Callable[..., None], panels: _Panels, matrices: int, x: Tensor, address: int
    ) -> None:
        each = _up(panels.count, _up(self._threads * _ITEMS_A_THREAD, matrices))
        items = matrices * _up(panels.count, each)
        kernel(items, self._threads, 0, address, x.const_data_ptr(), *panels.arguments, panels.count, each)

    def run(self, out: Tensor, left: Tensor, right: Tensor, bias: int) -> None:
        packed_left = _packed_left.take(self._left_matrices * self._left.count * self._left.bytes)
        self._pack(self._pack_left, self._left, self._left_matrices, left, packed_left.address)
        kept = self._kept(right) if self._may_keep else None
        biases = (bias, 0) if self._shape.bias_by == "row" else (0, bias)
        self._multiply(
            self._items,
            self._threads,
            self._scratch,
            out.data_ptr(),
            packed_left.address,
            *((kept.address, self._packed_stride) if kept else (0, self._fetch_stride)),
            *biases,
            right.const_data_ptr(),
            *self._rest,
        )


def plan(shape: Product, dtype: Any, threads: int, build: Build, target: Target) -> FewRows | Tiled:
    left, right, stored = shape.left, shape.right, stored_as(dtype, target)
    is_plain = all(len(loops) <= 1 for loops in (*left, *right)) and shape.bias_by == "column"
    if is_plain and shape.chains == order.CHAINS and left.terms[0][1] == 1:
        (_, rows, columns, terms), column_stride = shape.sizes, right.lines[0][1]
        is_few = rows <= _ALWAYS_DOTS or (rows <= _FEW_ROWS and rows * terms <= _MOST_ENTRIES_FOR_DOTS)
        if is_few and right.terms[0][1] == 1:
            return FewRows(shape, stored, threads, build, dots=True)
        if rows <= _FEW_ROWS and column_stride == 1 and columns >= few_rows.LANES:
            return FewRows(shape, stored, threads, build, dots=False)
    return Tiled(shape, stored, threads, build, target)
