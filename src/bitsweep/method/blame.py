"""Whether a crossing's axis is to blame for the bits that differ.

Two series that differ in one setting may differ in more once they run: `framework=torch,numpy` also changes
the BLAS. And a series may give other bits in every process, whatever its settings. So an axis is blamed only
if nothing else that was read back differs, and both sides gave their own bits again in another process.
"""

from __future__ import annotations

from bitsweep.axes import catalog
from bitsweep.protocol.settings import HARDWARE, RUNTIME, VARIANT
from bitsweep.results import Crossing


def confounders(crossing: Crossing) -> tuple[str, ...]:
    """List the other settings that differ, less those that are part of what the axis changes."""
    axis = catalog.axis(crossing.axis)
    if crossing.axis == HARDWARE or (axis and axis.brings_defaults):
        return ()
    # A variant may be the task's own way of compiling.
    return tuple(n for n in crossing.also_differs if not (n == RUNTIME and crossing.axis.startswith(VARIANT)))


def is_blamed(crossing: Crossing) -> bool:
    return crossing.status == "differs" and crossing.repeated and not confounders(crossing)
