"""The modules of one series. Trials may share a large model, so each is recorded and hashed once."""

from __future__ import annotations

from typing import Any

from bitsweep.interop import objects
from bitsweep.interop.adapter import float_types
from bitsweep.probe.backend.base import Backend
from bitsweep.probe.backend.modules import ModuleState
from bitsweep.probe.target import inputs
from bitsweep.probe.target.turns import Turns
from bitsweep.workload import Unsupported


def place(backend: Backend, module: Any, to_redraw: bool = False) -> Any:
    """Move a module, of whatever framework, to the series' device and dtype."""
    if backend.modules is None or not backend.modules.owns(module):
        raise Unsupported(
            f"the task builds a {objects.framework_of(module)} module, which {backend.name} cannot run"
        )
    parameters, buffers = backend.modules.parameters(module), backend.modules.buffers(module)
    # A model that was loaded in this dtype keeps some buffers wider on purpose, such as rotary frequencies.
    dtype = (
        backend.cast_to if backend.would_cast(parameters if float_types(parameters) else buffers) else None
    )
    if dtype:
        backend.note_cast("weights", [] if to_redraw else parameters)
        backend.note_cast("buffers", buffers)
    backend.modules.place(module, dtype)
    return module


def is_module(backend: Backend, x: Any) -> bool:
    """Tell whether `x` is a module of any framework."""
    return backend.is_module(x) or objects.is_module(x)


class SeriesModules:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._states: dict[int, ModuleState] = {}
        self._digests: dict[int, inputs.Digested] = {}
        self.turns = Turns(backend)

    def state(self, module: Any) -> ModuleState:
        """Give a module's state as it was when a trial first held it."""
        assert self._backend.modules is not None
        if id(module) not in self._states:
            self._states[id(module)] = self._backend.modules.snapshot(module)
        return self._states[id(module)]

    def digest(self, things: list[Any]) -> inputs.Digested:
        """Hash some arrays, strings and modules."""
        digested: inputs.Digested = {}
        for key, thing in {id(thing): thing for thing in things}.items():
            if key in self._states and key not in self._digests:
                self._digests[key] = inputs.digest(self._backend, self._states[key].arrays())
            digested |= self._digests[key] if key in self._states else inputs.digest(self._backend, [thing])
        return digested

    def mark(self) -> int:
        return len(self._states)

    def forget_since(self, mark: int) -> None:
        """Let go of the modules that were first held after a mark, since their trial will not run."""
        for key in list(self._states)[mark:]:
            del self._states[key]
            self._digests.pop(key, None)

    def close(self) -> None:
        """Leave each module as it was at first. One can outlive the series, in a library's cache."""
        for state in self._states.values():
            self.turns.shelf.release()
            state.close()
