"""Putting together a kernel's source, with the formulas of functions.py written out in C."""

from __future__ import annotations

import functools
import inspect
import math
import struct
from collections.abc import Callable
from importlib import resources
from typing import Any

from bitsweep.frameworks.torch.invariant import functions, order

# The name of every kernel.
ENTRY = "run"
# A product's group of threads is this wide and this high.
TILE = 16

_BITS = {"double": "u64", "float": "unsigned int"}
_FLOATS = {bits: kind for kind, bits in _BITS.items()}


def _literal(number: float, kind: str) -> str:
    if kind in _FLOATS:
        return f"(({kind}){number:#x})"
    if math.isfinite(number):
        return f"(({kind}){float(number)!r})"
    return f"(({kind})double_of_bits({struct.unpack('Q', struct.pack('d', number))[0]:#x}))"


def _operator(pattern: str, gives: str | None = None) -> Callable[..., Any]:
    def apply(self: _Number, *others: Any) -> _Number:
        return self.new(gives or self.kind, pattern.format(self.name, *map(self.spelled, others)))

    return apply


class _Number:
    """A constant in a C function that is being written. See `functions.Number`."""

    def __init__(self, lines: list[str], kind: str, name: str) -> None:
        self._lines, self.kind, self.name = lines, kind, name

    def new(self, kind: str, expression: str) -> _Number:
        name = f"t{len(self._lines)}"
        self._lines.append(f"    const {kind} {name} = {expression};")
        return _Number(self._lines, kind, name)

    def spelled(self, other: Any) -> str:
        return other.name if isinstance(other, _Number) else _literal(other, self.kind)

    __add__ = __radd__ = _operator("{} + {}")
    __mul__ = __rmul__ = _operator("{} * {}")
    __sub__, __neg__ = _operator("{} - {}"), _operator("-{}")
    __truediv__, __rtruediv__ = _operator("{} / {}"), _operator("{1} / {0}")
    __and__, __or__ = _operator("{} & {}"), _operator("{} | {}")
    __lshift__, __rshift__ = _operator("{} << {}"), _operator("{} >> {}")
    __lt__, __gt__, __eq__ = (_operator(f"{{}} {sign} {{}}", "int") for sign in ("<", ">", "=="))
    fma, with_sign_of = _operator("fma({}, {}, {})"), _operator("copysign({}, {})")
    abs, sqrt, rint = _operator("fabs({})"), _operator("sqrt({})"), _operator("rint({})")

    def bits(self) -> _Number:
        return self.new(_BITS[self.kind], f"{self.kind}_bits({self.name})")

    def as_float(self) -> _Number:
        return self.new(_FLOATS[self.kind], f"{_FLOATS[self.kind]}_of_bits({self.name})")

    def where(self, if_true: Any, if_false: Any) -> _Number:
        known = if_true if isinstance(if_true, _Number) else if_false
        return self.new(known.kind, f"{self.name} ? {known.spelled(if_true)} : {known.spelled(if_false)}")


def _in_c(name: str, formula: Callable[..., Any], kind: str = "double", arguments: str = "x") -> str:
    lines: list[str] = []
    given = [_Number(lines, kind, argument) for argument in arguments]
    result = formula(*given[: len(inspect.signature(formula).parameters)])
    declared = ", ".join(f"{kind} {argument}" for argument in arguments)
    return "\n".join([f"FUNCTION {kind} {name}({declared}) {{", *lines, f"    return {result.name};", "}"])


@functools.cache
def of(*macros: str, function: str | None = None) -> str:
    """Give the source of the kernel that some macros choose, such as `SOFTMAX` or `WIDTH 64`."""
    constants = {name: getattr(order, name) for name in ("CHAINS", "SCORE_CHAINS", "KEYS_A_BLOCK")} | {
        "TILE": TILE
    }
    files = resources.files(__package__)
    return "\n".join(
        [
            *(
                f"#define {macro}"
                for macro in (*macros, *(f"{name} {value}" for name, value in constants.items()))
            ),
            files.joinpath("dialects.cl").read_text(),
            _in_c("our_exp", functions.exp),
            _in_c("our_log", functions.log),
            _in_c("attention_weight", functions.attention_weight, "float"),
            _in_c("chosen", functions.BY_NAME[function], arguments="xy") if function else "",
            files.joinpath("kernels.cl").read_text(),
        ]
    )
