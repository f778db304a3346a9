"""torch's numeric switches, and CuPy's where it has the same one."""

from __future__ import annotations

import operator
from typing import Any

from bitsweep.axes.declaration import Axis, Control
from bitsweep.core import values


def _flag(name: str, path: str, device: str, summary: str) -> Axis:
    """A boolean attribute under `torch.backends`."""
    owner, attribute = f"xp.backends.{path}".rsplit(".", 1)

    def read(backend: Any) -> bool:
        library = operator.attrgetter(owner)(backend)
        return bool(library.is_available() and getattr(library, attribute))

    control = Control(
        devices=(device,),
        apply=lambda backend, on: setattr(operator.attrgetter(owner)(backend), attribute, on),
        read=read,
    )
    return Axis(name=name, summary=summary, parse=values.boolean, controls={"torch": control})


SWITCHES = (
    Axis(
        name="tf32",
        summary="TensorFloat-32 in float32 products and convolutions on CUDA",
        parse=values.boolean,
        controls={
            "torch": Control(
                devices=("cuda",),
                environment=lambda on: {
                    "NVIDIA_TF32_OVERRIDE": None,
                    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": None,
                },
                apply=lambda backend, on: backend.set_tf32(on),
                read=lambda backend: backend.tf32(),
                advice="TF32 needs an Ampere or later GPU",
            ),
            "cupy": Control(
                environment=lambda on: {"CUPY_TF32": str(int(on)), "NVIDIA_TF32_OVERRIDE": None},
                read=lambda backend: backend.tf32(),
                advice="TF32 needs an Ampere or later GPU",
            ),
        },
    ),
    _flag("cudnn.enabled", "cudnn.enabled", "cuda", "cuDNN, or torch's own CUDA kernels"),
    _flag("cudnn.benchmark", "cudnn.benchmark", "cuda", "cuDNN picks its algorithms by timing them"),
    _flag("cudnn.deterministic", "cudnn.deterministic", "cuda", "cuDNN keeps to deterministic algorithms"),
    _flag("mkldnn", "mkldnn.enabled", "cpu", "oneDNN, or torch's own CPU kernels"),
    Axis(
        name="deterministic",
        summary="torch.use_deterministic_algorithms",
        parse=values.boolean,
        controls={
            "torch": Control(
                apply=lambda backend, on: backend.set_deterministic(on),
                read=lambda backend: backend.xp.are_deterministic_algorithms_enabled(),
            )
        },
    ),
    Axis(
        name="grad",
        summary="whether autograd records; off by default",
        parse=values.boolean,
        controls={
            "torch": Control(
                context=lambda backend, on: backend.xp.set_grad_enabled(on),
                read=lambda backend: backend.xp.is_grad_enabled(),
            )
        },
    ),
    Axis(
        name="autocast",
        summary="off, float16 or bfloat16",
        parse=values.choice("off", "float16", "bfloat16", false="off", no="off", **values.HALF_SPELLINGS),
        controls={
            "torch": Control(
                context=lambda backend, dtype: backend.autocast(dtype),
                read=lambda backend: backend.autocast_dtype(),
            )
        },
    ),
    Axis(
        name="sdpa",
        summary="the attention backend: math, flash; on CUDA also efficient, cudnn",
        parse=values.choice(
            *("math", "flash", "efficient", "cudnn"),
            **{f"{name}_attention": name for name in ("flash", "efficient", "cudnn")},
            mem_efficient="efficient",
        ),
        belongs=lambda name, device: device == "cuda" or name in ("math", "flash"),
        controls={
            "torch": Control(
                context=lambda backend, name: backend.attention(name),
                read=lambda backend: backend.attention_backend(),
            )
        },
    ),
)
