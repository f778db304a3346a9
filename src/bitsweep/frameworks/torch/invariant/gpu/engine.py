"""The engine for GPUs, given a way to run a kernel's source on tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from bitsweep.frameworks.torch.invariant.engine import (
    Attention,
    Loops,
    Product,
    Tensor,
    Terms,
    count,
    offsets,
)
from bitsweep.frameworks.torch.invariant.gpu import source
from bitsweep.frameworks.torch.invariant.gpu.source import TILE
from bitsweep.frameworks.torch.invariant.order import CHAINS
from bitsweep.interop.adapter import dtype_name

# Given a source, the number of groups, the threads in each, and the arguments. An integer is passed in 64 bits, a
# float as a double, and a tensor as the address of its first entry.
Launch = Callable[[str, int, int, Sequence[Any]], None]

_GROUP = TILE * TILE


@functools.lru_cache(maxsize=512)
def _table(loops: Loops, device: Any) -> Tensor:
    return torch.from_numpy(offsets(loops)).to(device)


class GpuEngine:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch

    def product(self, shape: Product, left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
        out = left.new_empty(shape.shape, dtype=torch.float32)
        batch, rows, columns, terms = shape.sizes
        stored = dtype_name(right.dtype).upper()
        self._launch(
            source.of("PRODUCT", f"STORED_{stored}", f"OWN_CHAINS {shape.chains}"),
            batch * -(-rows // TILE) * -(-columns // TILE),
            _GROUP,
            [
                *(out, out if bias is None else bias),
                *(left, *(_table(loops, out.device) for loops in shape.left)),
                *(right, *(_table(loops, out.device) for loops in shape.right)),
                *(rows, columns, terms, count(shape.left_batch)),
                *(bias is not None and shape.bias_by == along for along in ("row", "column")),
            ],
        )
        return out

    def each(self, function: str, out: Tensor, *inputs: Tensor) -> None:
        arguments = [out, inputs[0], inputs[-1], out.numel()]
        self._launch(source.of("EACH", function=function), -(-out.numel() // _GROUP), _GROUP, arguments)

    def add_up(self, x: Tensor, out: Tensor, terms: Terms, divisor: float, root: bool) -> None:
        arguments = [out, x, x.numel() // out.numel(), float(divisor), root]
        self._launch(source.of(f"SUM_{terms.upper()}"), out.numel(), CHAINS, arguments)

    def softmax(self, x: Tensor, log: bool) -> Tensor:
        out = x.new_empty(x.shape)
        self._launch(source.of("SOFTMAX"), x.numel() // x.shape[-1], CHAINS, [out, x, x.shape[-1], log])
        return out

    def layer_norm(
        self, x: Tensor, by_row: tuple[int, ...], weight: Tensor | None, bias: Tensor | None, epsilon: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        results = x.new_empty(x.shape), x.new_empty(by_row), x.new_empty(by_row)
        rows, parameters = results[1].numel(), (x if each is None else each for each in (weight, bias))
        arguments = [
            *results,
            x,
            *parameters,
            x.numel() // rows,
            weight is not None,
            bias is not None,
            float(epsilon),
        ]
        self._launch(source.of("LAYER_NORM"), rows, CHAINS, arguments)
        return results

    def batch_norm(
        self, x: Tensor, mean: Tensor, variance: Tensor, weight: Tensor, bias: Tensor, epsilon: float
    ) -> Tensor:
        out, entries, (batch, channels) = x.new_empty(x.shape), x.numel(), x.shape[:2]
        arguments = [
            out,
            x,
            mean,
            variance,
            weight,
            bias,
            entries,
            entries // (batch * channels),
            channels,
            float(epsilon),
        ]
        self._launch(source.of("BATCH_NORM"), -(-entries // _GROUP), _GROUP, arguments)
        return out

    def attention(self, out: Tensor, log_sums: Tensor, inputs: Attention) -> None:
        query, key, value, mask, causal, scale = inputs
        _, heads, queries, width = query.shape
        _, key_heads, keys, value_width = value.shape
        self._launch(
            source.of("ATTENTION", f"WIDTH {width}", f"VALUE_WIDTH {value_width}"),
            log_sums.numel(),
            CHAINS,
            [
                *(out, log_sums),
                *(
                    part
                    for x in (query, key, value, query if mask is None else mask)
                    for part in (x, *x.stride()[:3])
                ),
                *(heads, heads // key_heads, queries, keys, mask is not None, causal, float(scale)),
            ],
        )
