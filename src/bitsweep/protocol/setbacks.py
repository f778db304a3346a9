"""What can end a probe part of the way through a series, which then goes on in a new one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

# Each costs a probe. After this many sizes have poisoned the device, no larger one is tried.
MOST_POISONED = 4


@dataclass(frozen=True, kw_only=True)
class Setback:
    # An error left the device unable to run anything, or an experiment crashed.
    # Or the system killed the probe, as it does for memory.
    kind: Literal["poisoned", "killed"]
    size: int
    # The optional experiment that was being made. None for a plain call.
    during: str | None = None
    message: str = ""
