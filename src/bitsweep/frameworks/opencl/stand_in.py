"""The `case` in OpenCL's scripts."""

from __future__ import annotations

import functools
from typing import Any

import pyopencl as cl
import pyopencl.array

from bitsweep.probe.target.function import stand_ins


class Case(stand_ins.Case):
    xp = pyopencl.array
    driver: str
    preamble: str
    build_options: list[str]

    @functools.cached_property
    def queue(self) -> Any:
        platform = next(platform for platform in cl.get_platforms() if platform.name == self.driver)
        devices = platform.get_devices(getattr(cl.device_type, self.device.upper()))
        return cl.CommandQueue(cl.Context(devices[:1]))

    def from_numpy(self, x: Any) -> Any:
        return pyopencl.array.to_device(self.queue, x)

    def to_numpy(self, x: Any) -> Any:
        return x.get()

    def dense(self, x: Any) -> Any:
        return x.copy()

    def kernel(self, source: str, name: str) -> Any:
        return cl.Kernel(
            cl.Program(self.queue.context, self.preamble + source).build(self.build_options), name
        )
