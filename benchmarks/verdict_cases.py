"""Pairs of computations whose difference is rounding, or is not, by construction. The rules were tuned on these.

Each is `f(x, w, other)`: x has 96 values a row, w is 96×24, and `other` picks the second computation.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import torch
from torch.nn import functional

from bitsweep import Case, Workload

SWITCHES_AT = 5
WIDE, ALL = ("float32", "float64"), ("float32", "float64", "float16", "bfloat16")
NARROW = ("float32", "float16", "bfloat16")


class Planted(NamedTuple):
    truth: str
    function: Callable[[Any, Any, bool], Any]
    dtypes: tuple[str, ...] = ALL
    # It is below the dtype's own rounding, so only widening can find it.
    needs_widening: bool = False


def eps(x: Any) -> float:
    return float(torch.finfo(x.dtype).eps)


def product(x: Any, w: Any, backwards: bool = False) -> Any:
    """Add eight partial products in the dtype itself, in an order that no kernel or batch size changes."""
    parts = [(a[:, :, None] * b).cumsum(1)[:, -1] for a, b in zip(x.chunk(8, 1), w.chunk(8), strict=True)]
    return sum(reversed(parts) if backwards else parts)


def layers(x: Any, w: Any, backwards: bool, slope: float = 0) -> Any:
    for _ in range(6):
        x = x + functional.leaky_relu(product(x, w, backwards) / 10, slope).repeat(1, 4)
    return x


def variance(x: Any, one_pass: bool) -> Any:
    return (x * x).mean(1) - x.mean(1) ** 2 if one_pass else ((x - x.mean(1, keepdim=True)) ** 2).mean(1)


def distances(x: Any, w: Any, expanded: bool) -> Any:
    a, b = x[:, None] + 4, w.T + 4
    return (a * a).sum(-1) + (b * b).sum(-1) - 2 * (a * b).sum(-1) if expanded else ((a - b) ** 2).sum(-1)


def tie(x: Any, w: Any, other: bool) -> Any:
    return torch.stack([product(x, w), product(x, w, other)], -1).argmax(-1)


def quantized(x: Any, other: bool) -> Any:
    scale = (x.abs().max() if other else x.abs().amax(1, keepdim=True)) / 127
    return (x / scale).round() * scale


def rounding(function: Callable[[Any, Any, bool], Any], dtypes: tuple[str, ...] = ALL) -> Planted:
    return Planted("rounding", function, dtypes)


def logic(function: Callable[[Any, Any, bool], Any], dtypes: tuple[str, ...] = ALL) -> Planted:
    return Planted("not_rounding", function, dtypes)


CASES: dict[str, Planted] = {
    "order of adding": rounding(product),
    "one value a row": rounding(lambda x, w, o: product(x, w[:, :1], o)),
    "six layers": rounding(layers),
    "reciprocal": rounding(lambda x, w, o: x * (1 / 3) if o else x / 3),
    "cancellation": rounding(lambda x, w, o: variance(x + 0.01 / eps(x) ** 0.5, o), WIDE),
    "large offset": rounding(lambda x, w, o: (x + 64) - 64 if o else x),
    "bfloat16 inside": rounding(
        lambda x, w, o: product(x.bfloat16(), w.bfloat16()).to(x.dtype) if o else product(x, w), WIDE
    ),
    "float16 elementwise": rounding(lambda x, w, o: x.half().sin().to(x.dtype) if o else x.sin(), WIDE),
    "bfloat16 weights": rounding(lambda x, w, o: product(x, w.bfloat16().to(x.dtype) if o else w), WIDE),
    "expanded distances": rounding(distances),
    "near tie": rounding(tie),
    "routed by a tie": rounding(lambda x, w, o: tie(x, w, o) * x[:, :24]),
    "sign of zero": rounding(lambda x, w, o: x.abs() * (-0.0 if o else 0.0)),
    "added one": logic(lambda x, w, o: product(x, w, o) + 4 * o),
    "scale of 8 eps": logic(lambda x, w, o: x * (1 + 8 * o * torch.finfo(DTYPE[0]).eps)),
    "scale of 1e-4 over rounding": logic(lambda x, w, o: product(x, w, o) * (1 + 1e-4 * o), WIDE),
    "1e-10 under rounding": Planted(
        "not_rounding", lambda x, w, o: product(x, w, o) + 1e-10 * o, NARROW, True
    ),
    "dropped term": logic(lambda x, w, o: product(x * (torch.arange(96) >= o), w)),
    "biased variance": logic(lambda x, w, o: x[:, :8].var(1, correction=int(o))),
    "another epsilon": logic(lambda x, w, o: functional.layer_norm(x, (96,), eps=1e-4 if o else 1e-5), WIDE),
    "tanh for erf": logic(lambda x, w, o: functional.gelu(x, approximate="tanh" if o else "none"), WIDE),
    "leaky in six layers": logic(lambda x, w, o: layers(x, w, o, 0.1 * o)),
    "edge of a mask": logic(lambda x, w, o: x * (x > (0.6 if o else 0.5))),
    "one entry": logic(lambda x, w, o: product(x, w, o) + 4 * o * (torch.arange(24) == 7)),
    "small column beside large": logic(
        lambda x, w, o: torch.cat([1e6 * product(x, w, o), x * (1 + 1e-3 * o)], 1), WIDE
    ),
    "only in this dtype": logic(lambda x, w, o: x * 2 + (o and x.dtype == DTYPE[0]), NARROW),
    "a NaN": logic(lambda x, w, o: torch.where((x > 1) & o, torch.nan, x)),
    "argmin for argmax": logic(lambda x, w, o: x.argmin(1) if o else x.argmax(1)),
    "scale from other rows": logic(lambda x, w, o: quantized(x, o)),
}
# The series' dtype, for the cases that are about it.
DTYPE = [torch.float32]


def in_a_kernel(function: Callable[..., Any], dtype: Any) -> Callable[..., Any]:
    """Hide a function as native code does: it takes raw memory, keeps its own type, and no dispatch mode sees it."""

    def compute(*arrays: Any) -> Any:
        output = function(*(torch.from_numpy(array).to(dtype) for array in arrays))
        return output.dtype, (output.double() if output.is_floating_point() else output).numpy()

    def call(*tensors: Any) -> Any:
        with ThreadPoolExecutor(1) as thread:
            own, output = thread.submit(compute, *(x.double().numpy() for x in tensors)).result()
        return torch.from_numpy(output).to(own)

    return call


def build(case: Case, planted: Planted, opaque: bool, side: str) -> Workload:
    """`side` is "by_size" for a threshold, and "first" or "second" for the sides of a crossing."""
    DTYPE[0] = getattr(torch, case.dtype)

    def function(x: Any, w: Any) -> Any:
        return planted.function(x, w, len(x) >= SWITCHES_AT if side == "by_size" else side == "second")

    return Workload(
        in_a_kernel(function, DTYPE[0]) if opaque else function,
        case.randn(case.max_size, 96),
        case.randn(96, 24),
        in_dims=(0, None),
        compare="rows",
    )


def named(case: Case, name: str, opaque: bool = False, side: str = "by_size") -> Workload:
    return build(case, CASES[name.replace("_", " ")], opaque, side)
