"""What a backend does for its framework. The defaults go through the host, or say that it cannot be done."""

from __future__ import annotations

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from bitsweep.method.bits import Array
from bitsweep.probe.backend import arithmetic
from bitsweep.results import Fingerprint
from bitsweep.workload import Unsupported

ALIGNMENT = 64

# An array on the host, and the name of its true dtype.
Host = tuple[Array, str]


class ModuleState(Protocol):
    """A module's parameters, buffers and gradients, as they were when this was made."""

    module: Any

    def arrays(self) -> list[Any]:
        """Its parameters and buffers, untouched."""

    def clear_gradients(self) -> None: ...

    def dirty(self) -> bool: ...

    def restore(self) -> None: ...

    def replaced(self, change: Callable[[Any], Any]) -> AbstractContextManager[None]:
        """For the duration, each parameter and buffer is `change` of its untouched value."""

    def suspects(self) -> list[tuple[str, str]]:
        """(verdict, likely cause) for layers that are known to lead to that verdict."""

    def close(self) -> None:
        """Leave the module exactly as it was found."""


@dataclass
class Widening:
    """What a backend saw while it held a call to float64."""

    # It met, and widened, narrower floats inside the call.
    cast: bool = False
    # The call made a discrete choice, such as an argmax.
    chose: bool = False


