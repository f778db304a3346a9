"""The engine for CPUs."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch

from bitsweep.frameworks.torch.invariant.cpu import attention, products, rows
from bitsweep.frameworks.torch.invariant.cpu.kernels import Built, Kernel, float_bits
from bitsweep.frameworks.torch.invariant.cpu.targets import Target
from bitsweep.frameworks.torch.invariant.engine import Attention, Product, Tensor, Terms

# The entries that a thread takes at a time. Fewer than two such items are not worth a second thread.
_ENTRIES_AN_ITEM = 4096


def _address(x: Tensor | None) -> int:
    if x is None:
        return 0
    if not (address := x.const_data_ptr()):
        raise RuntimeError(f"a tensor of shape {tuple(x.shape)} has had its memory freed, as offloading does")
    return int(address)


class CpuEngine:
    def __init__(self, target: Target, built: Callable[..., Callable[..., None]] = Built) -> None:
        self._target, self._new, self._lock = target, built, threading.Lock()
        self._kernel = functools.cache(self._build)
        self._plan = functools.lru_cache(maxsize=256)(self._new_plan)

    def _build(self, kernel: Kernel, *options: Any) -> Callable[..., None]:
        with self._lock:
            return self._new(kernel, self._target, options)

    def _new_plan(self, shape: Product, dtype: Any, threads: int) -> products.FewRows | products.Tiled:
        return products.plan(shape, dtype, threads, self._kernel, self._target)

    def product(self, shape: Product, left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
        out = left.new_empty(shape.shape, dtype=torch.float32)
        self._plan(shape, right.dtype, torch.get_num_threads()).run(out, left, right, _address(bias))
        return out

    def each(self, function: str, out: Tensor, *inputs: Tensor) -> None:
        entries = out.numel()
        self._kernel(rows.EACH, function, len(inputs))(
            -(-entries // _ENTRIES_AN_ITEM),
            torch.get_num_threads(),
            0,
            out.data_ptr(),
            _address(inputs[0]),
            _address(inputs[-1]),
            entries,
            _ENTRIES_AN_ITEM,
        )

    @staticmethod
    def _by_rows(kernel: Callable[..., None], out: Tensor, x: Tensor, length: int, *more: int) -> None:
        count, each = x.numel() // length, -(-_ENTRIES_AN_ITEM // length)
        items, threads = -(-count // each), torch.get_num_threads()
        kernel(items, threads, 0, out.data_ptr(), _address(x), count, length, each, *more)

    def add_up(self, x: Tensor, out: Tensor, terms: Terms, divisor: float, root: bool) -> None:
        self._by_rows(
            self._kernel(rows.SUMS, terms), out, x, x.numel() // out.numel(), float_bits(divisor), root
        )

    def softmax(self, x: Tensor, log: bool) -> Tensor:
        out = torch.empty_like(x)
        self._by_rows(self._kernel(rows.SOFTMAX, log), out, x, x.shape[-1])
        return out

    def layer_norm(
        self, x: Tensor, by_row: tuple[int, ...], weight: Tensor | None, bias: Tensor | None, epsilon: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        out, means = torch.empty_like(x), x.new_empty(by_row)
        scales = torch.empty_like(means)
        kernel = self._kernel(rows.LAYER_NORM, weight is not None, bias is not None)
        more = means.data_ptr(), scales.data_ptr(), _address(weight), _address(bias), float_bits(epsilon)
        self._by_rows(kernel, out, x, x.numel() // means.numel(), *more)
        return out, means, scales

    def batch_norm(
        self, x: Tensor, mean: Tensor, variance: Tensor, weight: Tensor, bias: Tensor, epsilon: float
    ) -> Tensor:
        out, (batch, channels) = torch.empty_like(x), x.shape[:2]
        more = channels, *map(_address, (mean, variance, weight, bias)), float_bits(epsilon)
        self._by_rows(self._kernel(rows.BATCH_NORM), out, x, x.numel() // (batch * channels), *more)
        return out

    def attention(self, out: Tensor, log_sums: Tensor, inputs: Attention) -> None:
        query, key, value, mask, causal, scale = inputs
        batch, heads, queries, width = query.shape
        _, key_heads, keys, value_width = value.shape
        each = attention.bytes_a_query(keys, value_width)
        self._kernel(attention.ATTENTION, width, value_width, mask is not None)(
            batch * heads * -(-queries // attention.QUERIES_AN_ITEM),
            torch.get_num_threads() if batch * heads * queries * keys >= 512 else 1,
            each * min(queries, attention.QUERIES_AN_ITEM),
            out.data_ptr(),
            log_sums.data_ptr(),
            *(
                heads,
                heads // key_heads,
                queries,
                keys,
                causal,
                float_bits(scale),
                attention.room_for(keys),
                each,
            ),
            *(_address(query), *query.stride()[:3]),
            *(_address(key), *key.stride()[:3]),
            *(_address(value), *value.stride()[:3]),
            *((0, 0, 0, 0) if mask is None else (_address(mask), *mask.stride()[:3])),
        )
