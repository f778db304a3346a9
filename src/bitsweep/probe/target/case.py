"""The `case` that a task is given."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from bitsweep.core import trees
from bitsweep.core.errors import TaskError
from bitsweep.method import draws
from bitsweep.method.fields import Array
from bitsweep.probe.backend.base import Backend
from bitsweep.probe.backend.kernels import KernelBackend
from bitsweep.probe.backend.modules import Draw
from bitsweep.probe.backend.shelf import Shelf
from bitsweep.probe.target import modules, turns
from bitsweep.workload import Unsupported

T = TypeVar("T")


@dataclass
class SharedByTrials:
    """What the trials of one series have in common."""

    loaded: dict[tuple[Any, int], Any] = field(default_factory=dict)
    redrawn: dict[int, Any] = field(default_factory=dict)
    shelf: Shelf = field(default_factory=Shelf)


class TrialCase:
    """`bitsweep.Case` for one trial. It remembers what it hands out, for the digest of the inputs."""

    def __init__(
        self, backend: Backend, seed: int, max_size: int, shared: SharedByTrials, kind: str = "normal"
    ) -> None:
        self.framework = backend.name
        self.device = backend.device
        self.dtype = backend.settings.dtype
        self.seed = seed
        self.max_size = max_size
        self._backend = backend
        self._shared = shared
        self._kind = kind
        self._draws = 0
        self._loads: list[Any] = []
        self._given: list[Any] = []

    @property
    def xp(self) -> Any:
        return self._backend.xp

    def _compiler(self, need: str = "compiles a kernel, which {} cannot do") -> KernelBackend:
        if not isinstance(self._backend, KernelBackend):
            raise Unsupported(f"the task {need.format(self.framework)}")
        return self._backend

    @property
    def queue(self) -> Any:
        return self._compiler("needs a command queue, which {} does not have").queue

    @property
    def build_options(self) -> list[str]:
        return self._compiler().build_options

    @property
    def preamble(self) -> str:
        return self._compiler().preamble

    def kernel(self, source: str, name: str) -> Any:
        return self._compiler().kernel(source, name)

    def _draw(self, kind: str, shape: tuple[Any, ...], dtype: str) -> Array:
        if len(shape) == 1 and isinstance(shape[0], (tuple, list)):
            shape = tuple(shape[0])
        self._draws += 1
        return draws.draw(kind, tuple(map(operator.index, shape)), self.seed, self._draws, dtype)

    def randn(self, *shape: int) -> Any:
        return self._give(self._draw(self._kind, shape, self._backend.drawn_in), is_new=True)

    def rand(self, *shape: int) -> Any:
        return self._give(self._draw("uniform", shape, self._backend.drawn_in), is_new=True)

    def place(self, x: Any) -> Any:
        return trees.apply(self._place, x)

    def _place(self, x: Any) -> Any:
        if modules.is_module(self._backend, x):
            self._given.append(modules.place(self._backend, x))
        elif self._backend.holds_values(x):
            self._backend.note_cast("inputs", [x])
            return self._give(x)
        return x

    def _give(self, values: Any, is_new: bool = False) -> Any:
        x = self._backend.place(values, self._backend.cast_to)
        if is_new and turns.are_heavy([x]) and x.shape[0] != self.max_size:  # It is likely to be a weight.
            x = self._backend.shelved(x, self._shared.shelf)
        self._given.append(x)
        return x

    def init(self, module: T) -> T:
        if not modules.is_module(self._backend, module):
            raise TaskError(f"case.init takes a module, not a {type(module).__name__}; try case.place")
        if id(module) in self._shared.redrawn:
            module = copy.deepcopy(module)  # An earlier trial still needs its own parameters.
        self._shared.redrawn[id(module)] = module
        self._given.append(modules.place(self._backend, module, to_redraw=True))
        # Wide weights would multiply from layer to layer until they overflow.
        kind, dtype = (
            ("cancelling", self._backend.drawn_in) if self._kind == "cancelling" else ("normal", "float64")
        )

        def draw() -> Draw:
            call = self._draws = self._draws + 1
            return lambda shape, row: draws.draw(kind, shape, self.seed, call, dtype, row).astype(
                float, copy=False
            )

        assert self._backend.modules is not None
        self._backend.modules.redraw(module, draw)
        return module

    def once(self, load: Callable[[], T]) -> T:
        if modules.is_module(self._backend, load) or not callable(load):
            raise TaskError("case.once takes a function that loads: write case.once(lambda: load_model())")
        # A lambda is a new object in every trial, but its code is the same.
        origin = getattr(load, "__code__", type(load))
        key = (origin, self._loads.count(origin))
        self._loads.append(origin)
        if key not in self._shared.loaded:
            # Draws inside `load` happen in one trial only, and must not renumber those that follow.
            before, self._draws = self._draws, -1_000_000 * len(self._loads)
            self._shared.loaded[key] = load()
            self._draws = before
        loaded: T = self._shared.loaded[key]
        return loaded

    def take_given(self) -> list[Any]:
        given, self._given = self._given, []
        return given
