"""Vulkan's backend."""

from __future__ import annotations

import ctypes
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import slangpy

from bitsweep.axes.kernels import is_driver
from bitsweep.core.errors import TaskError, suggest
from bitsweep.frameworks.vulkan import spirv
from bitsweep.frameworks.vulkan.adapters import Candidate, choose
from bitsweep.method.fields import Array
from bitsweep.probe.backend.kernels import CompileError, KernelBackend
from bitsweep.workload import Unsupported

_FEATURES = {"float16": slangpy.Feature.half, "float64": slangpy.Feature.double}
_INSTALL = {
    "cpu": "install a recent lavapipe (micromamba create -p DIR -c conda-forge mesa-lavapipe) and set "
    "VK_ICD_FILENAMES to the file in DIR/share/vulkan/icd.d",
    "gpu": "install the GPU's Vulkan driver",
}


class VulkanBackend(KernelBackend):
    name = "vulkan"
    fingerprint_source = """
        [shader("compute")] [numthreads(1, 1, 1)]
        void fingerprint(RWStructuredBuffer<float> x) { {statements} }
    """

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__(settings)
        self._device = _open(self.device, settings.get("driver"))
        # Without a layout of its own, the first Tensor compiles slangpy's whole library, which takes seconds.
        empty = self._device.load_module_from_source("bitsweep_types", "void nothing() {}")
        self._layout = slangpy.native_refl.Layout(empty.layout)
        self._shaders: dict[Any, spirv.Shader] = {}
        self._controlled = _controlled_widths(self._device) if settings.get("fast_math") is False else []

    @property
    def queue(self) -> Any:
        return self._device

    def check_dtype(self, dtype: str) -> None:
        super().check_dtype(dtype)
        if dtype in _FEATURES and not self._device.has_feature(_FEATURES[dtype]):
            raise Unsupported(f"{self.driver()} has no {dtype}")
        if self.settings.get("fast_math") is False and np.dtype(dtype).itemsize * 8 not in self._controlled:
            raise Unsupported(
                f"fast_math=false needs float controls, which {self.driver()} lacks for {dtype}"
            )

    def is_array(self, x: Any) -> bool:
        return isinstance(x, slangpy.Tensor)

    def upload(self, data: Array) -> Any:
        return slangpy.Tensor.from_numpy(self._device, data.copy(), program_layout=self._layout)

    def write(self, x: Any, data: Array) -> None:
        if x.is_contiguous():
            x.copy_from_numpy(np.array(data, order="C"))

    def download(self, x: Any) -> Array:
        return np.asarray(x.to_numpy())

    def memory(self, x: Any) -> tuple[int, tuple[int, ...]]:
        return (x.storage.native_handle.value << 64) + x.offset, tuple(x.strides)

    def transpose(self, x: Any, order: tuple[int, ...]) -> Any:
        return x.view([x.shape[d] for d in order], [x.strides[d] for d in order])

    def compile(self, source: str, name: str) -> Any:
        # As written first, so that the compiler's messages are about the author's own text.
        kernel, shader = self._build(source, name)
        uncontracted: frozenset[int] = frozenset()
        if self.settings.get("fma") is False:
            # The first decoration moves every later number up by one, so this pass has an idle one.
            marked = spirv.annotated(source, name, [1], self._controlled)
            uncontracted = self._build(marked, name, optimize=False)[1].contractible
        if uncontracted or self._controlled:
            kernel, shader = self._build(spirv.annotated(source, name, uncontracted, self._controlled), name)
        if self.settings.get("fma") is False and shader.contractible:
            raise Unsupported(f'fma=false did not hold: some arithmetic in "{name}" lacks NoContraction')
        self._shaders[name] = shader
        return kernel

    def _build(self, source: str, name: str, optimize: bool = True) -> tuple[Any, spirv.Shader]:
        levels = slangpy.SlangOptimizationLevel
        with tempfile.TemporaryDirectory() as folder:
            # slangpy shows its SPIR-V only by dumping it.
            options = {"dump_intermediates": True, "dump_intermediates_prefix": os.path.join(folder, "")}
            options |= {"include_paths": [slangpy.SHADER_PATH, os.getcwd()]}
            session = self._device.create_slang_session(
                options | {"optimization": levels.default if optimize else levels.none}
            )
            try:
                module = session.load_module_from_source("kernel", source)
                names = [entry.name for entry in module.entry_points]
                if name not in names:
                    raise TaskError(f'the source has no [shader("compute")] "{name}"; {suggest(name, names)}')
                program = session.link_program([module], [module.entry_point(name)])
                kernel = self._device.create_compute_kernel(program)
                kernel.pipeline.native_handle  # noqa: B018  (Code is generated when it is first needed.)
            except (slangpy.SlangCompileError, RuntimeError) as error:
                raise CompileError(name, str(error)) from None
            [binary] = Path(folder).glob("*.spv")
            return kernel, spirv.read(binary.read_bytes())

    def run_once(self, kernel: Any, x: Any) -> None:
        kernel.dispatch(thread_count=[1, 1, 1], x=x.storage)

    def fast_math(self) -> bool:
        """Read it back. Without float controls, Vulkan lets a driver ignore NaNs, infinities and the sign of zero."""
        self.fingerprint()
        return not self._shaders["fingerprint"].has_float_controls

    def gpu(self) -> str | None:
        return None if self.device == "cpu" else self.driver()

    def wait(self, result: Any = None) -> None:
        self._device.wait()

    def driver(self) -> str:
        return str(self._device.info.adapter_name)

    def script_facts(self) -> dict[str, Any]:
        return super().script_facts() | {"driver": self.driver()}

    def libraries(self) -> dict[str, str]:
        return {"slangpy": slangpy.__version__, "numpy": np.__version__, "vulkan": self.driver()}

    def threads(self) -> int | None:
        """Count lavapipe's workers, which it numbers. Another driver's cannot be told from the rest."""
        names = {path.read_text() for path in Path("/proc/self/task").glob("*/comm")}
        return sum(name.startswith("llvmpipe-") for name in names) or None


