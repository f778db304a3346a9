"""The axes of frameworks that compile kernels."""

from __future__ import annotations

from bitsweep.axes.declaration import Axis

KERNELS: tuple[Axis, ...] = ()
