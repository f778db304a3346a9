"""The frameworks, and the backend that drives each."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Framework:
    # "module:class" of its backend, imported only in a probe.
    backend: str
    # The module whose absence makes it unsupported, and the command that installs it.
    module: str
    install: str
    # From the device requested to the one used.
    devices: Mapping[str, str]


FRAMEWORKS = {
    "torch": Framework(
        backend="bitsweep.frameworks.torch.backend:TorchBackend",
        module="torch",
        install="pip install torch",
        devices={"cpu": "cpu", "cuda": "cuda", "gpu": "cuda"},
    ),
    "numpy": Framework(
        backend="bitsweep.frameworks.numpy.backend:NumpyBackend",
        module="numpy",
        install="pip install numpy",
        devices={"cpu": "cpu", "cuda": "cpu", "gpu": "cpu"},
    ),
    "cupy": Framework(
        backend="bitsweep.frameworks.cupy.backend:CupyBackend",
        module="cupy",
        install="pip install cupy-cuda12x (or cupy-cuda13x, to match the driver)",
        devices={"cpu": "cuda", "cuda": "cuda", "gpu": "cuda"},
    ),
    "opencl": Framework(
        backend="bitsweep.frameworks.opencl.backend:OpenclBackend",
        module="pyopencl",
        install="pip install pyopencl mako",
        devices={"cpu": "cpu", "cuda": "gpu", "gpu": "gpu"},
    ),
    "vulkan": Framework(
        backend="bitsweep.frameworks.vulkan.backend:VulkanBackend",
        module="slangpy",
        install="pip install slangpy",
        devices={"cpu": "cpu", "cuda": "gpu", "gpu": "gpu"},
    ),
}
