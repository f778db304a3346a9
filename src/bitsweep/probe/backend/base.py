"""A backend: how a probe drives one framework.

A backend must move arrays (the three abstract methods of `Arrays`), name its libraries, and read its thread
count back. That is enough to find thresholds and crossings, and to judge them. The rest is optional, and each
default says truly that it cannot be done:

    modules         it has modules with parameters (modules.py)
    tracing         it can run a workload operator by operator, for `explain` (tracing.py)
    new_runner      it can compile or export a task's function (runner.py)
    find_kernel     it can name the native code that a call runs
    KernelBackend   it compiles kernels that tasks write (kernels.py)

An axis's control may call further methods of its own framework's backend.
"""

from __future__ import annotations

import gc
import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Protocol

from bitsweep.core import trees, values
from bitsweep.interop.adapter import float_types
from bitsweep.probe.backend import arithmetic, native, symbols
from bitsweep.probe.backend.arrays import Arrays
from bitsweep.probe.backend.modules import Modules
from bitsweep.probe.backend.runner import Course, Runner
from bitsweep.probe.backend.tracing import TracedCall, Tracing
from bitsweep.protocol.explaining import Kernel
from bitsweep.protocol.reasons import because
from bitsweep.protocol.settings import Settings
from bitsweep.results import Fingerprint
from bitsweep.workload import Unsupported

# How torch, cuBLAS, cuDNN, XLA, ONNX Runtime, OpenCL and Vulkan say it.
_OUT_OF_MEMORY = re.compile(
    r"out.?of.?(device.?|host.?)?memory|can.?(no)?t allocate memory|not enough memory|failed to allocate"
    r"|ALLOC(ATION)?_FAIL|bad_alloc",
    re.IGNORECASE,
)


class SeenInFloat64(Protocol):
    """What a backend saw while it held a call to float64."""

    # It met, and widened, narrower floats inside the call.
    cast: bool
    # The call made a discrete choice, such as an argmax.
    chose: bool
    # The scores of its first argmax over rows of them, as the framework's array; else None.
    scores: Any


class SeenOperators(Protocol):
    """What a backend saw of the operators of a plain call."""

    # The float types that they took or gave.
    types: set[str]

    @property
    def all_widen(self) -> bool:
        """There were float operators, and `in_float64` reaches the arithmetic of each."""


@dataclass
class _NothingSeen:
    cast: bool = False
    chose: bool = False
    scores: Any = None
    types: set[str] = field(default_factory=set)
    all_widen: bool = False


