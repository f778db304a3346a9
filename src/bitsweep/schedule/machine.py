"""Describing the machine that this runs on: its CPU, GPU, libraries and numeric variables.

This module is sent to Ray workers by value, so it imports only the standard library and `nvidia`.
"""

from __future__ import annotations

import contextlib
import importlib.metadata
import platform
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bitsweep.core import nvidia

# Between the names of unlike GPUs in one node.
GPU_SEPARATOR = " + "

_VECTOR = re.compile(r"avx.*|amx.*|fma|f16c|sse4_2|asimd.*|sve.*|bf16|i8mm")
_VENDORS = {"0x1002": "AMD", "0x8086": "Intel", "0x10de": "NVIDIA"}


class _Cpu(NamedTuple):
    name: str
    instructions: list[str]


class _Gpu(NamedTuple):
    name: str | None
    driver: str | None


def _mac_chip() -> str | None:
    """Name a Mac's processor, such as "Apple M2 Pro". None on any other system."""
    if platform.system() != "Darwin":
        return None
    unnamed = "Apple silicon" if platform.machine() == "arm64" else platform.machine()
    for program in ("sysctl", "/usr/sbin/sysctl"):  # Under cron and launchd, PATH may lack /usr/sbin.
        with contextlib.suppress(OSError):
            asked = subprocess.run(
                [program, "-n", "machdep.cpu.brand_string"], capture_output=True, text=True
            )
            return " ".join(asked.stdout.split()) or unnamed
    return unnamed


def _cpu() -> _Cpu:
    if chip := _mac_chip():
        return _Cpu(chip, [])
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
    return _Cpu(" ".join(name.split()), sorted(filter(_VECTOR.fullmatch, flags)))


def _gpu(environment: dict[str, str]) -> _Gpu:
    """Find the GPUs that a process with this environment may use."""
    if (gpus := nvidia.visible(environment)) is not None:
        names = sorted({gpu.name for gpu in gpus})
        return _Gpu(GPU_SEPARATOR.join(names) or None, gpus[0].driver if gpus else None)
    # It is named so that its series run, and fail with the reason.
    if nvidia.driver_fault(environment):
        return _Gpu("NVIDIA GPU with a broken driver", None)
    if platform.machine() == "arm64" and (chip := _mac_chip()):
        return _Gpu(chip, f"macOS {platform.mac_ver()[0]}")
    for device in sorted(Path("/sys/class/drm").glob("renderD*/device")):
        with contextlib.suppress(OSError, KeyError):
            vendor, model = ((device / name).read_text().strip() for name in ("vendor", "device"))
            return _Gpu(f"{_VENDORS[vendor]} {model}", (device / "driver").resolve().name)
    return _Gpu(None, None)


def describe(
    environment: dict[str, str], recorded: Sequence[str], distributions: Sequence[str]
) -> dict[str, Any]:
    """Describe this machine by the fields of `results.Hardware`, all of which go into its class's id.

    Of the environment, only the `recorded` variables are kept. Of the `distributions`, each that is installed
    gives its version, under its name up to the first hyphen, since the rest names a build.
    """
    libraries = {}
    for name in distributions:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            libraries[name.partition("-")[0]] = importlib.metadata.version(name)
    cpu, gpu = _cpu(), _gpu(environment)
    return {
        "cpu": cpu.name,
        "gpu": gpu.name,
        "driver": gpu.driver,
        "instructions": cpu.instructions,
        "python": platform.python_version(),
        "libraries": libraries,
        "environment": {name: environment[name] for name in recorded if name in environment},
    }
