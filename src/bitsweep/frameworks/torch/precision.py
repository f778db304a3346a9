"""Reading back how many bits torch's products and convolutions keep, by making them compute."""

from __future__ import annotations

import logging
import os
from typing import Any

import torch

from bitsweep.probe.backend import arithmetic
from bitsweep.probe.backend.arrays import Arrays

logger = logging.getLogger(__name__)

# TF32 rounds this to 1. No transform that a convolution may use in float32 moves it a tenth as far.
_LOST_IN_TF32 = 1 + 2.0**-12
HALVES = {"float16": "fp16", "bfloat16": "bf16"}


def tf32_flags() -> tuple[bool, bool]:
    """Read whether TF32 is allowed in (matrix products, convolutions)."""
    backends = torch.backends
    # Once a task has set the newer form, reading the older one raises.
    if hasattr(backends, "fp32_precision"):
        return backends.cuda.matmul.fp32_precision == "tf32", backends.cudnn.conv.fp32_precision == "tf32"
    return bool(backends.cuda.matmul.allow_tf32), bool(backends.cudnn.allow_tf32)


def of_products(arrays: Arrays, device: str) -> str:
    """Name the precision that float32 products have, in the words of `set_float32_matmul_precision`."""
    with torch.autocast(device, enabled=False):
        kept = arithmetic.matmul_mantissa_bits(arrays, device)
    return "highest" if kept == 23 else "high" if kept >= 10 else "medium"


def convolution_rounds(device: str) -> bool:
    """Tell whether a float32 convolution that copies its input loses the bits that TF32 does."""
    options: dict[str, Any] = {"device": device, "dtype": torch.float32}
    x, weight = torch.full((8, 64, 32, 32), _LOST_IN_TF32, **options), torch.zeros(64, 64, 3, 3, **options)
    weight[:, :, 1, 1] = torch.eye(64, **options)
    with torch.autocast(device, enabled=False):
        moved = (torch.nn.functional.conv2d(x, weight, padding=1) - x).abs().max()
    return bool(moved > (_LOST_IN_TF32 - 1) / 2)


def tf32_in_convolutions() -> bool:
    """cuDNN may pass TF32 over for the test's shape and take it for the task's. So if it may use it, it counts."""
    try:
        if convolution_rounds("cuda"):
            return True
    except RuntimeError:  # A cuDNN that does not load is no obstacle to a task without convolutions.
        logger.debug("the test convolution raised", exc_info=True)
    can = torch.cuda.get_device_capability() >= (8, 0) and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"
    return bool(can and tf32_flags()[1])


def tf32(arrays: Arrays) -> bool | str:
    products, convolutions = of_products(arrays, "cuda") != "highest", tf32_in_convolutions()
    if products == convolutions:
        return products
    return "products only" if products else "convolutions only"


def reductions() -> bool | str:
    """Read how cuBLAS may split a half-precision sum. Whether it does is up to its heuristics, so no test can show."""
    matmul, found = torch.backends.cuda.matmul, {}
    for dtype, short in HALVES.items():
        flag = f"allow_{short}_reduced_precision_reduction"
        found[dtype] = getattr(matmul, flag) if getattr(matmul, f"{flag}_split_k", True) else "no_split_k"
    if len(set(found.values())) == 1:
        value: bool | str = found["float16"]
        return value
    return ", ".join(f"{str(value).lower()} in {dtype}" for dtype, value in found.items())


def accumulates_in_float16(device: str) -> bool:
    """Tell whether a sum of float16 terms overflows on its way to zero."""
    signs = torch.tensor([1.0, -1.0], device=device).repeat_interleave(32).repeat(2)
    terms = (4096 * signs).expand(256, -1).half()
    with torch.autocast(device, enabled=False):
        return not bool((terms @ torch.ones_like(terms).T).isfinite().all())


def fp16_accumulation() -> bool:
    allowed = getattr(torch.backends.cuda.matmul, "allow_fp16_accumulation", False)
    return bool(allowed and accumulates_in_float16("cuda"))


def workspace(library: str) -> int | None:
    """Read the bytes that cuBLAS or cuBLASLt may work in. None under a torch that does not say."""
    read = getattr(torch.backends.cuda, f"{library}_workspace_size", None)
    return None if read is None else int(read())


def flags() -> tuple[object, ...]:
    """Read every switch of precision, without computing. Any of them would reach the next series."""
    backends = torch.backends
    owners = [backends, backends.cudnn, getattr(backends.cudnn, "rnn", None), backends.mkldnn]
    owners += [getattr(backends.mkldnn, name, None) for name in ("matmul", "conv", "rnn")]
    return (
        tf32_flags(),
        [getattr(owner, "fp32_precision", None) for owner in owners],
        reductions(),
        getattr(backends.cuda.matmul, "allow_fp16_accumulation", None),
        getattr(backends.cuda, "fp16_bf16_reduction_math_sdp_allowed", bool)(),
        getattr(backends.mkldnn, "deterministic", None),
        torch.is_deterministic_algorithms_warn_only_enabled(),
    )
