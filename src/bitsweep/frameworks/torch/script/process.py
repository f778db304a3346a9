"""What part this process plays in a command."""

from __future__ import annotations

import os

import torch


def is_loading_data() -> bool:
    """Tell whether this process is a DataLoader's worker, whose transforms may be modules."""
    return torch.utils.data.get_worker_info() is not None


def rank() -> int:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return int(torch.distributed.get_rank())
    return int(text) if (text := os.environ.get("RANK", "")).isdigit() else 0


def ranks() -> int:
    is_distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
    return int(torch.distributed.get_world_size()) if is_distributed else 1