class Backend(ABC):
    name: str
    # Whether `widened` reaches casts inside the workload.
    widens_casts = False

    def __init__(self, settings: dict[str, Any]) -> None:
        """Raises `Unsupported` where the device or its driver is missing."""
        self.device: str = settings["device"]
        self.begin(settings)

    def begin(self, settings: dict[str, Any]) -> None:
        """Start a series. Those that share a probe differ only in dtype and the task's keywords."""
        self.settings = settings
        self.dtype: str = settings["dtype"]
        # Layout and offset, as found in the copies of the arguments.
        self.arranged: dict[str, Any] = {}
        # The task compiled a kernel, or asked for the options to compile one.
        self.compiled = False
        self.bypasses_blas = False

    # Arrays

    @property
    def xp(self) -> Any:
        raise Unsupported(f"{self.name} has no array module: write the task with case.kernel")

    @abstractmethod
    def is_array(self, x: Any) -> bool: ...

    @abstractmethod
    def from_host(self, data: Array, dtype: str | None) -> Any:
        """The framework's array, in the same stride order. Floats take `dtype`, if one is given."""

    @abstractmethod
    def to_host(self, x: Any) -> Host: ...

    def convert(self, x: Any, dtype: str | None) -> Any:
        """One of the framework's own arrays on the series' device, floats in `dtype`."""
        data, found = self.to_host(x)
        return self.from_host(data, dtype) if dtype and found != dtype and data.dtype.kind == "f" else x

    def memory(self, x: Any) -> tuple[int, tuple[int, ...]]:
        """The address and the strides in bytes. Any number that tells buffers apart will do as an address."""
        return id(x), tuple(range(len(x.shape), 0, -1))

    def transpose(self, x: Any, order: tuple[int, ...]) -> Any:
        """A view with its dimensions in `order`."""
        return x.transpose(order)

    def copy(self, x: Any, axis: int | None, size: int, offset: int = 0) -> Any:
        """The first `size` entries along `axis`, or all, in new C order, `offset` elements past alignment."""
        data, dtype = self.to_host(x)
        return self.from_host(np.array(head(data, axis, size), order="C"), dtype)

    def like(self, x: Any, original: Any) -> Any:
        """`x`, with any flag of `original` that copying loses."""
        return x

    def host(self, x: Any) -> Host | None:
        """Any array or NumPy scalar on the host, whatever its framework; None for other things."""
        if self.is_array(x):
            return self.to_host(x)
        if isinstance(x, (np.ndarray, np.generic)):
            return np.asarray(x), x.dtype.name
        if is_tensor(x):
            from bitsweep.frameworks.torch.backend import tensor_to_host

            return tensor_to_host(x)
        return None

    def holds_values(self, x: Any) -> bool:
        """Whether `x` is a numeric array of this framework or of one that `place` converts."""
        if isinstance(x, np.ndarray):
            return x.dtype.kind in "biufc"
        return self.is_array(x) or is_tensor(x)

    def place(self, x: Any, dtype: str | None) -> Any:
        if self.is_array(x):
            return self.convert(x, dtype)
        found = self.host(x)
        assert found is not None
        return self.from_host(found[0], dtype)

    # Modules

    def is_module(self, x: Any) -> bool:
        return False

    def place_module(self, module: Any) -> Any:
        raise Unsupported(f"the task builds a torch module, which {self.name} cannot run")

    def redraw(self, module: Any, draw: Callable[[tuple[int, ...]], Array]) -> None:
        """Replace a module's parameters, given a source of standard normal values."""
        raise NotImplementedError

    def module_state(self, module: Any) -> ModuleState:
        raise NotImplementedError

    # Kernels

    @property
    def queue(self) -> Any:
        raise Unsupported(f"the task needs a command queue, which {self.name} does not have")

    @property
    def build_options(self) -> list[str]:
        raise Unsupported(f"the task compiles a kernel, which {self.name} cannot do")

    @property
    def preamble(self) -> str:
        raise Unsupported(f"the task compiles a kernel, which {self.name} cannot do")

    def kernel(self, source: str, name: str) -> Any:
        raise Unsupported(f"the task compiles a kernel, which {self.name} cannot do")

    # Settings

    @abstractmethod
    def libraries(self) -> dict[str, str]:
        """Versions by name."""

    @abstractmethod
    def set_threads(self, count: int) -> None: ...

    @abstractmethod
    def threads(self) -> Any:
        """The count in force; None if it cannot be read."""

    def variable(self, name: str) -> str | None:
        """What the library made of an environment variable; None if that is not known."""
        return None

    def interpreter(self) -> str:
        return os.path.abspath(sys.executable)

    def fingerprint(self) -> Fingerprint:
        """Not cached: it is cheap, and a task can change the precision or turn flushing on."""
        return replace(arithmetic.of_arrays(self), matmul_mantissa_bits=arithmetic.matmul_mantissa_bits(self))

    def state(self) -> Any:
        """Process-wide state that is no axis, which a task could change under the next series."""
        return None

    def seed(self, seed: int) -> None:  # noqa: B027
        """Seed the framework's own generators."""

    def generators_kept(self) -> AbstractContextManager[Any]:
        """Puts the framework's own generators back afterwards."""
        return nullcontext()

    def running(self, grad: bool) -> AbstractContextManager[Any]:
        """Held around every call of a workload. `grad` is the workload's own need of autograd."""
        return nullcontext()

    def inspect(self, call: Callable[[], Any]) -> None:  # noqa: B027
        """Learn from one more call whether the settings reach the workload."""

    def lacks(self, error: BaseException) -> bool:
        """Whether an error means that the library has no such kernel, rather than that the task is wrong."""
        return False

    # Controls

    @contextmanager
    def widened(self) -> Iterator[Widening]:
        """Held around a call whose arguments and modules are float64. May raise `Unsupported`."""
        if self.compiled:
            raise Unsupported("a compiled kernel keeps its own types")
        yield Widening()

    @contextmanager
    def choices(self) -> Iterator[list[tuple[str, Array]]]:
        """Collects (operator, indices) for each discrete choice that is made row by row."""
        yield []


def head(data: Any, axis: int | None, size: int) -> Any:
    """A view of the first `size` entries along `axis`."""
    return data if axis is None else data[(slice(None),) * axis + (slice(size),)]


def is_tensor(x: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(x, torch.Tensor)


def is_torch_module(x: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(x, torch.nn.Module)
