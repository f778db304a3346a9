"""What runs in place of each replaced operator.

A replacement takes an `Engine`, and then the operator's own arguments. It returns `NotImplemented` for what it does
not cover, arguments that are wrong included. torch's own operator then runs, and raises its own errors. Besides
the engine, a replacement uses only operators that are exact.
"""

from __future__ import annotations

from bitsweep.frameworks.torch.invariant.operators import (
    attention,
    convolutions,
    elementwise,
    norms,
    products,
    sums,
)
from bitsweep.frameworks.torch.invariant.operators.common import Replacement

# By the name of an overload in `aten`. Its forms that work in place or take `out=` are replaced with it.
REPLACEMENTS: dict[str, Replacement] = {
    name: replacement
    for module in (attention, convolutions, elementwise, norms, products, sums)
    for name, replacement in module.REPLACEMENTS.items()
}
