"""What torch itself says of the kernels that it runs."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import torch

from bitsweep.frameworks.torch import internals, libraries
from bitsweep.protocol.explaining import Kernel
from bitsweep.protocol.reasons import because

# Such as "onednn_verbose,v1,primitive,exec,cpu,convolution,jit:avx2,forward_training,...".
_PRIMITIVE = re.compile(r",exec,cpu,(?!reorder)\w+,([^,]+),")


def chosen_backend(operator: Any, args: tuple[Any, ...], run: Callable[[], object]) -> str | None:
    """Name the convolution backend, and the implementation that oneDNN chose. Its generated code has no symbols."""
    parts = []
    if internals.name_of(operator) == "convolution":
        parts.append(internals.convolution_backend(*args))
    if torch.backends.mkldnn.is_available():
        printed = libraries.onednn_output(run)
        parts += [f"oneDNN {name}" for name in dict.fromkeys(_PRIMITIVE.findall(printed))]
    return ", ".join(parts) or None


def launched(call: Callable[[], object]) -> Kernel:
    """Name the CUDA kernels that a call launches."""
    call()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        call()
        torch.cuda.synchronize()
    return longest_running(profile.events(), torch.autograd.DeviceType.CUDA)


def longest_running(events: Any, device_type: Any) -> Kernel:
    ran = [e for e in events if e.device_type == device_type and not e.name.startswith(("Memcpy", "Memset"))]
    ran.sort(key=lambda event: -event.time_range.elapsed_us())
    # Template arguments stay: they are often all that tells two CUDA kernels apart.
    names = tuple(dict.fromkeys(event.name.removeprefix("void ")[:160] for event in ran))[:3]
    return Kernel(names=names, reason=None if names else because("empty_profile"))
