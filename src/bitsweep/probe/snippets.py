"""Settings as the lines that a user would write for them, in a script or a remedy."""

from __future__ import annotations

import os
from typing import Any

from bitsweep import axes
from bitsweep.core import redaction

_TF32 = "torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = {}"
_ATTENTION = {"math": "math", "flash": "flash", "efficient": "mem_efficient", "cudnn": "cudnn"}
_TORCH = {
    "threads": "torch.set_num_threads({})",
    "tf32": _TF32,
    "deterministic": "torch.use_deterministic_algorithms({})",
    "grad": "torch.set_grad_enabled({})",
    "mkldnn": "torch.backends.mkldnn.enabled = {}",
    **{name: f"torch.backends.{name} = {{}}" for name in axes.AXES if name.startswith("cudnn.")},
}

_UNFUSED = {
    "opencl": "#pragma OPENCL FP_CONTRACT OFF  // at the top of the kernel's source",
    "cupy": 'cupy.RawKernel(source, name, options=("--fmad=false",))',
    "vulkan": "// decorate each float operation with NoContraction, in a spirv_asm block",
}


def environment(settings: dict[str, Any], names: list[str] | None = None) -> dict[str, str | None]:
    """The variables that a process on this node must start with for `names`, by default all. None unsets one."""
    framework = settings["framework"]
    found: dict[str, str | None] = {}
    for name in settings if names is None else names:
        axis = axes.lookup(name)
        control = axis and axis.control(framework, settings["device"])
        if name == "threads":
            found["OMP_NUM_THREADS"] = str(settings[name])
            found |= {"MKL_DYNAMIC": "FALSE"} if settings[name] > 1 and framework == "torch" else {}
        elif control and control.environment:
            found |= {
                variable: text
                for variable, text in control.environment(settings[name]).items()
                if (text is not None or name.startswith("env.")) and not redaction.is_secret(variable)
            }
    if preloaded := found.get("LD_PRELOAD"):  # A probe has the library in its own LD_PRELOAD already.
        found["LD_PRELOAD"] = " ".join(dict.fromkeys(preloaded.split()))
    return found


def statements(settings: dict[str, Any], names: list[str] | None = None) -> list[str]:
    """The Python lines for `names`, by default all, to run after the framework is imported."""
    chosen = {name: settings[name] for name in (settings if names is None else names)}
    device = settings["device"]
    if settings["framework"] != "torch":
        # A BLAS caps OMP_NUM_THREADS at the number of cores, and this call does not.
        many = settings["framework"] == "numpy" and chosen.get("threads", 1) > (os.cpu_count() or 1)
        return [f"import threadpoolctl; threadpoolctl.threadpool_limits({chosen['threads']})"] if many else []
    lines = [_TORCH[name].format(value) for name, value in chosen.items() if name in _TORCH]
    if "blas" in chosen and device == "cuda":
        lines.append(f'torch.backends.cuda.preferred_blas_library("{chosen["blas"]}")')
    if "sdpa" in chosen:
        lines += [
            f"torch.backends.cuda.enable_{flag}_sdp({name == chosen['sdpa']})"
            for name, flag in _ATTENTION.items()
        ]
    if "autocast" in chosen:
        lines.append(f'torch.set_autocast_enabled("{device}", {chosen["autocast"] != "off"})')
        if chosen["autocast"] != "off":
            lines.append(f'torch.set_autocast_dtype("{device}", torch.{chosen["autocast"]})')
    return lines


def kernel_lines(settings: dict[str, Any], names: list[str]) -> list[str]:
    """What goes in a kernel's source or its compilation."""
    return [_UNFUSED[settings["framework"]]] if "fma" in names and settings["fma"] is False else []
