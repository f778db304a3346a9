"""Choosing among Vulkan's GPUs. Its drivers read none of the variables by which Ray assigns one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bitsweep.core import nvidia

_NVIDIA = 0x10DE
# By PCI vendor, the variable that numbers its GPUs.
_VARIABLES = {0x1002: "HIP_VISIBLE_DEVICES", 0x8086: "ZE_AFFINITY_MASK"}


class Candidate(NamedTuple):
    vendor: int
    # In hexadecimal, with no hyphens.
    uuid: str
    is_integrated: bool


def choose(candidates: Sequence[Candidate], environment: Mapping[str, str]) -> Candidate | None:
    """Take the GPU that was assigned or, where none was, the first that is not integrated."""
    ranked = sorted(candidates, key=lambda candidate: candidate.is_integrated)
    for vendor, variable in _VARIABLES.items():
        own = [candidate for candidate in ranked if candidate.vendor == vendor]
        if own and (number := environment.get(variable, "").partition(",")[0]).isdigit():
            return own[int(number)] if int(number) < len(own) else None
    if "CUDA_VISIBLE_DEVICES" in environment and any(candidate.vendor == _NVIDIA for candidate in ranked):
        assigned = [
            gpu.uuid.removeprefix("GPU-").replace("-", "") for gpu in nvidia.visible(environment) or ()
        ]
        if assigned:
            return next((candidate for candidate in ranked if candidate.uuid == assigned[0]), None)
        ranked = [candidate for candidate in ranked if candidate.vendor != _NVIDIA]
    return next(iter(ranked), None)
