"""What a node is, and the environment that it gives a probe.

This module is sent to Ray workers by value, so it imports only the standard library.
"""

from __future__ import annotations

import contextlib
import importlib.metadata
import os
import platform
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

# Set where Ray's daemons run with a private HOME: the user's own, which holds model caches.
USER_HOME = "BITSWEEP_USER_HOME"
# Between the names of unlike GPUs in one node.
GPU_SEPARATOR = " + "

_LIBRARIES = ("torch", "numpy", "cupy", "cupy-cuda12x", "cupy-cuda13x", "pyopencl", "slangpy")
_VECTOR = re.compile(r"avx.*|amx.*|fma|f16c|sse4_2|asimd.*|sve.*|bf16|i8mm")
_VENDORS = {"0x1002": "AMD", "0x8086": "Intel", "0x10de": "NVIDIA"}


def node_environment() -> dict[str, str]:
    """A Ray worker's environment as its node gave it. `os.environ` also has what Ray set since."""
    try:
        pairs = [
            os.fsdecode(pair).partition("=") for pair in Path("/proc/self/environ").read_bytes().split(b"\0")
        ]
        found = {name: value for name, equals, value in pairs if equals}
    except OSError:
        found = dict(os.environ)
    found = {name: value for name, value in found.items() if not name.startswith(("RAY_", "SPT_NOENV"))}
    for name in ("PYTHONPATH", "LD_PRELOAD"):
        own = [
            part
            for part in found.pop(name, "").split(":")
            if part and not re.search(r"/ray/(thirdparty|core)", part)
        ]
        if own:
            found[name] = ":".join(own)
    if USER_HOME in found:
        found["HOME"] = found.pop(USER_HOME)
    return found


def _cpu() -> tuple[str, list[str]]:
    fields: dict[str, str] = {}
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines():
            name, _, value = line.partition(":")
            fields[name.strip()] = value.strip()
    name = (
        fields.get("model name")
        or f"{platform.machine()} {fields.get('CPU part', platform.processor())}".strip()
    )
    if "cpu family" in fields:  # Virtual machines give one name to several generations.
        name += f" (family {fields['cpu family']}, model {fields.get('model')})"
    flags = (fields.get("flags") or fields.get("Features", "")).split()
    return " ".join(name.split()), sorted(filter(_VECTOR.fullmatch, flags))


def _gpu(environment: dict[str, str]) -> tuple[str | None, str | None]:
    """The GPU's name and its driver's version."""
    query = ["nvidia-smi", "--query-gpu=index,uuid,name,driver_version", "--format=csv,noheader"]
    with contextlib.suppress(OSError, subprocess.SubprocessError, ValueError):
        listing = subprocess.run(query, capture_output=True, text=True, timeout=30, check=True).stdout
        visible = environment.get("CUDA_VISIBLE_DEVICES")
        found = {
            name: driver
            for index, uuid, name, driver in (line.split(", ") for line in listing.strip().splitlines())
            # A MIG slice's name does not say which GPU it is cut from.
            if visible is None
            or any(
                one == index or one.startswith("MIG-") or uuid.startswith(one or "?")
                for one in visible.split(",")
            )
        }
        return GPU_SEPARATOR.join(sorted(found)) or None, next(iter(found.values()), None)
    for device in sorted(Path("/sys/class/drm").glob("renderD*/device")):
        with contextlib.suppress(OSError, KeyError):
            vendor, model = ((device / name).read_text().strip() for name in ("vendor", "device"))
            return f"{_VENDORS[vendor]} {model}", (device / "driver").resolve().name
    return None, None


def describe(environment: dict[str, str], recorded: Sequence[str]) -> dict[str, Any]:
    """This machine as `results.Hardware`. Of its environment, only the `recorded` variables are kept."""
    libraries = {}
    for name in _LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            libraries[name.partition("-")[0]] = importlib.metadata.version(name)
    (cpu, instructions), (gpu, driver) = _cpu(), _gpu(environment)
    return {
        "cpu": cpu,
        "gpu": gpu,
        "driver": driver,
        "instructions": instructions,
        "python": platform.python_version(),
        "libraries": libraries,
        "environment": {name: environment[name] for name in recorded if name in environment},
    }
