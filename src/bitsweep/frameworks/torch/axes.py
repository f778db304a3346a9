"""torch's numeric switches."""

from __future__ import annotations

import operator
from dataclasses import replace

from bitsweep.axes.declaration import Axis, Changes, Control, LiveBackend
from bitsweep.core import values

# Each attention backend's member of `SDPBackend`, and its word in `torch.backends.cuda.enable_*_sdp`.
ATTENTION = {
    "math": ("MATH", "math"),
    "flash": ("FLASH_ATTENTION", "flash"),
    "efficient": ("EFFICIENT_ATTENTION", "mem_efficient"),
    "cudnn": ("CUDNN_ATTENTION", "cudnn"),
}


def _flag(name: str, path: str, device: str, summary: str, remedy: Changes | None = None) -> Axis:
    """Declare a boolean attribute under `torch.backends`."""
    library, attribute = path.split(".")

    def read(backend: LiveBackend) -> bool:
        flags = operator.attrgetter(library)(backend.xp.backends)
        return bool(flags.is_available() and getattr(flags, attribute))

    control = Control(
        devices=(device,),
        statements=lambda on, device: [f"torch.backends.{path} = {on}"],
        read=read,
        remedies=(remedy,) if remedy else (),
    )
    return Axis(name=name, summary=summary, parse=values.boolean, control=control)


def _autocast_statements(dtype: str, device: str) -> list[str]:
    switch = f'torch.set_autocast_enabled("{device}", {dtype != "off"})'
    return [switch] if dtype == "off" else [switch, f'torch.set_autocast_dtype("{device}", torch.{dtype})']


def _deterministic_statements(on: bool, device: str) -> list[str]:
    # Up to torch 2.9 every CUDA product raises without this. Later it would only change the bits.
    workspace = [
        'if torch.__version__ < "2.10":',
        '    import os; os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")',
    ]
    return [*(workspace if on and device == "cuda" else []), f"torch.use_deterministic_algorithms({on})"]


def _attention_statements(chosen: str, device: str) -> list[str]:
    return [
        f"torch.backends.cuda.enable_{word}_sdp({name == chosen})" for name, (_, word) in ATTENTION.items()
    ]


AXES = (
    _flag(
        "cudnn.enabled",
        "cudnn.enabled",
        "cuda",
        "cuDNN, or torch's own CUDA kernels",
        {"cudnn.enabled": False},
    ),
    replace(
        _flag(
            "cudnn.benchmark",
            "cudnn.benchmark",
            "cuda",
            "cuDNN picks its algorithms by timing them",
            {"cudnn.benchmark": False, "cudnn.deterministic": True},
        ),
        varies_by_process=bool,
    ),
    _flag("cudnn.deterministic", "cudnn.deterministic", "cuda", "cuDNN keeps to deterministic algorithms"),
    _flag("mkldnn", "mkldnn.enabled", "cpu", "oneDNN, or torch's own CPU kernels", {"mkldnn": False}),
    Axis(
        name="deterministic",
        summary="torch.use_deterministic_algorithms",
        parse=values.boolean,
        control=Control(
            statements=_deterministic_statements,
            read=lambda backend: backend.xp.are_deterministic_algorithms_enabled(),
            remedies=({"deterministic": True},),
        ),
    ),
    Axis(
        name="grad",
        summary="whether autograd records; off by default",
        parse=values.boolean,
        control=Control(
            statements=lambda on, device: [f"torch.set_grad_enabled({on})"],
            context=lambda backend, on: backend.xp.set_grad_enabled(on),
            read=lambda backend: backend.xp.is_grad_enabled(),
        ),
    ),
    Axis(
        name="autocast",
        summary="off, float16 or bfloat16",
        parse=values.choice("off", "float16", "bfloat16", false="off", no="off", **values.HALF_SPELLINGS),
        control=Control(
            statements=_autocast_statements,
            context=lambda backend, dtype: backend.autocast(dtype),
            read=lambda backend: backend.autocast_dtype(),
            remedies=({"autocast": "off"},),
        ),
    ),
    Axis(
        name="sdpa",
        summary="the attention backend: math, flash; on CUDA also efficient, cudnn",
        parse=values.choice(
            *ATTENTION,
            **{f"{name}_attention": name for name in ("flash", "efficient", "cudnn")},
            mem_efficient="efficient",
        ),
        belongs=lambda name, device: device == "cuda" or name in ("math", "flash"),
        control=Control(
            statements=_attention_statements,
            context=lambda backend, name: backend.attention(name),
            read=lambda backend: backend.attention_backend(),
            remedies=({"sdpa": "math"},),
            operator="attention",
        ),
    ),
)
