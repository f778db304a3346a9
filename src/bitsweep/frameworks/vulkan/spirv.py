"""Getting NoContraction and float controls into a Slang shader's SPIR-V, and reading them back from it.

Slang 2026.12 drops `precise` and its floating-point modes on the way to SPIR-V, and built-in operators cannot
be overloaded. But inline assembly can decorate any instruction by number. So a shader is compiled once to
learn the numbers of its arithmetic, and again with the decorations.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bitsweep.core.errors import TaskError

# Numbers from the SPIR-V specification.
_HEADER_WORDS = 5
_OP_EXECUTION_MODE, _OP_DECORATE = 16, 71
_NO_CONTRACTION = 42
# OpFAdd, OpFSub, OpFMul, OpFDiv, OpFRem, then OpFMod to OpDot: the vector and matrix products.
_ARITHMETIC = {129, 131, 133, 136, *range(140, 149)}
_CONTROLS = {"SignedZeroInfNanPreserve": 4461, "RoundingModeRTE": 4462}

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)


@dataclass(frozen=True)
class Shader:
    """What a compiled shader lets its driver do."""

    # The float instructions that a driver is free to fuse or reorder.
    contractible: frozenset[int]
    has_float_controls: bool


def read(binary: bytes) -> Shader:
    words = np.frombuffer(binary, np.uint32).tolist()
    arithmetic, decorated, modes = set(), set(), set()
    at = _HEADER_WORDS
    while at < len(words):
        length, opcode = divmod(words[at], 1 << 16)
        if opcode in _ARITHMETIC:
            arithmetic.add(words[at + 2])
        elif opcode == _OP_DECORATE and words[at + 2] == _NO_CONTRACTION:
            decorated.add(words[at + 1])
        elif opcode == _OP_EXECUTION_MODE:
            modes.add(words[at + 2])
        at += length
    return Shader(frozenset(arithmetic - decorated), modes.issuperset(_CONTROLS.values()))


def annotated(source: str, name: str, uncontracted: Iterable[int], widths: Iterable[int]) -> str:
    """Put assembly at the top of entry point `name`. `widths` get the float controls."""
    instructions = [f"OpDecorate {number} NoContraction" for number in sorted(uncontracted)]
    for width in widths:
        for control in _CONTROLS:
            instructions += [f"OpCapability {control}", f"OpExecutionMode __entryPoint {control} {width}"]
    code = _COMMENT.sub(lambda comment: " " * len(comment[0]), source)
    header = re.search(rf"\bvoid\s+{re.escape(name)}\s*\([^{{;]*\{{", code)
    if header is None:
        raise TaskError(
            f'fma and fast_math need the entry point in the source itself, as "void {name}(...) {{"'
        )
    assembly = "; ".join(instructions)
    return f"{source[: header.end()]} spirv_asm {{ {assembly} }}; {source[header.end() :]}"
