"""Naming the narrower float type that a difference of rounding comes from."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from bitsweep.method import bits, nudges
from bitsweep.method.fields import Array
from bitsweep.method.suspects import Pair

# Fewer values than this may fit a narrower type by chance.
_ENOUGH = 16
# The least root-mean-square gap, over the values' own, that looks like rounding to each type.
_LOOKS_LIKE = {"bfloat16": 2.0**-10.7, "float16": 2.0**-16, "float32": 2.0**-28}


def coarsest(types: Iterable[str]) -> str | None:
    return max(types, key=bits.epsilon, default=None)


def holding(data: Array) -> str | None:
    """Name the coarsest type that holds every one of these values exactly."""
    flat = nudges.real_view(data)
    flat = flat[np.isfinite(flat)]
    if len(np.unique(flat[: 64 * _ENOUGH])) < _ENOUGH or nudges.is_whole(flat):
        return None
    with np.errstate(over="ignore"):
        single = flat.astype(np.float32)
        if (single != flat).any():
            return None
        if not (single.view(np.uint32) & 0xFFFF).any():
            return "bfloat16"
        return "float16" if (single.astype(np.float16) == single).all() else "float32"


def accounting_for(relative: float, types: Iterable[str]) -> str | None:
    """Choose the finest of these types whose ordinary rounding is as large as a gap, or else the coarsest."""
    ordered = sorted(types, key=bits.epsilon)
    return next((t for t in ordered if relative <= bits.ORDINARY_EPS * bits.epsilon(t)), coarsest(ordered))


def resembled(pair: Pair, name: str) -> str | None:
    """Name the type whose rounding is about as large as a field's gap."""
    sides = pair.values(name)
    sides = sides[:, np.isfinite(sides).all(0)] / pair.scale(name)
    part = np.sqrt(np.square(sides[1] - sides[0]).sum() / np.square(sides).max(0).sum())
    return next((dtype for dtype, least in _LOOKS_LIKE.items() if part >= least), None)
