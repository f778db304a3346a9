"""A second set of cases, written after the rules were tuned on verdict_cases.py. Tuning on these spoils them."""

from typing import Any

import torch
from torch.nn import functional

from benchmarks.verdict_cases import DTYPE, NARROW, WIDE, Planted, build, logic, product, rounding
from bitsweep import Case, Workload


def softmax(x: Any, through_logarithm: bool) -> Any:
    shifted = x - x.amax(1, keepdim=True)
    if through_logarithm:
        return (shifted - shifted.exp().sum(1, keepdim=True).log()).exp()
    return shifted.exp() / shifted.exp().sum(1, keepdim=True)


def attention(x: Any, scale_first: bool = False, scale: float = 12**-0.5, sees_ahead: int = 0) -> Any:
    q = x.reshape(len(x), 8, 1, 12)
    scores = (
        ((q * scale) * q.transpose(1, 2)).sum(-1) if scale_first else (q * q.transpose(1, 2)).sum(-1) * scale
    )
    weights = scores.masked_fill(torch.ones(8, 8).triu(1 + sees_ahead).bool(), -torch.inf).softmax(-1)
    return (weights[..., None] * q.transpose(1, 2)).sum(2)


def polynomial(x: Any, by_horner: bool) -> Any:
    return ((0.3 * x - 1.1) * x + 0.7) * x if by_horner else 0.3 * x**3 - 1.1 * x**2 + 0.7 * x


def rotated(x: Any, start: int) -> Any:
    angles = (torch.arange(48) + start).to(x.dtype) / 50
    return x[:, :48] * angles.cos() - x[:, 48:] * angles.sin()


def recurrence(x: Any, w: Any, backwards: bool, decay: float = 0.5) -> Any:
    state = torch.zeros_like(x)
    for _ in range(5):
        state = decay * state + (product(x + state, w, backwards) / 16).tanh().repeat(1, 4)
    return state


def covariances(x: Any, one_pass: bool) -> Any:
    a, b = (x[:, :48] + 3).reshape(-1, 4, 12), (x[:, 48:] - 2).reshape(-1, 4, 12)
    if one_pass:
        return (a * b).mean(-1) - a.mean(-1) * b.mean(-1)
    return ((a - a.mean(-1, True)) * (b - b.mean(-1, True))).mean(-1)


CASES: dict[str, Planted] = {
    "softmax by logarithm": rounding(lambda x, w, o: softmax(x, o)),
    "scale before or after": rounding(lambda x, w, o: attention(x, o)),
    "Horner": rounding(lambda x, w, o: polynomial(x, o)),
    "rsqrt": rounding(
        lambda x, w, o: x * (x * x).mean(1, True).rsqrt() if o else x / (x * x).mean(1, True).sqrt()
    ),
    "recurrence": rounding(recurrence),
    "covariance in one pass": rounding(lambda x, w, o: covariances(x, o)),
    "difference of squares": rounding(lambda x, w, o: (x + 8) ** 2 - 64 if o else x * (x + 16)),
    "another floor under a sigmoid": logic(lambda x, w, o: (x / 4).sigmoid() + (0.15 if o else 0.1)),
    "sigmoid by tanh": rounding(lambda x, w, o: ((x / 2).tanh() + 1) / 2 if o else 1 / (1 + (-x).exp())),
    "float16 attention": rounding(
        lambda x, w, o: attention(x.half()).to(x.dtype) if o else attention(x), WIDE
    ),
    "float32 inside float64": rounding(
        lambda x, w, o: product(x.float(), w.float(), o).double(), ("float64",)
    ),
    "bfloat16 side branch": rounding(
        lambda x, w, o: x + (x.bfloat16().to(x.dtype) if o else x).tanh() / 100, WIDE
    ),
    "sorted order": rounding(
        lambda x, w, o: torch.cat([product(x, w), product(x, w, o)], 1).argsort(dim=1, stable=True)
    ),
    "attention scale": logic(lambda x, w, o: attention(x, o, 1 / 12 if o else 12**-0.5)),
    "mask off by one": logic(lambda x, w, o: attention(x, sees_ahead=int(o))),
    "position off by one": logic(lambda x, w, o: rotated(x, int(o))),
    "another decay": logic(lambda x, w, o: recurrence(x, w, o, 0.6 if o else 0.5)),
    "truncated constant": logic(lambda x, w, o: x * (0.79788 if o else 0.7978845608), WIDE),
    "clamp": logic(lambda x, w, o: product(x, w, o).clamp(max=10 if o else None, min=-1e4)),
    "swapped columns": logic(lambda x, w, o: product(x, w[:, [1, 0, *range(2, 24)]] if o else w)),
    "floor for round": logic(lambda x, w, o: (3 * x).floor().long() if o else (3 * x).round().long()),
    "smoothing of 1e-9": Planted("not_rounding", lambda x, w, o: softmax(x, o) + 1e-9 * o, NARROW, True),
    "sign only in this dtype": logic(lambda x, w, o: x.abs() if o and x.dtype == DTYPE[0] else x * 1, NARROW),
    "logarithm of a negative": logic(lambda x, w, o: (x if o else x.abs()).log()),
    "mean of the batch": logic(lambda x, w, o: functional.silu(x - (x.mean() if o else 0) / 4), WIDE),
    "top two for top one": logic(lambda x, w, o: x >= x.topk(1 + o).values[:, -1:]),
}


def named(case: Case, name: str, opaque: bool = False, side: str = "by_size") -> Workload:
    return build(case, CASES[name.replace("_", " ")], opaque, side)