class Backend(Arrays):
    name: ClassVar[str]
    # The functions of `bitsweep.remedies` can slice, join and cast its arrays.
    takes_remedies: ClassVar[bool] = False
    # Its `widened` can put the work off until a weight is read.
    widens_as_used: ClassVar[bool] = False
    # On a CPU, a call computes in the thread that makes it, and is done when it returns.
    synchronous: ClassVar[bool] = False

    modules: Modules | None = None

    def __init__(self, settings: Mapping[str, Any]) -> None:
        """Open the device. Raises `Unsupported` where it or its driver is missing."""
        self.device: str = settings["device"]
        self.begin(settings)

    def begin(self, settings: Mapping[str, Any]) -> None:
        """Start a series. Those that share a probe differ only in dtype and the task's keywords."""
        self.settings = Settings(settings)
        # The type that floats are cast to. Under dtype=keep there is none.
        self.cast_to = None if self.settings.dtype == values.KEEP else self.settings.dtype
        # The type that the series computes in. Under dtype=keep, it is known once a trial has been built.
        self.dtype = self.drawn_in
        # What has been cast to that dtype, such as "float32 weights".
        self.casts: set[str] = set()
        self.runner = Runner()

    @property
    def drawn_in(self) -> str:
        """The type of the random values that a case gives."""
        return self.cast_to or "float32"

    def would_cast(self, things: Iterable[Any]) -> set[str]:
        """Name the types of those of these arrays that placing casts."""
        return set(float_types(things)) - {self.cast_to} if self.cast_to else set()

    def note_cast(self, what: str, things: Iterable[Any]) -> None:
        self.casts |= {f"{dtype} {what}" for dtype in self.would_cast(things)}

    @property
    def xp(self) -> Any:
        """The array module that tasks get as `case.xp`."""
        raise Unsupported(f"{self.name} has no array module: write the task with case.kernel")

    def is_module(self, x: Any) -> bool:
        return self.modules is not None and self.modules.owns(x)

    # Settings

    @abstractmethod
    def libraries(self) -> dict[str, str]:
        """Give the versions of the libraries that compute, by name."""

    @abstractmethod
    def threads(self) -> int | None:
        """Read the thread count in force; None if it cannot be read."""

    def gpu(self) -> str | None:
        """Name the GPU that this process computes on, as its own library reports it. None on a CPU."""
        return None

    def set_threads(self, count: int) -> None:
        native.limit(count)

    def variable(self, name: str) -> str | None:
        """Read what the library made of an environment variable; None if that is not known."""
        return None

    def implied_settings(self, needs_autograd: bool) -> dict[str, Any]:
        """Give the settings that hold around a workload unless others were requested. May raise `Unsupported`."""
        return {}

    def watch(self, call: Callable[[], object]) -> None:
        """Learn, from one more call if need be, whether the settings reach the workload."""

    def uncovered(self, call: Callable[[], object]) -> tuple[str, ...]:
        """Where `bitsweep.invariant()` is on, make a call and list what that does not cover of it."""
        return ()

    def fingerprint(self) -> Fingerprint:
        """Measure how the device rounds. It is not cached, since a task can change the precision."""
        return replace(
            arithmetic.of_arrays(self),
            matmul_mantissa_bits=arithmetic.matmul_mantissa_bits(self, self.device),
        )

    def new_runner(self, course: Course) -> Runner:
        """Make what runs a session's functions. May raise `Unsupported`."""
        return Runner()

    @contextmanager
    def running(self, course: Course) -> Iterator[None]:
        """Hold this around a session, from before its trials are built."""
        with closing(self.new_runner(course)) as self.runner:
            try:
                yield
            finally:
                self.runner = Runner()

    # The process

    def state(self) -> object:
        """Read any process-wide state that is no axis, and that a task could change under the next series."""
        return None

    def seed(self, seed: int) -> None:
        """Seed the framework's own generators."""

    def generators_kept(self) -> AbstractContextManager[Any]:
        """Put the framework's own generators back on leaving."""
        return nullcontext()

    def wait(self, result: Any = None) -> None:
        """Wait until the device has done its work, or at least that for a result. Copy nothing if that can be helped."""
        for x in trees.reachable(result, self.is_array) if not self.computes_in_this_thread else ():
            self.to_host(x)

    def is_out_of_memory(self, error: BaseException) -> bool:
        return isinstance(error, MemoryError) or bool(
            _OUT_OF_MEMORY.search(f"{type(error).__name__} {error}")
        )

    def free_memory(self) -> None:
        """Give back what a call that ran out of memory has left behind."""
        gc.collect()

    def lacks(self, error: BaseException) -> bool:
        """Tell whether an error means that the library has no such kernel, and not that the task is wrong."""
        return False

    # Looking inside a call

    @property
    def computes_in_this_thread(self) -> bool:
        return self.synchronous and self.device == "cpu"

    @property
    def runs_compiled_code(self) -> bool:
        """The series' task has compiled code of its own, which keeps its types whatever it is given."""
        return False

    @contextmanager
    def in_float64(self) -> Iterator[SeenInFloat64]:
        """Hold this around a call whose arguments and modules are float64."""
        yield _NothingSeen()

    @contextmanager
    def watching_operators(self) -> Iterator[SeenOperators]:
        yield _NothingSeen()

    def tracing(self, call: TracedCall, root: str) -> Tracing | None:
        """Make a tracer. `root` is the folder of the task's own files, to which source lines are relative."""
        return None

    def find_kernel(self, call: Callable[[], object]) -> Kernel:
        """Name the native code in which `call` spends its time."""
        if self.computes_in_this_thread:
            return symbols.sampled(call)
        return Kernel(reason=because("not_sampled", framework=self.name))

    def script_facts(self) -> dict[str, Any]:
        """Give the values that the framework's stand-in for `case` needs as attributes."""
        return {"framework": self.name, "device": self.device, "dtype": self.settings.dtype}
