"""The switches by which torch's matrix products trade precision, or a fixed order, for speed."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from bitsweep.axes.declaration import Axis, Control, LiveBackend
from bitsweep.core import values

_MATMUL = "torch.backends.cuda.matmul"
_PRECISIONS = ("medium", "high", "highest")
_WORKSPACE = re.compile(r":(\d+):(\d+)")
# They overrule torch's own flags.
TF32_VARIABLES = {"NVIDIA_TF32_OVERRIDE": None, "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": None}


def _parse_reductions(text: str) -> bool | str:
    if text.lower().replace("-", "_") == "no_split_k":
        return "no_split_k"
    try:
        return values.boolean(text)
    except ValueError:
        raise ValueError(f'"{text}" is not true, false or no_split_k') from None


def _reduction_statements(value: bool | str, device: str) -> list[str]:
    flags = " = ".join(f"{_MATMUL}.allow_{short}_reduced_precision_reduction" for short in ("fp16", "bf16"))
    if value != "no_split_k":
        return [f"{flags} = {value}"]
    # cuBLAS itself cannot be kept from splitting, and torch raises if it is asked to.
    return ['torch.backends.cuda.preferred_blas_library("cublaslt")', f"{flags} = (False, False)"]


def _computes_in_halves(effective: Mapping[str, Any]) -> bool:
    return not {effective.get("dtype"), effective.get("autocast")}.isdisjoint({"float16", "bfloat16"})


def _parse_workspace(text: str) -> str:
    if not text or _WORKSPACE.sub("", text):
        raise ValueError(f'"{text}" is not of the form :KIB:COUNT, as in :16:8 or :4096:8')
    return text


def _read_workspace(backend: LiveBackend) -> str | None:
    """Give the value that was asked for, if torch reports its size."""
    asked, size = backend.settings["cublas.workspace"], backend.workspace("cublas")
    if size == 1024 * sum(int(kib) * int(count) for kib, count in _WORKSPACE.findall(asked)):
        return str(asked)
    return None if size is None else f":{size // 1024}:1"


def _read_lt_workspace(backend: LiveBackend) -> int | None:
    size = backend.workspace("cublaslt")
    return None if size is None else int(size) // 1024


AXES = (
    Axis(
        name="matmul_precision",
        summary="highest, high or medium: torch.set_float32_matmul_precision",
        parse=values.choice(*reversed(_PRECISIONS)),
        moves=("tf32",),
        control=Control(
            environment=lambda name: TF32_VARIABLES,
            statements=lambda name, device: [f'torch.set_float32_matmul_precision("{name}")'],
            read=lambda backend: backend.matmul_precision(),
            on_request=True,
            computes=True,
            # It allows less precision, and hardware that has no use for that keeps more.
            holds=lambda requested, in_force: _PRECISIONS.index(in_force) >= _PRECISIONS.index(requested),
            remedies=({"matmul_precision": "highest"},),
            can_change=lambda effective: "matmul_precision" in effective,
        ),
    ),
    Axis(
        name="cudnn.tf32",
        summary="TensorFloat-32 in convolutions alone",
        parse=values.boolean,
        moves=("tf32",),
        control=Control(
            devices=("cuda",),
            environment=lambda on: TF32_VARIABLES,
            statements=lambda on, device: [f"torch.backends.cudnn.allow_tf32 = {on}"],
            read=lambda backend: backend.tf32_in_convolutions(),
            on_request=True,
            computes=True,
            advice="TF32 needs an Ampere or later GPU",
            remedies=({"cudnn.tf32": False},),
            can_change=lambda effective: effective.get("tf32") is True,
            operator="convolution",
        ),
    ),
    Axis(
        name="reduced_precision_reduction",
        summary="whether cuBLAS may add the parts of a split sum in a half type: true, false or no_split_k",
        parse=_parse_reductions,
        control=Control(
            devices=("cuda",),
            statements=_reduction_statements,
            read=lambda backend: backend.reductions(),
            remedies=({"reduced_precision_reduction": False}, {"reduced_precision_reduction": "no_split_k"}),
            can_change=_computes_in_halves,
            operator="mm",
        ),
    ),
    Axis(
        name="fp16_accumulation",
        summary="whether float16 products are added in float16",
        parse=values.boolean,
        control=Control(
            devices=("cuda",),
            statements=lambda on, device: [f"{_MATMUL}.allow_fp16_accumulation = {on}"],
            read=lambda backend: backend.fp16_accumulation(),
            computes=True,
            advice="it needs a Volta or later GPU",
            remedies=({"fp16_accumulation": False},),
        ),
    ),
    Axis(
        name="cublas.workspace",
        summary="the memory that cuBLAS may work in, as :KIB:COUNT; a split sum needs some",
        parse=_parse_workspace,
        control=Control(
            devices=("cuda",),
            environment=lambda config: {"CUBLAS_WORKSPACE_CONFIG": config},
            read=_read_workspace,
            on_request=True,
            computes=True,
            remedies=({"cublas.workspace": ":16:8", "cublaslt.workspace": 1},),
            operator="mm",
        ),
    ),
    Axis(
        name="cublaslt.workspace",
        summary="the memory that cuBLASLt may work in, in KiB",
        parse=values.count(0, 2**24),
        control=Control(
            devices=("cuda",),
            environment=lambda kib: {"CUBLASLT_WORKSPACE_SIZE": str(kib)},
            read=_read_lt_workspace,
            on_request=True,
            computes=True,
            advice="torch caps it at cublas.workspace",
        ),
    ),
)
