"""Running a function in float64: on its own inputs, or on inputs that are moved a little."""

from __future__ import annotations

import functools
from contextlib import ExitStack
from typing import Any

import numpy as np

from bitsweep.method import bits, draws
from bitsweep.method.bits import Array, Fields
from bitsweep.probe.backend.arrays import Arrays
from bitsweep.probe.target.function.arguments import Arguments
from bitsweep.probe.target.function.calls import Call
from bitsweep.probe.target.trial import WidenedRun

# A nudge must draw all rounding anew: float64's, or half precision's where casts inside the call stay narrow.
_NUDGE, _NUDGE_PAST_CASTS = 2.0**-30, 2.0**-7


class InFloat64:
    """`Widening` for a function. With a `nudge`, each float input is also moved by about that part of itself."""

    def __init__(self, call: Call, nudge: float = 0.0) -> None:
        self._call, self._nudge = call, nudge
        self._met_narrow_input = False

    def _widen(self, arrays: Arrays, x: Any) -> Any:
        wide = arrays.convert(x, "float64")
        self._met_narrow_input |= wide is not x
        if not self._nudge:
            return wide
        data, _ = arrays.to_host(wide)
        return arrays.from_host(data * _factors(data, self._nudge), None) if bits.is_float(data) else wide

    @functools.cached_property
    def _arguments(self) -> Arguments:
        return self._call.arguments.mapped(lambda source: self._widen(source.arrays, source.array))

    def run(self, size: int) -> WidenedRun:
        call = self._call
        self._arguments.restore()
        with ExitStack() as stack:
            for module in call.modules:
                stack.enter_context(module.replaced(functools.partial(self._widen, call.backend)))
            with call.backend.in_float64() as seen:
                result = call.on(self._arguments, size)
            return WidenedRun(
                bits.copied(call.read(result, size)), seen.cast or self._met_narrow_input, seen.chose
            )


class Nudged:
    """`Nudging` for a function."""

    def __init__(self, call: Call) -> None:
        self._wide = InFloat64(call, _NUDGE if call.backend.widens_casts else _NUDGE_PAST_CASTS)

    def run(self, size: int) -> Fields:
        return self._wide.run(size).output


def _factors(data: Array, nudge: float) -> Array:
    # A prime count of factors, so that their repeats line up with no row.
    noise = 1 + nudge * draws.draw("normal", (8191,), 0, 0, "float64")
    return np.resize(noise, data.shape)
