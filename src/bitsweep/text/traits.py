"""The traits of a fingerprint, in words."""

from __future__ import annotations

from bitsweep.results import Crossing

WORDS = {"fuses": "fuses a*b+c", "flushes_subnormals": "flushes subnormals", "reassociates": "reorders sums"}
# Some way above float32's smallest normal number.
_NEAR_SUBNORMAL = 2.0**-100


def may_account_for(trait: str, crossing: Crossing) -> bool:
    """CuPy flushes subnormals in every kernel, and that plays no part unless a difference starts at their size."""
    first = next((gap for _, gap in crossing.gaps if gap), None)
    return trait != "flushes_subnormals" or (first is not None and first < _NEAR_SUBNORMAL)