def _open(kind: str, driver: str | None) -> Any:
    vulkan = slangpy.DeviceType.vulkan
    try:
        adapters = slangpy.Device.enumerate_adapters(vulkan)
    except RuntimeError:
        adapters = []
    chosen = [adapter for adapter in adapters if driver is None or is_driver(driver, adapter.name)]
    if adapters and not chosen:
        raise Unsupported(f'no Vulkan adapter is "{driver}"; {suggest(driver, (a.name for a in adapters))}')
    refused, gpus = "", dict[Candidate, Any]()
    for adapter in chosen:
        try:
            device = slangpy.Device(
                vulkan,
                adapter_luid=adapter.luid,
                enable_hot_reload=False,
                compiler_options={"include_paths": [slangpy.SHADER_PATH]},
            )
        except RuntimeError:
            refused = f" that slangpy can open ({adapter.name} is not one)"
            continue
        is_software = device.has_feature(slangpy.Feature.software_device)
        if kind == "cpu" and is_software:
            return device
        if kind == "cpu" or is_software:
            device.close()
        else:
            gpus.setdefault(describe(device), device)
    best = gpus.pop(assigned) if (assigned := choose(list(gpus), os.environ)) else None
    for device in gpus.values():
        device.close()
    if best is not None:
        return best
    if gpus:
        raise Unsupported("none of Vulkan's GPUs is one that this series may use")
    raise Unsupported(f"Vulkan has no {kind} device{refused}: {_INSTALL[kind]}")


class _Chained(ctypes.Structure):
    """Room for any of Vulkan's property structures."""

    _fields_ = (("type", ctypes.c_int), ("next", ctypes.c_void_p), ("values", ctypes.c_uint32 * 256))


def _properties(device: Any, further: int) -> tuple[Any, Any]:
    """Read the words of VkPhysicalDeviceProperties, and those of the structure with the type `further`."""
    chained = _Chained(further)
    properties = _Chained(1000059001, ctypes.addressof(chained))  # VkPhysicalDeviceProperties2
    _, physical, _ = device.native_handles
    query = ctypes.CDLL("libvulkan.so.1").vkGetPhysicalDeviceProperties2
    query(ctypes.c_void_p(physical.value), ctypes.byref(properties))
    return properties.values, chained.values


def describe(device: Any) -> Candidate:
    general, identity = _properties(device, 1000071004)  # VkPhysicalDeviceIDProperties
    return Candidate(vendor=general[2], uuid=bytes(identity)[:16].hex(), is_integrated=general[4] == 1)


def _controlled_widths(device: Any) -> list[int]:
    """List the float widths for which the device has both SignedZeroInfNanPreserve and RoundingModeRTE."""
    _, controls = _properties(device, 1000197000)  # VkPhysicalDeviceFloatControlsProperties
    preserves, rounds = controls[2:5], controls[11:14]
    return [width for width, *has in zip((16, 32, 64), preserves, rounds, strict=True) if all(has)]
