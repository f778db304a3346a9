"""Naming the narrower float type that a difference of rounding comes from."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bitsweep.method import bits, nudges, pieces
from bitsweep.method.bits import Change
from bitsweep.method.fields import Array, is_float
from bitsweep.method.suspects import Pair
from bitsweep.protocol.evidence import Evidence
from bitsweep.protocol.experiments import Seen

# A sum's errors outgrow their noise once its count of terms, times epsilon, reaches this.
LONG_SUM = 2.0**-10
# Fewer values than this may fit a narrower type by chance.
_ENOUGH = 16
# The least root-mean-square gap, over the values' own, that looks like rounding to each type.
_LOOKS_LIKE = {"bfloat16": 2.0**-10.7, "float16": 2.0**-16, "float32": 2.0**-28}


def is_coarse(change: Change, evidence: Evidence) -> bool:
    """Tell whether a change of rounding is more than its output's own type would give."""
    difference = change.difference
    return (
        bool(difference.dtypes)
        or evidence.kind == "overflows"
        or (difference.max_eps or 0) > bits.ORDINARY_EPS
    )


def narrower_types(plain: Pair, seen: Seen, dtype: str) -> set[str]:
    """List the types narrower than the series' that its operators or its outputs were seen to have."""
    outputs = (
        field.dtype for side in (plain.before, plain.after) for field in side.values() if is_float(field.data)
    )
    return {own for own in (*seen.types, *outputs) if bits.epsilon(own) > bits.epsilon(dtype)}


def with_type(evidence: Evidence, plain: Pair, change: Change, seen: Seen, dtype: str) -> Evidence:
    """Add the type that rounded: the finest that was seen and accounts for the gap, or else one that it resembles."""
    if not change.floats:
        return evidence
    name, part, _ = max(change.floats, key=lambda entry: entry[1] / entry[2])
    narrower = narrower_types(plain, seen, dtype)
    held = () if narrower else (holding(side[name].data) for side in (plain.before, plain.after))
    types = sorted({dtype, *narrower, *filter(None, held)}, key=bits.epsilon)
    enough = [own for own in types if part <= bits.ORDINARY_EPS * bits.epsilon(own)]
    computed_in = enough[0] if enough and evidence.kind != "overflows" else types[-1]
    if bits.epsilon(computed_in) > bits.epsilon(dtype):
        named = "float16" if evidence.kind == "overflows" and "float16" in types else computed_in
        return replace(
            evidence,
            computed_in=computed_in,
            narrower=named if narrower else None,
            fits=None if narrower else named,
        )
    # If a fine nudge draws it anew, it is this type's own rounding with a large condition number.
    needs_coarse_nudge = evidence.kind == "redrawn" and (
        evidence.nudge or 0
    ) > bits.ORDINARY_EPS * bits.epsilon(dtype)
    is_short = seen.terms * bits.epsilon(dtype) < LONG_SUM
    resembles = _resembled(plain, name) if needs_coarse_nudge and is_short and not enough else None
    return replace(evidence, computed_in=computed_in, resembles=resembles if resembles != dtype else None)


def holding(data: Array) -> str | None:
    """Name the coarsest type that holds every one of these values exactly."""
    fitting: list[str] | None = None
    is_whole = True
    for piece in pieces.on_host(data):
        flat = nudges.real_view(piece)
        flat = flat[np.isfinite(flat)]
        if fitting is None and len(np.unique(flat[: 64 * _ENOUGH])) < _ENOUGH:
            return None
        fitting = [dtype for dtype in _fitting(flat) if fitting is None or dtype in fitting]
        is_whole = is_whole and nudges.is_whole(flat)
        if not fitting:
            return None
    return fitting[0] if fitting and not is_whole else None


def _fitting(flat: Array) -> list[str]:
    with np.errstate(over="ignore"):
        single = flat.astype(np.float32)
        if (single != flat).any():
            return []
        fits = {
            "bfloat16": not (single.view(np.uint32) & 0xFFFF).any(),
            "float16": (single.astype(np.float16) == single).all(),
            "float32": True,
        }
    return [dtype for dtype, holds in fits.items() if holds]


def _resembled(pair: Pair, name: str) -> str | None:
    """Name the type whose rounding is about as large as a field's gap."""
    sides = pair.values(name)
    sides = sides[:, np.isfinite(sides).all(0)] / pair.scale(name)
    part = np.sqrt(np.square(sides[1] - sides[0]).sum() / np.square(sides).max(0).sum())
    return next((dtype for dtype, least in _LOOKS_LIKE.items() if part >= least), None)
