"""JAX's backend."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np

from bitsweep.core import system, trees
from bitsweep.frameworks.jax.adapter import array_to_host
from bitsweep.interop.adapter import Host, head
from bitsweep.method.fields import Array
from bitsweep.probe.backend import arithmetic
from bitsweep.probe.backend.base import Backend, SeenInFloat64
from bitsweep.workload import Unsupported

# The name of each thread in the pool among which XLA splits an operator on a CPU.
_POOL_THREAD = "tf_XLAEigen"


class JaxBackend(Backend):
    name = "jax"
    takes_remedies = True

    def __init__(self, settings: Mapping[str, Any]) -> None:
        try:
            self._device = jax.devices(settings["device"])[0]
        except (RuntimeError, AssertionError):  # The second is what a build without CUDA raises.
            advice = "use device=cpu" if system.is_macos() else 'it needs one, and pip install "jax[cuda13]"'
            raise Unsupported(f"JAX sees no GPU: {advice}") from None
        self._had_x64 = bool(jax.config.jax_enable_x64)
        super().__init__(settings)

    def begin(self, settings: Mapping[str, Any]) -> None:
        super().begin(settings)
        # It is on only where it must be, since it also makes float64 the type of a task's own constants.
        jax.config.update("jax_enable_x64", self._had_x64 or self.dtype == "float64")

    @property
    def xp(self) -> Any:
        return jax.numpy

    def is_array(self, x: Any) -> bool:
        return isinstance(x, jax.Array)

    def from_host(self, data: Array, dtype: str | None) -> Any:
        # The array is a copy, since JAX may otherwise share the host's memory, and it trusts that never to change.
        own = np.array(data, jax.numpy.dtype(dtype) if dtype and data.dtype.kind == "f" else None, order="C")
        with jax.enable_x64(jax.config.jax_enable_x64 or own.dtype.kind in "fc"):
            return jax.device_put(own, self._device)

    def to_host(self, x: Any) -> Host:
        data, dtype = array_to_host(x)
        return np.array(data), dtype

    def copy(self, x: Any, axis: int | None, size: int, offset: int = 0) -> Any:
        # Slicing on the device would compile a kernel for every size.
        return self.from_host(head(np.asarray(x), axis, size), None)

    def libraries(self) -> dict[str, str]:
        return {"jax": jax.__version__, "jaxlib": jaxlib.__version__, "numpy": np.__version__}

    def gpu(self) -> str | None:
        return None if self.device == "cpu" else str(self._device.device_kind)

    def wait(self, result: Any = None) -> None:
        jax.block_until_ready(trees.reachable(result, self.is_array))

    def platform(self) -> str:
        """Read back the device on which a new array lands."""
        [device] = jax.device_put(np.zeros(1, np.float32)).devices()
        return "cpu" if device.platform == "cpu" else "cuda"

    def threads(self) -> int | None:
        """Count the threads of XLA's pool, which has no other read-back."""
        count = 0
        for name in Path("/proc/self/task").glob("*/comm"):
            with contextlib.suppress(OSError):  # A thread may end meanwhile.
                count += name.read_text().strip() == _POOL_THREAD
        return count or None

    def tf32(self) -> bool:
        return arithmetic.uses_tf32(self, self.device)

    def state(self) -> object:
        return {name: value for name, value in jax.config.values.items() if name != "jax_enable_x64"}

    @contextlib.contextmanager
    def in_float64(self) -> Iterator[SeenInFloat64]:
        with jax.enable_x64(True), super().in_float64() as seen:
            yield seen
