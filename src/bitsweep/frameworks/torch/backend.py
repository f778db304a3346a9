"""torch's backend."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch

from bitsweep.frameworks.torch import (
    devices,
    dynamo_internals,
    invariant_axis,
    kernels,
    libraries,
    modes,
    precision,
)
from bitsweep.frameworks.torch.arrays import TorchArrays
from bitsweep.frameworks.torch.axes import ATTENTION
from bitsweep.frameworks.torch.compiling import CompileRunner
from bitsweep.frameworks.torch.modules import TorchModules
from bitsweep.frameworks.torch.onnx_runtime import OnnxRunner
from bitsweep.frameworks.torch.runtimes import INDUCTOR_OPTIONS
from bitsweep.interop.adapter import dtype_name
from bitsweep.probe.backend.base import Backend, SeenInFloat64, SeenOperators
from bitsweep.probe.backend.runner import Course, Runner
from bitsweep.probe.backend.tracing import TracedCall, Tracing
from bitsweep.protocol.explaining import Kernel
from bitsweep.protocol.settings import RUNTIME
from bitsweep.workload import Unsupported

# Parts of the messages with which torch says that it has no kernel for a call.
_NO_KERNEL = (
    "not implemented for",
    "No available kernel",
    "No viable backend",
    "deterministic implementation",
    "No working C++ compiler",
)


class TorchBackend(TorchArrays, Backend):
    name = "torch"
    takes_remedies = True
    widens_as_used = True
    synchronous = True

    def __init__(self, settings: Mapping[str, Any]) -> None:
        devices.require(settings["device"])
        super().__init__(settings)
        self.modules = TorchModules(self.convert, settings.get("layout") == "channels_last")

    def begin(self, settings: Mapping[str, Any]) -> None:
        if (settings["device"], settings["dtype"]) == ("mps", "float64"):
            raise Unsupported("Apple's GPUs have no float64")
        super().begin(settings)
        # The workload runs an operator that stays in MKL, though another BLAS was asked for.
        self.bypasses_blas = False

    @property
    def xp(self) -> Any:
        return torch

    def libraries(self) -> dict[str, str]:
        versions = {"torch": str(torch.__version__), "numpy": np.__version__}
        if isinstance(self.runner, OnnxRunner):
            return versions | {"onnxruntime": self.runner.version}
        if self.device == "cuda":
            own = {"cuda": torch.version.cuda, "hip": torch.version.hip, "cudnn": libraries.cudnn_version()}
            return versions | {name: str(version) for name, version in own.items() if version}
        pool = libraries.blas_pool() if self.device == "cpu" else None
        return versions | ({pool["internal_api"]: str(pool["version"])} if pool else {})

    def set_threads(self, count: int) -> None:
        super().set_threads(count)
        torch.set_num_threads(count)

    def threads(self) -> int:
        if isinstance(self.runner, OnnxRunner) and self.runner.threads:
            return self.runner.threads
        count, pool = int(torch.get_num_threads()), libraries.blas_pool()
        # A BLAS that was built with a lower cap is what holds the count back.
        return min(count, int(pool["num_threads"])) if pool else count

    def blas(self) -> str | None:
        if self.device == "cuda":
            return libraries.cuda_blas()
        return libraries.blas_name(self.settings.get("blas"))

    def watch(self, call: Callable[[], object]) -> None:
        if (
            self.device == "cpu"
            and not self.runner.library
            and not invariant_axis.is_on()
            and self.blas() != "mkl"
            and libraries.batches_stay_in_mkl()
        ):
            with modes.Operators() as seen:
                call()
            self.bypasses_blas = bool(seen.names & {"bmm", "baddbmm"})

    uncovered = staticmethod(invariant_axis.uncovered)

    def tf32(self) -> bool | str:
        return precision.tf32(self)

    def matmul_precision(self) -> str:
        return precision.of_products(self, self.device)

    tf32_in_convolutions = staticmethod(precision.tf32_in_convolutions)
    reductions = staticmethod(precision.reductions)
    fp16_accumulation = staticmethod(precision.fp16_accumulation)
    workspace = staticmethod(precision.workspace)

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

        return sdpa_kernel(getattr(SDPBackend, ATTENTION[name][0]))

    def attention_backend(self) -> str:
        enabled = [
            name
            for name, (_, word) in ATTENTION.items()
            if getattr(torch.backends.cuda, f"{word}_sdp_enabled")()
        ]
        return enabled[0] if len(enabled) == 1 else "auto"

    def variable(self, name: str) -> str | None:
        if name in INDUCTOR_OPTIONS:
            option = dynamo_internals.inductor_option(INDUCTOR_OPTIONS[name].path)
            return None if option is None else str(int(option))
        return libraries.variable(name) if self.device == "cpu" else None

    def new_runner(self, course: Course) -> Runner:
        runtime = self.settings.get(RUNTIME, "eager")
        if runtime == "onnxruntime":
            return OnnxRunner(course, self.settings)
        return CompileRunner(course, expects_compiling=runtime != "eager")

    def state(self) -> object:
        return libraries.global_state()

    def seed(self, seed: int) -> None:
        devices.seed(self.device, seed)

    def generators_kept(self) -> Any:
        return devices.generators_kept(self.device)

    def wait(self, result: Any = None) -> None:
        devices.wait(self.device)

    def free_memory(self) -> None:
        super().free_memory()
        devices.empty_cache(self.device)

    def gpu(self) -> str | None:
        return devices.name(self.device)

    def implied_settings(self, needs_autograd: bool) -> dict[str, Any]:
        if needs_autograd and self.settings.get("grad") is False:
            raise Unsupported("the task needs autograd, and grad=false turns it off")
        return {"grad": needs_autograd}

    def lacks(self, error: BaseException) -> bool:
        return isinstance(error, RuntimeError) and any(words in str(error) for words in _NO_KERNEL)

    @contextmanager
    def in_float64(self) -> Iterator[SeenInFloat64]:
        # Only the math backend takes float64 everywhere.
        attention = self.attention("math") if "sdpa" in self.settings else nullcontext()
        with modes.in_float64(self.device) as seen, attention:
            yield seen

    @contextmanager
    def watching_operators(self) -> Iterator[SeenOperators]:
        with modes.Operators() as seen:
            yield seen

    def tracing(self, call: TracedCall, root: str) -> Tracing:
        from bitsweep.frameworks.torch.tracer import Tracer  # Most series are never traced.

        return Tracer(self, call, root)

    def find_kernel(self, call: Callable[[], object]) -> Kernel:
        return kernels.launched(call) if self.device == "cuda" else super().find_kernel(call)
