"""What the frameworks share that keep arrays in a device's memory and compile kernels."""

from __future__ import annotations

import functools
import re
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from bitsweep.interop.adapter import Host
from bitsweep.method.fields import Array
from bitsweep.probe.backend import arithmetic
from bitsweep.probe.backend.base import Backend
from bitsweep.results import Fingerprint
from bitsweep.workload import Unsupported

# A kernel whose source names none of these would read the series' arrays as another type.
_TYPE_NAMES = {"float64": ("double", "float64_t"), "float16": ("half", "float16_t")}


class CompileError(RuntimeError):
    """The first line has the compiler's first error, and the rest its whole log."""

    def __init__(self, name: str, log: str) -> None:
        lines = [line.strip() for line in log.splitlines() if line.strip()]
        first = next((line for line in lines if re.search(r"\berror\b", line)), "".join(lines[:1]))
        super().__init__(f'kernel "{name}" does not compile: {first}\n{log.strip()}')


class KernelBackend(Backend):
    """A subclass provides `upload`, `download`, `compile`, `run_once` and `fingerprint_source`.

    `fma` and `fast_math` are read back by compiling a small kernel in the same way as the task's, and running it.
    They count as having reached the task only if it took the kernel, the options or the preamble from its case.
    """

    # The axes that take hold in code which the task compiles itself, through each of the two.
    in_preamble: ClassVar[set[str]] = set()
    in_options: ClassVar[set[str]] = set()
    # A kernel named "fingerprint" around {statements}, over one float array `x`.
    fingerprint_source: ClassVar[str]

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._kernels: dict[tuple[str, str], Any] = {}
        super().__init__(settings)

    def begin(self, settings: Mapping[str, Any]) -> None:
        super().begin(settings)
        if self.cast_to is None:
            raise Unsupported(f"a kernel is written for one type, so {self.name} takes no dtype=keep")
        # The axes that have reached code which the task compiled.
        self.reached: set[str] = set()
        self._compiled = False

    @property
    def runs_compiled_code(self) -> bool:
        return self._compiled

    @property
    def queue(self) -> Any:
        raise Unsupported(f"the task needs a command queue, which {self.name} does not have")

    def script_facts(self) -> dict[str, Any]:
        return super().script_facts() | {"preamble": self.pragmas(), "build_options": self.options()}

    # Arrays

    @abstractmethod
    def upload(self, data: Array) -> Any:
        """Copy an array that is in C order to the device."""

    @abstractmethod
    def download(self, x: Any) -> Array: ...

    def check_dtype(self, dtype: str) -> None:
        """Raise `Unsupported` for a float type that the device lacks."""
        if dtype == "bfloat16":
            raise Unsupported(f"bitsweep does not run bfloat16 on {self.name}")

    def from_host(self, data: Array, dtype: str | None) -> Any:
        if data.dtype.kind == "f":
            self.check_dtype(dtype or data.dtype.name)
            data = data.astype(dtype or data.dtype.name, copy=False)
        if data.flags.c_contiguous or 0 in data.strides:
            return self.upload(np.asarray(data, order="C"))
        order, back = _memory_order(data.strides)
        return self.transpose(self.upload(np.asarray(data.transpose(order), order="C")), back)

    def to_host(self, x: Any) -> Host:
        order, back = _memory_order(self.memory(x)[1])
        data = self.download(x if order == tuple(range(len(order))) else self.transpose(x, order))
        return data.transpose(back), data.dtype.name

    def convert(self, x: Any, dtype: str | None) -> Any:
        return x if dtype is None or str(x.dtype) == dtype else super().convert(x, dtype)

    # Kernels

    @abstractmethod
    def compile(self, source: str, name: str) -> Any:
        """Compile with the series' `fma` and `fast_math`. Raises `CompileError`."""

    @abstractmethod
    def run_once(self, kernel: Any, x: Any) -> None:
        """Run one thread of a kernel whose only parameter is the array `x`."""

    def options(self) -> list[str]:
        return []

    def pragmas(self) -> str:
        return ""

    @property
    def build_options(self) -> list[str]:
        self._compiled = True
        self.reached |= self.in_options
        return self.options()

    @property
    def preamble(self) -> str:
        self._compiled = True
        self.reached |= self.in_preamble
        return self.pragmas()

    def kernel(self, source: str, name: str) -> Any:
        self._compiled = True
        self.check_dtype(self.dtype)
        names = _TYPE_NAMES.get(self.dtype, ("",))
        if not any(word in source for word in (*names, "#include", "import ")):
            raise Unsupported(f'dtype={self.dtype}, and the source of kernel "{name}" has no `{names[0]}`')
        if (source, name) not in self._kernels:
            self._kernels[source, name] = self.compile(source, name)
        self.reached |= {"fma", "fast_math"}
        return self._kernels[source, name]

    # Settings

    @functools.cached_property
    def probed(self) -> Array:
        """What the fingerprint kernel left in its operands. Only a new probe can change that."""
        source = self.fingerprint_source.replace("{statements}", arithmetic.STATEMENTS)
        x = self.upload(arithmetic.OPERANDS)
        self.run_once(self.compile(source, "fingerprint"), x)
        return self.download(x)

    def fingerprint(self) -> Fingerprint:
        return arithmetic.read(self.probed)

    def fma(self) -> bool | str:
        """Read `fma` back. A driver that may fuse and does not is told apart from one that may not."""
        if arithmetic.read(self.probed).fuses:
            return True
        return False if self.settings.get("fma") is False else "unused"

    def fast_math(self) -> bool:
        """Read `fast_math` back, which each fingerprint kernel leaves after the shared results."""
        return bool(self.probed[4])


def _memory_order(strides: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """List the dimensions from outermost to innermost, and the permutation that undoes that."""
    order = tuple(sorted(range(len(strides)), key=lambda d: -abs(strides[d])))
    return order, tuple(order.index(d) for d in range(len(order)))
