"""Find where floating-point results change bits."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from bitsweep.core.version import __version__ as __version__
from bitsweep.results import Crossing, Results, Series, Threshold
from bitsweep.workload import SIZE, Case, Steps, Unsupported, Workload

if TYPE_CHECKING:
    from bitsweep import exact, remedies
    from bitsweep.frameworks.torch.invariant.switch import invariant
    from bitsweep.inprocess import assert_invariant, check
    from bitsweep.store.reading import load

__all__ = [
    "SIZE",
    "Case",
    "Crossing",
    "Results",
    "Series",
    "Steps",
    "Threshold",
    "Unsupported",
    "Workload",
    "assert_invariant",
    "check",
    "exact",
    "invariant",
    "load",
    "remedies",
]

_FUNCTIONS = {
    "check": "inprocess",
    "assert_invariant": "inprocess",
    "invariant": "frameworks.torch.invariant.switch",
    "load": "store.reading",
}


def __getattr__(name: str) -> Any:
    # These import NumPy, which a probe must not load before its environment is set.
    if name in _FUNCTIONS:
        return getattr(importlib.import_module(f"bitsweep.{_FUNCTIONS[name]}"), name)
    if name in ("exact", "remedies"):
        return importlib.import_module(f"bitsweep.{name}")
    raise AttributeError(f"module 'bitsweep' has no attribute {name!r}")
