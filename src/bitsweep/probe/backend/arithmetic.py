"""The fingerprint: a few float32 expressions whose results tell how a device and its compiler round."""

from __future__ import annotations

import numpy as np

from bitsweep.method.fields import Array
from bitsweep.probe.backend.arrays import Arrays
from bitsweep.results import Fingerprint

_ONES = 256
# Operands come from memory, so that no compiler can work the results out for itself.
OPERANDS = np.array(
    [1 + 2.0**-12, -(1 + 2.0**-11), 2.0**-126, 0.5, 2.0**24, _ONES, *[1] * _ONES], dtype=np.float32
)
# Valid in OpenCL C, CUDA C and Slang. It leaves its results in the first four operands.
STATEMENTS = """
    float a = x[0], c = x[1], smallest = x[2], one_half = x[3], large = x[4], total = large;
    int count = (int) x[5];
    for (int i = 0; i < count; i++) total += x[6 + i];
    x[0] = a * a + c;
    x[1] = smallest * one_half;
    x[2] = (one_half + large) - large;
    x[3] = total;
"""

_MANTISSA_BITS = 23
_TF32_MANTISSA_BITS = 10


def read(results: Array) -> Fingerprint:
    """Read the results. Rounded step by step, the first and third results are 0, and no 1 moves the large total."""
    product, subnormal, absorbed, total = results[:4]
    return Fingerprint(
        fuses=bool(product != 0),
        # By its bits: a processor that flushes also compares a subnormal equal to zero.
        flushes_subnormals=not subnormal.view(np.uint32),
        reassociates=bool(absorbed != 0 or total != OPERANDS[4]),
    )


def of_arrays(arrays: Arrays) -> Fingerprint:
    """Evaluate the same expressions, written with a framework's arrays."""
    a, c, smallest, one_half, large = (arrays.from_host(np.full(64, x), None) for x in OPERANDS[:5])
    with np.errstate(all="ignore"):
        results = (a * a + c, smallest * one_half, (one_half + large) - large, large)
    return read(np.array([arrays.to_host(x)[0][0] for x in results]))


def matmul_mantissa_bits(arrays: Arrays, device: str) -> int:
    """Count how many of float32's 23 bits survive a product with the identity."""
    # cuBLAS leaves its tensor cores out of small products.
    side = 32 if device == "cpu" else 256
    kept = 1 + 2.0 ** -np.minimum(np.arange(1, side + 1), _MANTISSA_BITS)
    x = np.tile(kept.astype(np.float32), (side, 1))
    product = arrays.from_host(x, None) @ arrays.from_host(np.eye(side, dtype=np.float32), None)
    return int((arrays.to_host(product)[0] == x).all(axis=0)[:_MANTISSA_BITS].sum())


def uses_tf32(arrays: Arrays, device: str) -> bool:
    return matmul_mantissa_bits(arrays, device) == _TF32_MANTISSA_BITS
