"""The axes of frameworks that compile kernels."""

from __future__ import annotations

import operator

from bitsweep.axes.declaration import Axis, Control
from bitsweep.core import values

# Drivers that go by another name than the one they report.
_REPORTED_AS = {"pocl": "portable computing language", "lavapipe": "llvmpipe"}


def is_driver(requested: str, name: str) -> bool:
    """Any part of the name will do, in any letter case."""
    return _REPORTED_AS.get(requested.lower(), requested.lower()) in name.lower()


def _compiler_switch(name: str, summary: str, advice: str = "") -> Axis:
    control = Control(
        read=operator.methodcaller(name), reached=lambda backend: name in backend.reached, advice=advice
    )
    controls = dict.fromkeys(("cupy", "opencl", "vulkan"), control)
    return Axis(name=name, summary=summary, parse=values.boolean, controls=controls)


KERNELS = (
    Axis(
        name="driver",
        summary="an OpenCL platform or a Vulkan adapter, by any part of its name",
        parse=str,
        controls=dict.fromkeys(
            ("opencl", "vulkan"), Control(read=lambda backend: backend.driver(), holds=is_driver)
        ),
    ),
    _compiler_switch(
        "fma",
        "whether a kernel's a*b+c is fused into one rounding",
        "a driver need not fuse when it may, and fast_math=true can make it fuse when it may not",
    ),
    _compiler_switch("fast_math", "the compiler's fast math; on Vulkan, false asks for IEEE float controls"),
)
