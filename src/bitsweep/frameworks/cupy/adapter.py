"""CuPy's arrays, outside a CuPy series. They follow NumPy's protocols, but refuse to be copied to the host unasked."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from bitsweep.interop.adapter import Adapter, Host


class CupyAdapter(Adapter):
    def is_array(self, x: Any) -> bool:
        cupy = sys.modules.get("cupy")
        return cupy is not None and isinstance(x, cupy.ndarray)

    def to_host(self, x: Any) -> Host:
        return x.get(), x.dtype.name

    def device(self, x: Any) -> str:
        return "cuda"

    def on_device_of(self, arrays: Sequence[Any]) -> AbstractContextManager[Any]:
        gpus = {x.device.id for x in arrays if self.is_array(x)}
        return sys.modules["cupy"].cuda.Device(*gpus) if len(gpus) == 1 else nullcontext()
