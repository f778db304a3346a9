"""The `case` in Vulkan's scripts."""

from __future__ import annotations

import functools
from typing import Any

import slangpy

from bitsweep.probe.target.function import stand_ins


class Case(stand_ins.Case):
    driver: str

    @functools.cached_property
    def queue(self) -> Any:
        vulkan = slangpy.DeviceType.vulkan
        adapter = next(a for a in slangpy.Device.enumerate_adapters(vulkan) if a.name == self.driver)
        options = {"include_paths": [slangpy.SHADER_PATH]}
        return slangpy.Device(vulkan, adapter_luid=adapter.luid, compiler_options=options)

    def from_numpy(self, x: Any) -> Any:
        return slangpy.Tensor.from_numpy(self.queue, x)

    def to_numpy(self, x: Any) -> Any:
        return x.to_numpy()

    def dense(self, x: Any) -> Any:
        return x.copy()

    def kernel(self, source: str, name: str) -> Any:
        module = self.queue.load_module_from_source(name, source)
        return self.queue.create_compute_kernel(self.queue.link_program([module], [module.entry_point(name)]))
