"""The axes and frameworks. Standard library only: both the driver and a starting probe read them."""

from __future__ import annotations

from bitsweep.axes.common import COMMON
from bitsweep.axes.declaration import Axis
from bitsweep.axes.kernels import KERNELS
from bitsweep.axes.switches import SWITCHES
from bitsweep.axes.variables import variable

AXES: dict[str, Axis] = {axis.name: axis for axis in (*COMMON, *SWITCHES, *KERNELS)}

# Settings under these prefixes are the task's keyword arguments.
KEYWORDS = ("params.", "variant.")


def lookup(name: str) -> Axis | None:
    """The axis behind a setting; None for a task's keyword."""
    return variable(name.removeprefix("env.")) if name.startswith("env.") else AXES.get(name)
