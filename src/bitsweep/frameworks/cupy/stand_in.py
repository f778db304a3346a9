"""The `case` in CuPy's scripts."""

from __future__ import annotations

from typing import Any

import cupy

from bitsweep.probe.target.function import stand_ins


class Case(stand_ins.Case):
    xp = cupy
    build_options: list[str]

    def from_numpy(self, x: Any) -> Any:
        return cupy.asarray(x)

    def to_numpy(self, x: Any) -> Any:
        return cupy.asnumpy(x)

    def kernel(self, source: str, name: str) -> Any:
        header = "#include <cuda_fp16.h>\n" if "half" in source else ""
        return cupy.RawKernel(header + source, name, options=tuple(self.build_options))
