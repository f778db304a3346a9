"""CuPy's declaration, and its controls for the shared axes."""

from __future__ import annotations

from dataclasses import replace

from bitsweep.axes import common, kernels
from bitsweep.axes.frameworks import Framework
from bitsweep.core import system

FRAMEWORK = Framework(
    name="cupy",
    rank=2,
    module="cupy",
    install="it has no build for macOS, so use another framework"
    if system.is_macos()
    else 'pip install "cupy-cuda13x[ctk]" (or cupy-cuda12x, to match the driver)',
    devices={"cpu": "cuda", "cuda": "cuda", "gpu": "cuda"},
    backend="bitsweep.frameworks.cupy.backend:CupyBackend",
    stand_in="bitsweep.frameworks.cupy.stand_in:Case",
    adapter="bitsweep.frameworks.cupy.adapter:CupyAdapter",
    controls={
        **common.ARRANGEMENT,
        **kernels.compiler_controls('cupy.RawKernel(source, name, options=("--fmad=false",))'),
        "tf32": replace(
            common.TF32,
            environment=lambda on: {"CUPY_TF32": str(int(on)), "NVIDIA_TF32_OVERRIDE": None},
            # CuPy's batched products stay in float32 whatever the variable says.
            reached=lambda backend: not (backend.settings["tf32"] and backend.may_batch),
        ),
    },
    distributions=("cupy", "cupy-cuda12x", "cupy-cuda13x"),
    variables=("CUPY_ACCELERATORS", "CUPY_TF32"),
)
