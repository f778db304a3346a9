"""`env.NAME`: any environment variable, with a read-back for those that a backend knows."""

from __future__ import annotations

import functools
import re
from typing import Any

from bitsweep.axes.common import THREAD_VARIABLES
from bitsweep.axes.declaration import Axis, Control
from bitsweep.protocol.settings import VARIABLE

# Variables that change numeric results under any framework. Each framework lists its own as well.
RECORDED = (
    "BLIS_ARCH_TYPE",
    "CUBLAS_WORKSPACE_CONFIG",
    "MKL_CBWR",
    "MKL_ENABLE_INSTRUCTIONS",
    "NVIDIA_TF32_OVERRIDE",
    "OPENBLAS_CORETYPE",
    "OPENBLAS_L2_SIZE",
)
# Read back for every series, since some value is in force whether or not they are set.
ALWAYS_READ = ("MKL_CBWR", "OPENBLAS_CORETYPE")
_REMEDIES = {"MKL_CBWR": ("AUTO,STRICT", "COMPATIBLE")}


def letters(text: object) -> str:
    """Reduce a value to what libraries agree on: its letters, as capitals, and its digits."""
    return re.sub(r"[^A-Z0-9]", "", str(text).upper())


def _same_word(requested: str, in_force: Any) -> bool:
    return letters(requested) == letters(in_force)


def control(name: str) -> Control:
    counts_threads = name in THREAD_VARIABLES
    return Control(
        environment=lambda text: {name: text},
        read=lambda backend: backend.threads() if counts_threads else backend.variable(name),
        holds=_same_word,
        advice="the threads axis owns this variable: sweep threads= instead" if counts_threads else "",
        on_request=name not in ALWAYS_READ,
        remedies=tuple({VARIABLE + name: text} for text in _REMEDIES.get(name, ())),
        # Only MKL reads its own variables.
        can_change=lambda effective: "MKL" not in name or effective.get("blas") == "mkl",
    )


@functools.cache
def axis(name: str) -> Axis:
    return Axis(name=VARIABLE + name, summary="an environment variable", parse=str, control=control(name))
