"""One torch operator as the subject of an explanation, and what torch itself says of the kernel it runs."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from bitsweep.frameworks.torch import libraries, modes
from bitsweep.frameworks.torch.backend import tensor_to_host
from bitsweep.frameworks.torch.tracing import Call, tensors
from bitsweep.probe.explain import calls
from bitsweep.probe.explain.operation import Operation
from bitsweep.probe.target.trial import Trial
from bitsweep.protocol.explaining import Kernel

# Such as "onednn_verbose,v1,primitive,exec,cpu,convolution,jit:avx2,forward_training,...".
_PRIMITIVE = re.compile(r",exec,cpu,(?!reorder)\w+,([^,]+),")


def subject(trial: Trial, call: Call, output: int = 0) -> calls.Subject:
    operation = Operation(
        trial.backend,
        lambda args, kwargs: call.operator(*args, **kwargs),
        (call.args, call.kwargs),
        lambda result: tensor_to_host(tensors(result)[output])[0],
    )
    return calls.Subject(operation, lambda: replace(calls.kernel(trial, call.run), backend=_backend(call)))


def _backend(call: Call) -> str | None:
    """The convolution backend, and the implementation that oneDNN chose. Its generated code has no symbols."""
    parts = []
    if modes.name_of(call.operator) == "convolution":
        parts.append(torch._C._select_conv_backend(*call.args).name)
    if torch.backends.mkldnn.is_available():
        printed = libraries.onednn_log(call.run)
        parts += [f"oneDNN {name}" for name in dict.fromkeys(_PRIMITIVE.findall(printed))]
    return ", ".join(parts) or None


def launched(call: Callable[[], object]) -> Kernel:
    """The CUDA kernels that a call launches."""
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
    return Kernel(names=names, reason=None if names else "the profiler listed no kernel; it needs CUPTI")
