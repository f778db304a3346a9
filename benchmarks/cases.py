"""The scorecard's cases: real torch operators, and planted steps, islands and periods."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from bitsweep import Case, Workload

Shape = tuple[int, ...]


def _planted(changed: Callable[[int], int]) -> Callable[[Any], Any]:
    return lambda x: x * 2.0 ** changed(len(x))


def _tail(x: Any, period: int) -> Any:
    return torch.cat([x[: len(x) // period * period], 2 * x[len(x) // period * period :]])


# name: (function, the shape of one row, the shapes of its other arguments)
OPERATORS: dict[str, tuple[Callable[..., Any], Shape, list[Shape]]] = {
    "linear": (functional.linear, (128,), [(64, 128), (64,)]),
    "linear-narrow": (functional.linear, (24,), [(10, 24), (10,)]),
    "linear-to-one": (functional.linear, (100,), [(1, 100), (1,)]),
    "matmul": (torch.matmul, (48,), [(48, 20)]),
    "matvec": (torch.mv, (130,), [(130,)]),
    "bmm-rows": (lambda x, y: torch.bmm(x.transpose(0, 1), y.mT).transpose(0, 1), (3, 6), [(3, 10, 6)]),
    "bmm-batch": (lambda x: x @ x.mT, (4, 12), []),
    "einsum": (lambda x, w: torch.einsum("bij,jk->bik", x, w), (3, 16), [(16, 8)]),
    "conv1d": (functional.conv1d, (4, 12), [(4, 4, 3), (4,)]),
    "conv2d": (functional.conv2d, (3, 5, 5), [(4, 3, 3, 3), (4,)]),
    "attention": (lambda x: functional.scaled_dot_product_attention(x, x, x), (1, 4, 8), []),
    "cdist": (torch.cdist, (16,), [(12, 16)]),
    "sum-rows": (lambda x: x.sum(1), (200,), []),
    "sum-columns": (lambda x: x.T.contiguous().sum(0), (64,), []),
    "mean-middle": (lambda x: x.mean(1), (20, 3), []),
    "var": (lambda x: x.var(1), (50,), []),
    "norm": (lambda x: x.norm(dim=1), (50,), []),
    "cumsum": (lambda x: x.cumsum(1), (16,), []),
    "softmax": (lambda x: x.softmax(1), (33,), []),
    "softmax-columns": (lambda x: x.T.contiguous().softmax(0).T, (9,), []),
    "logsumexp": (lambda x: x.logsumexp(1), (20,), []),
    "layer_norm": (lambda x: functional.layer_norm(x, (40,)), (40,), []),
    "sigmoid": (torch.sigmoid, (1,), []),
    "silu": (functional.silu, (3,), []),
    "gelu": (functional.gelu, (3,), []),
    "softplus": (functional.softplus, (5,), []),
    "tanh": (torch.tanh, (1,), []),
    "pow": (lambda x: x.abs() ** 1.7, (2,), []),
}
PLANTED: dict[str, tuple[Callable[..., Any], Shape, list[Shape]]] = {
    name: (function, (2,), [])
    for name, function in {
        "early step": _planted(lambda n: n >= 3),
        "late step": _planted(lambda n: n >= 611),
        "three steps": _planted(lambda n: (n >= 17) + (n >= 300) + (n >= 733)),
        "early island": _planted(lambda n: 5 <= n <= 7),
        "wide island": _planted(lambda n: 400 <= n <= 470),
        "island at a power of two": _planted(lambda n: n == 512),
        "narrow late island": _planted(lambda n: 677 <= n <= 678),
        "parity": _planted(lambda n: n % 2),
        "last rows, every 8": lambda x: _tail(x, 8),
        "last rows, every 100": lambda x: _tail(x, 100),
        "none": _planted(lambda n: 0),
    }.items()
}
# The operators that also run in other dtypes.
ALSO = {
    "float64": ["linear", "matvec", "conv2d", "sigmoid"],
    "float16": ["linear-narrow", "sum-columns", "gelu"],
    "bfloat16": ["linear-narrow", "sum-columns", "gelu"],
}


def named(case: Case, name: str = "linear") -> Workload:
    function, row, others = (OPERATORS | PLANTED)[name]
    weights = [case.randn(*shape) for shape in others]
    return Workload(function, case.randn(case.max_size, *row), *weights, in_dims=[0] + [None] * len(weights))
