"""The device that a torch series runs on."""

from __future__ import annotations

from typing import Any

import torch

from bitsweep.workload import Unsupported


def require(device: str) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        built = torch.version.cuda or torch.version.hip
        raise Unsupported(
            "torch sees no GPU"
            if built
            else f"torch {torch.__version__} is a CPU build: install a CUDA build"
        )


def name(device: str) -> str | None:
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


def generators_kept() -> Any:
    return torch.random.fork_rng(range(torch.cuda.device_count()) if torch.cuda.is_initialized() else [])
