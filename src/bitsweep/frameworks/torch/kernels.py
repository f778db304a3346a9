"""What torch itself says of the kernels that it runs."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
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
    return longest_running(trace_events(profile), "kernel")


def trace_events(profile: Any) -> list[dict[str, Any]]:
    """List a profile's events. Only its exported trace has each kernel's grid."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace.json")
        profile.export_chrome_trace(str(path))
        events: list[dict[str, Any]] = json.loads(path.read_bytes())["traceEvents"]
    return events


def longest_running(events: list[dict[str, Any]], category: str) -> Kernel:
    ran = sorted((event for event in events if event.get("cat") == category), key=lambda event: -event["dur"])
    names = tuple(dict.fromkeys(map(_launch, ran)))[:3]
    return Kernel(names=names, reason=None if names else because("empty_profile"))


def _launch(event: dict[str, Any]) -> str:
    """Name a kernel with its template arguments, its grid and its block. Any of them may be all that changes."""
    given = event.get("args", {})
    shapes = [f"{part} {'×'.join(map(str, given[part]))}" for part in ("grid", "block") if part in given]
    return str(event["name"]).removeprefix("void ")[:160] + (f" [{', '.join(shapes)}]" if shapes else "")
