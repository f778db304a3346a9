"""The axes that several frameworks share. A framework whose control differs gives its own, in its spec.py."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from dataclasses import replace

from bitsweep.axes import blas
from bitsweep.axes.declaration import Axis, Control, Resources, Variables
from bitsweep.axes.frameworks import Framework
from bitsweep.core import values

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def thread_environment(count: int) -> Variables:
    # Left dynamic, MKL and OpenMP quietly use fewer threads than they report.
    fixed = {"MKL_DYNAMIC": "FALSE", "OMP_DYNAMIC": "FALSE"}
    overriding = ("OMP_THREAD_LIMIT", "MKL_DOMAIN_NUM_THREADS", "GOTO_NUM_THREADS")
    return {**fixed, **dict.fromkeys(overriding), **dict.fromkeys(THREAD_VARIABLES, str(count))}


THREADS = Control(
    devices=("cpu",),
    environment=thread_environment,
    user_environment=lambda count: {"OMP_NUM_THREADS": str(count)},
    apply=lambda backend, count: backend.set_threads(count),
    read=lambda backend: backend.threads(),
    remedies=({"threads": 1},),
)


DTYPE = Control(
    read=lambda backend: backend.dtype,
    holds=lambda requested, in_force: requested in (in_force, values.KEEP),
)


def threads_with(*names: str) -> Control:
    """Make the control of `threads` for a runtime that reads its count from variables of its own."""
    return replace(
        THREADS,
        environment=lambda count: {**thread_environment(count), **dict.fromkeys(names, str(count))},
        user_environment=lambda count: dict.fromkeys(("OMP_NUM_THREADS", *names), str(count)),
    )


def _arranged(name: str, advice: str = "") -> Control:
    return Control(
        read_trial=lambda trial: trial.arrangement().get(name),
        on_request=True,
        advice=advice,
        scriptable=lambda value: False,
    )


# For a framework whose arrays can take any strides and address. The probe applies these as it copies arguments.
ARRANGEMENT = {
    "layout": _arranged(
        "layout", "channels_last needs an argument of 4 or 5 dimensions, transposed one of 2 or more"
    ),
    "offset": _arranged("offset"),
}

# A framework adds the variables and the lines that set it.
TF32 = Control(
    read=lambda backend: backend.tf32(),
    computes=True,
    advice="TF32 needs an Ampere or later GPU",
    remedies=({"tf32": False},),
)


def framework_axis(frameworks: Sequence[Framework]) -> Axis:
    names = [framework.name for framework in frameworks]
    aliases = {alias: framework.name for framework in frameworks for alias in framework.aliases}
    return Axis(
        name="framework",
        summary=", ".join(names),
        parse=values.choice(*names, **aliases),
        default=names[0],
        control=Control(read=lambda backend: backend.name),
        can_be_pinned=False,
    )


AXES = (
    Axis(
        name="device",
        summary="cpu, cuda, mps, or gpu for any GPU that the framework drives",
        parse=values.choice("cpu", "cuda", "mps", "gpu"),
        default="cpu",
        control=Control(read=lambda backend: backend.device),
        resources=lambda device: Resources(gpu=device != "cpu"),
        can_be_pinned=False,
    ),
    Axis(
        name="dtype",
        summary=", ".join(values.DTYPES),
        parse=values.dtype,
        default="float32",
        control=DTYPE,
        shares_probe=True,
        crossed=False,
    ),
    Axis(
        name="threads",
        summary="a count, which may be above the number of cores",
        parse=values.count(1, 4096),
        default=1,
        control=THREADS,
        resources=lambda count: Resources(cpus=count),
        can_be_pinned=False,
    ),
    Axis(
        name="blas",
        summary="mkl, openblas, blis, reference or a library's path; on CUDA cublas, cublaslt",
        parse=blas.parse,
        belongs=lambda name, device: (name in blas.ON_CUDA) == (device == "cuda"),
        takes_paths=True,
    ),
    Axis(
        name="layout",
        summary="contiguous, channels_last, or transposed (the last two dimensions)",
        parse=values.choice("contiguous", "channels_last", "transposed", contiguous_format="contiguous"),
        can_be_pinned=False,
    ),
    Axis(
        name="offset",
        summary="elements between an aligned address and the start of each argument",
        parse=values.count(0, 4096),
        can_be_pinned=False,
    ),
    Axis(
        name="python",
        summary="the path of another interpreter; it needs NumPy and the framework, and no bitsweep",
        parse=str,
        control=Control(
            read=lambda backend: os.path.abspath(sys.executable),
            holds=lambda requested, in_force: in_force == values.interpreter(requested),
            on_request=True,
        ),
        takes_paths=True,
        takes_commas=True,
        brings_defaults=True,
        can_be_pinned=False,
    ),
    Axis(
        name="tf32",
        summary="TensorFloat-32 in float32 products and convolutions on CUDA",
        parse=values.boolean,
    ),
)
