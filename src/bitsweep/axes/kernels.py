"""The axes of frameworks that compile kernels."""

from __future__ import annotations

import operator
from dataclasses import replace

from bitsweep.axes.declaration import Axis, Control
from bitsweep.core import values

# Drivers that go by another name than the one they report.
_REPORTED_AS = {"pocl": "portable computing language", "lavapipe": "llvmpipe"}


def is_driver(requested: str, name: str) -> bool:
    """Any part of the name will do, in any letter case."""
    return _REPORTED_AS.get(requested.lower(), requested.lower()) in name.lower()


# For a framework that has several drivers.
DRIVER = Control(read=lambda backend: backend.driver(), holds=is_driver)


def compiler_controls(unfused: str, *, edits_source: bool = False) -> dict[str, Control]:
    """Make the controls of `fma` and `fast_math` for a `KernelBackend`.

    `unfused` is what a user writes for fma=false. `edits_source` says that bitsweep turns either one off by
    rewriting the kernel, which a script cannot do.
    """

    def switch(name: str) -> Control:
        return Control(
            read=operator.methodcaller(name),
            reached=lambda backend: name in backend.reached,
            scriptable=lambda on: on or not edits_source,
        )

    fma = replace(
        switch("fma"),
        advice="a driver need not fuse when it may, and fast_math=true can make it fuse when it may not",
        kernel_lines=lambda on: [] if on else [unfused],
        remedies=({"fma": False},),
    )
    return {"fma": fma, "fast_math": switch("fast_math")}


AXES = (
    Axis(
        name="driver",
        summary="an OpenCL platform or a Vulkan adapter, by any part of its name",
        parse=str,
        takes_commas=True,
        can_be_pinned=False,
    ),
    Axis(name="fma", summary="whether a kernel's a*b+c is fused into one rounding", parse=values.boolean),
    Axis(
        name="fast_math",
        summary="the compiler's fast math; on Vulkan, false asks for IEEE float controls",
        parse=values.boolean,
    ),
)
