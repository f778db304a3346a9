"""What `nvidia-smi` says of this machine, and the builds of torch and CuPy that suit it.

The Makefile runs this file before anything is installed, and Ray's workers get it by value. So it imports only
the standard library.
"""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

_CUDA_12_INDEX = "https://download.pytorch.org/whl/cu126"
# The compute capabilities that torch's builds have kernels for, by the major version of CUDA. The newest goes first.
_CAPABILITIES = {13: (7.5, float("inf")), 12: (5.0, 9.0)}
_MIG = re.compile(r"\s+MIG (\S+) +Device +\d+: \(UUID: (.+)\)")


class Gpu(NamedTuple):
    """A card, or one slice of a card that MIG has cut up."""

    number: str
    uuid: str
    name: str
    driver: str


class _Answer(NamedTuple):
    ok: bool
    text: str


def _ask(*arguments: str) -> _Answer:
    try:
        ran = subprocess.run(["nvidia-smi", *arguments], capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.SubprocessError):
        return _Answer(False, "")
    return _Answer(not ran.returncode, (ran.stdout + (ran.stderr if ran.returncode else "")).strip())


def _query(fields: str) -> list[list[str]] | None:
    ok, text = _ask(f"--query-gpu={fields}", "--format=csv,noheader")
    rows = (line.split(", ") for line in text.splitlines())
    return [row for row in rows if len(row) == fields.count(",") + 1] if ok else None


def visible(environment: Mapping[str, str]) -> list[Gpu] | None:
    """List the GPUs that a process with this environment may use, in its order. None if nvidia-smi cannot."""
    rows = _query("index,uuid,name,driver_version")
    if rows is None:
        return None
    gpus = _with_slices([Gpu(*row) for row in rows])
    if "CUDA_VISIBLE_DEVICES" not in environment:
        return gpus
    entries = [entry.strip() for entry in environment["CUDA_VISIBLE_DEVICES"].split(",") if entry.strip()]
    return [gpu for entry in entries for gpu in gpus if entry == gpu.number or gpu.uuid.startswith(entry)]


def _with_slices(cards: list[Gpu]) -> list[Gpu]:
    """Put each card's slices in its place. Slices of different sizes choose different kernels."""
    slices: dict[Gpu, list[Gpu]] = {card: [] for card in cards}
    card = None
    for line in _ask("-L").text.splitlines():
        if (cut := _MIG.fullmatch(line)) and card:
            slices[card].append(card._replace(uuid=cut[2], name=f"{card.name} MIG {cut[1]}"))
        else:
            card = next((each for each in cards if line.startswith(f"GPU {each.number}:")), None)
    return [gpu for card, own in slices.items() for gpu in own or [card]]


def driver_fault(environment: Mapping[str, str]) -> str | None:
    """Quote nvidia-smi, if there is a card and its driver does not work. A CPU node's image may have the program."""
    ok, text = _ask("-L")
    if ok or environment.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    is_fault = "mismatch" in text or ("communicate" in text and _card_is_fitted())
    return text.splitlines()[0] if is_fault else None


def _card_is_fitted() -> bool:
    for device in Path("/sys/bus/pci/devices").glob("*"):
        with contextlib.suppress(OSError):
            if (device / "vendor").read_text().strip() == "0x10de" and (device / "class").read_text()[
                :4
            ] == "0x03":
                return True
    return False


def is_present(environment: Mapping[str, str]) -> bool:
    return bool(visible(environment) or driver_fault(environment))


class Match(NamedTuple):
    # The major version of CUDA to install for; None if no build would work.
    cuda: int | None
    # What the machine has, and what to do about it.
    found: str
    advice: str


def match(environment: Mapping[str, str]) -> Match | None:
    """Choose a build for this machine's driver and cards. None if it has no NVIDIA GPU."""
    if fault := driver_fault(environment):
        return Match(
            None, f'nvidia-smi says "{fault}"', "Mend the driver; after an upgrade, a reboot often does."
        )
    if not (gpus := visible(environment)):
        return None
    banner = re.search(r"CUDA (?:UMD )?Version *: *(\d+)\.(\d+)", _ask().text)
    found = f"{' and '.join(dict.fromkeys(gpu.name for gpu in gpus))} has driver {gpus[0].driver}"
    if banner is None:
        return Match(
            None, f"{found}, which names no CUDA version", "Install the driver's CUDA library, libcuda."
        )
    found += f", for CUDA up to {banner[1]}.{banner[2]}"
    used = {gpu.number for gpu in gpus}
    # Drivers that are too old for any build do not know this field.
    rows = _query("index,compute_cap") or []
    levels = [float(level) for index, level in rows if index in used and re.fullmatch(r"\d+\.\d+", level)]
    found += f", and compute capability {' and '.join(map(str, sorted(set(levels))))}" if levels else ""
    fitting = [
        cuda for cuda, (low, high) in _CAPABILITIES.items() if all(low <= level <= high for level in levels)
    ]
    cuda = next((cuda for cuda in fitting if cuda <= int(banner[1])), None)
    if cuda:
        index = f" --index-url {_CUDA_12_INDEX}" if cuda == 12 else ""
        commands = (
            f'pip install --force-reinstall "torch==2.13.0"{index} && pip install "cupy-cuda{cuda}x[ctk]"'
        )
        return Match(cuda, found, f"Install the builds for CUDA {cuda}: {commands}")
    if fitting:
        return Match(None, found, f"Update the driver to {525 if 12 in fitting else 580} or later.")
    others = " Choose cards of one age with CUDA_VISIBLE_DEVICES." if len(set(levels)) > 1 else ""
    return Match(None, found, f"No build of torch has kernels for that.{others}")


def why_unusable(symptom: str) -> str:
    """Word the error for a GPU that is there and does not run."""
    found = match(os.environ)
    return f"{symptom}. {found.found}. {found.advice}" if found else symptom


def main() -> None:
    """Print the major version of CUDA and the index of its torch, if there is a build. Otherwise say why not."""
    found = match(os.environ)
    if found and found.cuda:
        print(found.cuda, _CUDA_12_INDEX if found.cuda == 12 else "")
    elif found:
        print(f"The GPU will not be usable: {found.found}. {found.advice}", file=sys.stderr)


if __name__ == "__main__":
    main()
