"""How two sides' log-probabilities of the same tokens differ, in the terms that sampling and training use."""

from __future__ import annotations

import numpy as np

from bitsweep.method.fields import Array, Fields
from bitsweep.results import LogProbGaps

FIELD = "logprobs"
# A distribution that was rounded to bfloat16 sums to 1 within this.
_SLACK = 0.1


def gaps(before: Fields, after: Fields, name: str) -> LogProbGaps | None:
    """Measure a field of distributions, if the output also holds one token for each, the same on both sides."""
    if name.rpartition(".")[2] != FIELD or before[name].data.ndim < 2 or before[name].data.dtype.kind != "f":
        return None
    tokens = _tokens(before, after, before[name].data.shape)
    if tokens is None or before[name].data.shape != after[name].data.shape:
        return None
    first, second = (np.asarray(side[name].data).reshape(tokens.size, -1) for side in (before, after))
    divergences = [_divergence(p, q) for p, q in zip(first, second, strict=True)]
    with np.errstate(invalid="ignore"):
        chosen = np.arange(tokens.size), tokens.ravel()
        gap = np.abs(first[chosen].astype(np.float64) - second[chosen]).reshape(tokens.shape)
    if not (np.isfinite(divergences).all() and np.isfinite(gap).all()):
        return None
    differing = (tuple(map(int, index)) for index in np.argwhere(gap))
    return LogProbGaps(
        largest=float(gap.max()),
        mean=float(gap.mean()),
        kl=float(np.mean(divergences)),
        first=min(differing, key=lambda index: index[-1], default=None),
        tokens=tokens.size,
    )


def _tokens(before: Fields, after: Fields, shape: tuple[int, ...]) -> Array | None:
    """Find the only field that can be the tokens. A mask of the same shape holds nothing above 1."""
    fitting = [
        name
        for name, field in before.items()
        if field.text is None
        and field.data.dtype.kind in "iu"
        and field.data.shape == shape[:-1]
        and field.data.min(initial=0) >= 0
        and 1 < field.data.max(initial=0) < shape[-1]
    ]
    if len(fitting) != 1 or fitting[0] not in after:
        return None
    tokens = before[fitting[0]].data
    return tokens if np.array_equal(tokens, after[fitting[0]].data) else None


def _divergence(first: Array, second: Array) -> float:
    """Give KL(first || second); NaN unless both are distributions."""
    with np.errstate(all="ignore"):
        p, q = first.astype(np.float64), second.astype(np.float64)
        totals = np.exp(p).sum(), np.exp(q).sum()
        if not all(abs(total - 1) < _SLACK for total in totals):
            return np.nan
        # Each is normalised again, or the rounding of its sum would outweigh a small divergence.
        p, q = p - np.log(totals[0]), q - np.log(totals[1])
        return max(float(np.where(p > -np.inf, np.exp(p) * (p - q), 0).sum()), 0.0)
