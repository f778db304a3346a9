"""Vulkan's declaration, and its controls for the shared axes."""

from __future__ import annotations

from bitsweep.axes import common, kernels
from bitsweep.axes.frameworks import Framework

FRAMEWORK = Framework(
    name="vulkan",
    aliases=("slang",),
    rank=4,
    module="slangpy",
    install="pip install slangpy",
    devices={"cpu": "cpu", "cuda": "gpu", "gpu": "gpu"},
    backend="bitsweep.frameworks.vulkan.backend:VulkanBackend",
    stand_in="bitsweep.frameworks.vulkan.stand_in:Case",
    controls={
        **kernels.compiler_controls(
            "// decorate each float operation with NoContraction, in a spirv_asm block", edits_source=True
        ),
        "driver": kernels.DRIVER,
        # Lavapipe's.
        "threads": common.threads_with("LP_NUM_THREADS"),
    },
    distributions=("slangpy",),
)
