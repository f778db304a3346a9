"""torch, on a CPU or on CUDA."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch

from bitsweep.frameworks.torch import libraries, modes, modules
from bitsweep.method.bits import Array
from bitsweep.probe.backend import native
from bitsweep.probe.backend.base import Backend, Host, ModuleState, Widening
from bitsweep.workload import Unsupported

_ATTENTION = {
    "math": ("MATH", "math_sdp_enabled"),
    "flash": ("FLASH_ATTENTION", "flash_sdp_enabled"),
    "efficient": ("EFFICIENT_ATTENTION", "mem_efficient_sdp_enabled"),
    "cudnn": ("CUDNN_ATTENTION", "cudnn_sdp_enabled"),
}
_NO_KERNEL = (
    "not implemented for",
    "No available kernel",
    "No viable backend",
    "deterministic implementation",
)
_NUMPY_FLOATS = (torch.float32, torch.float64, torch.float16)


def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def tensor_to_host(x: Any) -> Host:
    dtype = x.dtype
    if dtype.is_floating_point and dtype not in _NUMPY_FLOATS:
        x = x.detach().float()  # Exact for bfloat16 and the 8-bit types.
    return x.numpy(force=True), dtype_name(dtype)


class TorchBackend(Backend):
    name = "torch"
    widens_casts = True

    def __init__(self, settings: dict[str, Any]) -> None:
        if settings["device"] == "cuda" and not torch.cuda.is_available():
            built = torch.version.cuda or torch.version.hip
            raise Unsupported(
                "torch sees no GPU"
                if built
                else f"torch {torch.__version__} is a CPU build: install a CUDA build"
            )
        super().__init__(settings)

    @property
    def xp(self) -> Any:
        return torch

    def is_array(self, x: Any) -> bool:
        return isinstance(x, torch.Tensor)

    def from_host(self, data: Array, dtype: str | None) -> Any:
        if not data.flags.writeable or min(data.strides, default=0) < 0 or not data.dtype.isnative:
            data = np.array(data, dtype=data.dtype.newbyteorder("="))
        return self.convert(torch.from_numpy(data), dtype or dtype_name(data.dtype))

    def to_host(self, x: Any) -> Host:
        return tensor_to_host(x)

    def convert(self, x: Any, dtype: str | None) -> Any:
        if dtype is None:
            return x
        # Cast on the host, so that no device's rounding of subnormals reaches the inputs.
        cast = x.to(getattr(torch, dtype)) if x.is_floating_point() else x
        return cast if cast.device.type == self.device else cast.to(self.device)

    def memory(self, x: Any) -> tuple[int, tuple[int, ...]]:
        return x.data_ptr(), tuple(stride * x.element_size() for stride in x.stride())

    def transpose(self, x: Any, order: tuple[int, ...]) -> Any:
        return x.permute(order)

    def copy(self, x: Any, axis: int | None, size: int, offset: int = 0) -> Any:
        part = x.detach() if x.requires_grad else x
        part = part if axis is None else part.narrow(axis, 0, size)
        if offset:
            return part.new_empty(part.numel() + offset)[offset:].view(part.shape).copy_(part)
        return part.clone(memory_format=torch.contiguous_format)

    def like(self, x: Any, original: Any) -> Any:
        return x.detach().requires_grad_() if getattr(original, "requires_grad", False) else x

    def is_module(self, x: Any) -> bool:
        return isinstance(x, torch.nn.Module)

    def place_module(self, module: Any) -> Any:
        modules.place(module, lambda tensor: self.convert(tensor, self.dtype))
        if self.settings.get("layout") == "channels_last":
            modules.place(module, modules.channels_last)
        return module

    def redraw(self, module: Any, draw: Callable[[tuple[int, ...]], Array]) -> None:
        modules.redraw(module, draw)

    def module_state(self, module: Any) -> ModuleState:
        return modules.Snapshot(module)

    def libraries(self) -> dict[str, str]:
        found = {"torch": str(torch.__version__), "numpy": np.__version__}
        if self.device == "cuda":
            return found | {"cuda": str(torch.version.cuda), "cudnn": str(torch.backends.cudnn.version())}
        pool = libraries.blas_pool()
        return found | ({pool["internal_api"]: str(pool["version"])} if pool else {})

    def set_threads(self, count: int) -> None:
        native.limit(count)
        torch.set_num_threads(count)

    def threads(self) -> int:
        count, pool = int(torch.get_num_threads()), libraries.blas_pool()
        # A BLAS that was built with a lower cap is what holds the count back.
        return min(count, int(pool["num_threads"])) if pool else count

    def prefer_blas(self, name: str) -> None:
        if self.device == "cuda":
            torch.backends.cuda.preferred_blas_library(name)

    def blas(self) -> str | None:
        if self.device == "cuda":
            return str(torch.backends.cuda.preferred_blas_library().name).lower()
        return libraries.blas_name(self.settings.get("blas"))

    def inspect(self, call: Callable[[], Any]) -> None:
        if self.device == "cpu" and self.blas() != "mkl" and libraries.batches_stay_in_mkl():
            with modes.Operators() as seen:
                call()
            self.bypasses_blas = bool(seen.names & {"bmm", "baddbmm"})

    def set_tf32(self, on: bool) -> None:
        libraries.set_tf32(on)

    def tf32(self) -> bool | str:
        return libraries.tf32()

    def set_deterministic(self, on: bool) -> None:
        torch.use_deterministic_algorithms(on)

    def autocast(self, dtype: str) -> Any:
        if dtype == "off":
            return torch.autocast(self.device, enabled=False)
        # The cache would keep a cast of weights that a call has changed and bitsweep has restored.
        return torch.autocast(self.device, getattr(torch, dtype), cache_enabled=False)

    def autocast_dtype(self) -> str:
        return (
            dtype_name(torch.get_autocast_dtype(self.device))
            if torch.is_autocast_enabled(self.device)
            else "off"
        )

    def attention(self, name: str) -> Any:
        from torch.nn.attention import SDPBackend, sdpa_kernel

        return sdpa_kernel(getattr(SDPBackend, _ATTENTION[name][0]))

    def attention_backend(self) -> str:
        enabled = [name for name, (_, flag) in _ATTENTION.items() if getattr(torch.backends.cuda, flag)()]
        return enabled[0] if len(enabled) == 1 else "auto"

    def variable(self, name: str) -> str | None:
        return libraries.variable(name) if self.device == "cpu" else None

    def state(self) -> Any:
        return libraries.global_state()

    def seed(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)
        if self.device == "cuda":
            torch.cuda.manual_seed_all(seed)

    def generators_kept(self) -> Any:
        return torch.random.fork_rng(range(torch.cuda.device_count()) if torch.cuda.is_initialized() else [])

    def running(self, grad: bool) -> AbstractContextManager[Any]:
        if grad and self.settings.get("grad") is False:
            raise Unsupported("the task needs autograd, and grad=false turns it off")
        mode: AbstractContextManager[Any] = (
            nullcontext() if "grad" in self.settings else torch.set_grad_enabled(grad)
        )
        return mode

    def lacks(self, error: BaseException) -> bool:
        return isinstance(error, RuntimeError) and any(words in str(error) for words in _NO_KERNEL)

    @contextmanager
    def widened(self) -> Iterator[Widening]:
        # Only the math backend takes float64 everywhere.
        attention = self.attention("math") if "sdpa" in self.settings else nullcontext()
        with modes.in_float64(self.device) as widening, attention:
            yield widening

    @contextmanager
    def choices(self) -> Iterator[list[tuple[str, Array]]]:
        with modes.Choices() as mode:
            yield mode.made
