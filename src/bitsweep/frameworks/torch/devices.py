"""The device that a torch series runs on."""

from __future__ import annotations

import os
from typing import Any

import torch

from bitsweep.core import nvidia, system
from bitsweep.core.errors import TaskError
from bitsweep.core.redaction import first_line
from bitsweep.workload import Unsupported


def require(device: str) -> None:
    """Raise `Unsupported` if there is no such device, and `TaskError` if there is one that torch cannot use."""
    if device == "mps" and not torch.backends.mps.is_available():
        raise Unsupported("device=mps needs Apple silicon, and a torch that was built for it")
    if device == "cuda" and system.is_apple_silicon():
        raise Unsupported("torch reaches the GPU of Apple silicon only as device=mps")
    if device == "cuda" and (fault := _cuda_fault()):
        if nvidia.is_present(os.environ):
            raise TaskError(nvidia.why_unusable(fault))
        # An AMD card that torch lists is there as surely as one that nvidia-smi does.
        if torch.cuda.is_available():
            raise TaskError(fault)
        raise Unsupported(
            f"{fault}: device=cuda needs an NVIDIA or AMD GPU, and a torch that was built for it"
        )


def _cuda_fault() -> str | None:
    if not (torch.version.cuda or torch.version.hip):
        return f"torch {torch.__version__} is a CPU build"
    try:
        # torch lists a card that it has no kernels for, and fails only when it runs one.
        torch.ones(1, device="cuda").add(1).item()
    except RuntimeError as error:
        cause = first_line(error, 400).partition(". ")[0].rstrip(".")
        return f"torch {torch.__version__} cannot run on a GPU here ({cause})"
    return None


def name(device: str) -> str | None:
    if device == "mps":
        return str(getattr(torch.backends.mps, "get_name", lambda: "Apple GPU")())
    return str(torch.cuda.get_device_name()) if device == "cuda" else None


def current(device: str) -> Any:
    return torch.empty(0, device=device).device


def replays_addresses(device: str) -> bool:
    """Tell whether a CUDA graph has been captured. It would go on reading memory that had been moved."""
    return device == "cuda" and any(any(part["segment_pool_id"]) for part in torch.cuda.memory_snapshot())


def wait(device: str) -> None:
    if device != "cpu":
        getattr(torch, device).synchronize()


def empty_cache(device: str) -> None:
    if device != "cpu":
        getattr(torch, device).empty_cache()


def seed(device: str, seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    if device == "cuda":
        torch.cuda.manual_seed_all(seed)
    elif device == "mps":
        torch.mps.manual_seed(seed)


def generators_kept(device: str) -> Any:
    if device == "mps":
        return torch.random.fork_rng([0], device_type="mps")
    return torch.random.fork_rng(range(torch.cuda.device_count()) if torch.cuda.is_initialized() else [])
