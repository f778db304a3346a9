"""What a backend provides if its framework has modules: objects that hold parameters, and can be called."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from bitsweep.method.fields import Array
from bitsweep.protocol.evidence import Hint

# Gives standard normal values of a shape: the part of one array that starts at a row.
Draw = Callable[[tuple[int, ...], int], Array]


class ModuleState(Protocol):
    """A module's parameters, buffers and gradients, as they were when this was made."""

    module: Any

    def arrays(self) -> list[Any]:
        """List its parameters and buffers."""

    def handles(self) -> list[Any]:
        """List every array that is known to refer to their memory."""

    def layers(self) -> dict[str, Any]:
        """List the modules within it by their paths. Its own path is empty."""

    def hints(self) -> list[Hint]:
        """List the layers that are known to lead to a verdict."""

    def clear_gradients(self) -> None: ...

    def dirty(self) -> bool:
        """Tell whether a call has changed a parameter or a buffer."""

    def restore(self) -> None: ...

    def replaced(self, change: Callable[[Any, bool], Any]) -> AbstractContextManager[None]:
        """For the duration, make each parameter and buffer `change` of its value, and of whether it is large."""

    def close(self) -> None:
        """Leave the module exactly as it was at first."""


class Modules(Protocol):
    def owns(self, x: Any) -> bool:
        """Tell whether `x` is a module of this framework."""

    def parameters(self, module: Any) -> list[Any]: ...

    def buffers(self, module: Any) -> list[Any]: ...

    def place(self, module: Any, dtype: str | None) -> None:
        """Move a module to the series' device and layout, and cast its floats if a `dtype` is given."""

    def redraw(self, module: Any, draw: Callable[[], Draw]) -> None:
        """Replace a module's parameters. `draw` is called once for each."""

    def snapshot(self, module: Any) -> ModuleState: ...
