"""What explaining a threshold and explaining a crossing share: examining one side, and trying a script."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bitsweep.axes import snippets
from bitsweep.core import values
from bitsweep.method.fields import Array
from bitsweep.probe.backend.operation import Element
from bitsweep.probe.backend.tracing import Subject
from bitsweep.probe.explain import sums
from bitsweep.probe.measure import controls
from bitsweep.probe.session import Session
from bitsweep.protocol.explaining import Kernel, Order, ScriptParts, Side, Step
from bitsweep.protocol.reasons import Reason, because
from bitsweep.protocol.settings import Settings

# A script may try several seeds, since one input often hides a change; fewer if they are slow.
_SEEDS, _SEED_SECONDS = 16, 1.0
_TICK_SECONDS = 0.05


@dataclass(frozen=True)
class LoadedScript:
    parts: ScriptParts
    # `compute(seed, size)`, as running the parts in this probe defined it.
    compute: Callable[[int, int], Array]


def seeds() -> Iterator[int]:
    end = time.process_time() + _SEED_SECONDS
    return (seed for seed in range(_SEEDS) if not seed or time.process_time() < end)


class Examiner:
    def __init__(self, session: Session) -> None:
        self.session = session
        self._kernels: dict[Hashable, Kernel] = {}
        self._routes: dict[int, str | None] = {}
        self._size, self._ticked = 0, 0.0

    def start(self, size: int) -> None:
        self._size, self._ticked = size, time.monotonic()
        self.session.tick(size, 0)

    @property
    def other_process(self) -> Reason | None:
        """Why a whole call cannot be looked into, if it hands its work to another process at the present size."""
        if self._size not in self._routes:
            self._routes[self._size] = controls.watch(self.session, self._size).other_process
        route = self._routes[self._size]
        return because("in_another_process", route=route) if route else None

    def tick(self) -> None:
        # Probing makes many thousands of short calls, and each message wakes the supervisor.
        if time.monotonic() > self._ticked + _TICK_SECONDS:
            self.start(self._size)

    def side(
        self, subject: Subject, step: Step | None, elements: list[Element], first_only: bool, size: int
    ) -> Side:
        """Find a subject's kernel, once for each step and size, and the order in which it adds each element.

        With `first_only`, stop at the first element whose order can be recovered, and give only that.
        """
        key = (step, size)
        if step is None and self.other_process:
            return Side(shapes=subject.operation.shapes, kernel=Kernel(reason=self.other_process))
        if key not in self._kernels:
            self.tick()
            self._kernels[key] = subject.find_kernel()
        orders: list[Order] = []
        for element in elements:
            orders.append(sums.find(subject.operation, element, self.tick))
            if first_only and orders[-1].grouping:
                break
        return Side(
            shapes=subject.operation.shapes,
            operands=subject.operation.names,
            kernel=replace(self._kernels[key], threaded=self.session.backend.settings.threads > 1),
            orders=tuple(orders[-1:] if first_only else orders),
        )

    def load(self, blocks: tuple[str, ...]) -> LoadedScript:
        """Put the series' settings around code that defines `compute`, and run that code here."""
        backend = self.session.backend
        settings = Settings(
            backend.implied_settings(self.session.trials[0].needs_autograd) | backend.settings
        )
        parts = ScriptParts(
            environment=snippets.environment(settings),
            python=values.interpreter(settings["python"]) if "python" in settings else None,
            imports=snippets.imports(settings.framework),
            setup="\n".join(snippets.statements(settings)),
            blocks=blocks,
        )
        # The settings are in force already.
        namespace: dict[str, Any] = {"__name__": "script", "os": os, "sys": sys}
        exec("\n".join((parts.imports, *blocks)), namespace)

        def compute(seed: int, size: int) -> Array:
            self.tick()
            return np.asarray(namespace["compute"](seed, size))

        return LoadedScript(parts, compute)
