"""Finding the adapter for an array or a module.

These functions run inside users' compiled models, so they keep to plain loops that a tracing compiler can follow.
"""

from __future__ import annotations

import pkgutil
import sys
from typing import Any

from bitsweep.axes import catalog
from bitsweep.interop.adapter import Adapter

# By framework.
ADAPTERS: dict[str, Adapter] = {
    name: pkgutil.resolve_name(framework.adapter)()
    for name, framework in catalog.frameworks().items()
    if framework.adapter
}
_MODULES = {name: catalog.frameworks()[name].module for name in ADAPTERS}
_LIKE_NUMPY = Adapter()


def imported() -> list[str]:
    """List the frameworks that have an adapter and that this process has imported."""
    return [name for name, module in _MODULES.items() if module in sys.modules]


def of_array(x: Any) -> Adapter | None:
    for adapter in ADAPTERS.values():
        if adapter.is_array(x):
            return adapter
    return None


def of_any_array(x: Any) -> Adapter:
    """Find an array's adapter. One that no framework claims is taken to follow NumPy's protocols."""
    adapter = of_array(x)
    return _LIKE_NUMPY if adapter is None else adapter


def of_module(x: Any) -> Adapter | None:
    for adapter in ADAPTERS.values():
        if adapter.is_module(x):
            return adapter
    return None


def is_module(x: Any) -> bool:
    return of_module(x) is not None


def framework_of(x: Any) -> str | None:
    return next(
        (name for name, adapter in ADAPTERS.items() if adapter.is_array(x) or adapter.is_module(x)), None
    )
