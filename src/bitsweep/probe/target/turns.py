"""Keeping only one trial's weights in memory, where trials have large ones of their own.

Trials run in turn at each size. When the turn passes, the last trial's weights go to a shelf. On a CPU they are
then used from there, and from a GPU they are moved off and brought back. A model that trials share never moves.
"""

from __future__ import annotations

import gc
import math
from collections.abc import Iterable
from typing import Any, Protocol

from bitsweep.probe.backend.base import Backend
from bitsweep.probe.backend.modules import ModuleState
from bitsweep.probe.backend.shelf import HEAVY, Shelf, give_back_freed


class Holder(Protocol):
    modules: list[ModuleState]

    def weights(self) -> list[Any]:
        """List the arrays, outside its modules, that do not follow the size."""

    def shelve_copies(self, shelf: Shelf) -> None: ...


def are_heavy(arrays: Iterable[Any]) -> bool:
    return sum(math.prod(x.shape) * getattr(x, "itemsize", 0) for x in arrays) >= HEAVY


class Turns:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.shelf = Shelf()
        self._holder: Holder | None = None
        # By `id`, the modules that have been compared with their spare copies since the last call.
        self.unchanged: set[int] = set()

    def take(self, holder: Holder | None) -> None:
        """Make a trial's weights ready, after setting aside those of the last. With None, only do the latter."""
        last, self._holder = self._holder, holder
        if holder is last:
            return
        if last:
            last.shelve_copies(self.shelf)
            self._backend.set_aside(_own(last, holder), self.shelf, but=_own(holder, last))
        self.shelf.release()
        self._backend.bring_back(_own(holder, last), self.shelf)

    def pass_over(self) -> None:
        """Let go of the trial whose turn it is, which will not run."""
        if self._holder:
            self._holder = None
            gc.collect()  # Its model may refer to itself.
            give_back_freed()


def _own(holder: Holder | None, other: Holder | None) -> list[Any]:
    if holder is None:
        return []
    modules = [module for module in holder.modules if not other or module not in other.modules]
    return [*holder.weights(), *(x for module in modules for x in module.handles())]
