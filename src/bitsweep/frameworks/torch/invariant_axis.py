"""The `invariant` axis. It is on for the whole process, since a model computes some of its buffers as it is loaded."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable

from bitsweep.axes.declaration import Axis, Control, LiveBackend
from bitsweep.core import values
from bitsweep.protocol.settings import INVARIANT, RUNTIME
from bitsweep.workload import Unsupported

_SWITCH = "bitsweep.frameworks.torch.invariant.switch"


def is_on() -> bool:
    return _SWITCH in sys.modules and bool(sys.modules[_SWITCH].is_on())


def uncovered(call: Callable[[], object]) -> tuple[str, ...]:
    """Make a call, if the switch is on, and list what the switch does not cover of it."""
    if not is_on():
        return ()
    with sys.modules[_SWITCH].invariant() as report:
        call()
    return tuple(report.uncovered)


def _apply(backend: LiveBackend, on: bool) -> None:
    try:
        if on:
            importlib.import_module(_SWITCH).invariant().enable()
    except ImportError as error:
        raise Unsupported(str(error)) from None


AXIS = Axis(
    name=INVARIANT,
    summary="bitsweep.invariant(): one order of operations for every batch, thread count and CPU",
    parse=values.boolean,
    control=Control(
        devices=("cpu", "cuda"),
        statements=lambda on, device: (
            ["import bitsweep", "bitsweep.invariant().enable()  # before the model is loaded"] * on
        ),
        apply=_apply,
        read=lambda backend: is_on(),
        remedies=({INVARIANT: True},),
        can_change=lambda effective: effective.get(RUNTIME) != "onnxruntime",
    ),
    moves=("tf32", "cudnn.tf32", "matmul_precision", "fp16_accumulation"),
)
