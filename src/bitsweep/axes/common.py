"""The axes that several frameworks share."""

from __future__ import annotations

from typing import Any

from bitsweep.axes import blas
from bitsweep.axes.declaration import Axis, Control
from bitsweep.axes.frameworks import FRAMEWORKS
from bitsweep.core import values

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def _thread_environment(count: int) -> dict[str, str | None]:
    # Left dynamic, MKL and OpenMP quietly use fewer threads than they report.
    fixed: dict[str, str | None] = {"MKL_DYNAMIC": "FALSE", "OMP_DYNAMIC": "FALSE"}
    overriding = ("OMP_THREAD_LIMIT", "MKL_DOMAIN_NUM_THREADS", "GOTO_NUM_THREADS")
    return fixed | dict.fromkeys(overriding) | dict.fromkeys(THREAD_VARIABLES, str(count))


def _everywhere(control: Control) -> dict[str, Control]:
    return dict.fromkeys(FRAMEWORKS, control)


def _arranged(name: str, advice: str = "") -> dict[str, Control]:
    """An axis that the probe applies to the arguments, and reads back from their copies."""
    control = Control(read=lambda backend: backend.arranged.get(name), advice=advice, on_request=True)
    return dict.fromkeys(("torch", "numpy", "cupy"), control)


def _read_blas(backend: Any) -> Any:
    return backend.blas()


COMMON = (
    Axis(
        name="framework",
        summary=", ".join(FRAMEWORKS),
        parse=values.choice(*FRAMEWORKS, pytorch="torch", np="numpy", pyopencl="opencl", slang="vulkan"),
        default="torch",
        controls=_everywhere(Control(read=lambda backend: backend.name)),
    ),
    Axis(
        name="device",
        summary="cpu, cuda, or gpu for any GPU that the framework drives",
        parse=values.choice("cpu", "cuda", "gpu"),
        default="cpu",
        controls=_everywhere(Control(read=lambda backend: backend.device)),
    ),
    Axis(
        name="dtype",
        summary=", ".join(values.DTYPES),
        parse=values.dtype,
        default="float32",
        crossed=False,
        controls=_everywhere(Control(read=lambda backend: backend.dtype)),
    ),
    Axis(
        name="threads",
        summary="a count, which may be above the number of cores",
        parse=values.count(1, 4096),
        default=1,
        controls=_everywhere(
            Control(
                devices=("cpu",),
                environment=_thread_environment,
                apply=lambda backend, count: backend.set_threads(count),
                read=lambda backend: backend.threads(),
            )
        ),
    ),
    Axis(
        name="blas",
        summary="mkl, openblas, blis, reference or a library's path; on CUDA cublas, cublaslt",
        parse=blas.parse,
        belongs=lambda name, device: (name in blas.ON_CUDA) == (device == "cuda"),
        controls={
            "torch": Control(
                environment=blas.preload,
                apply=lambda backend, name: backend.prefer_blas(name),
                read=_read_blas,
                holds=blas.same,
                reached=lambda backend: not backend.bypasses_blas,
            ),
            "numpy": Control(
                read=_read_blas,
                holds=blas.same,
                advice="NumPy's BLAS is fixed when it is built: sweep python= over environments with other builds",
            ),
        },
    ),
    Axis(
        name="layout",
        summary="contiguous, channels_last, or transposed (the last two dimensions)",
        parse=values.choice("contiguous", "channels_last", "transposed", contiguous_format="contiguous"),
        controls=_arranged(
            "layout", "channels_last needs an argument of 4 or 5 dimensions, transposed one of 2 or more"
        ),
    ),
    Axis(
        name="offset",
        summary="elements between an aligned address and the start of each argument",
        parse=values.count(0, 4096),
        controls=_arranged("offset"),
    ),
    Axis(
        name="python",
        summary="the path of another interpreter; it needs NumPy and the framework, and no bitsweep",
        parse=str,
        controls=_everywhere(
            Control(
                read=lambda backend: backend.interpreter(),
                holds=lambda requested, found: found == values.interpreter(requested),
                on_request=True,
            )
        ),
    ),
)
