"""What a task author imports."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from bitsweep.core.errors import TaskError, suggest

T = TypeVar("T")

_COMPARISONS = ("rows", "whole", "settings", "ignore")


class Unsupported(Exception):
    """This series cannot run here. The message is the reason that the user sees."""


class _Marker(enum.Enum):
    SIZE = "size"


SIZE = _Marker.SIZE
"""As an argument of a `Workload`, passes the size itself."""


class Case(Protocol):
    """What a task gets as its first argument: one trial of one series."""

    framework: str
    device: str
    dtype: str
    seed: int
    max_size: int

    @property
    def xp(self) -> Any:
        """The framework's array module."""

    @property
    def queue(self) -> Any:
        """The OpenCL command queue, or the Vulkan device."""

    @property
    def build_options(self) -> list[str]:
        """Compiler options for the series' `fma` and `fast_math`."""

    @property
    def preamble(self) -> str:
        """Text to put before a kernel's source."""

    def randn(self, *shape: int) -> Any:
        """Normal values that are the same on every machine and in every framework."""

    def rand(self, *shape: int) -> Any:
        """Uniform values in [0, 1), likewise."""

    def place(self, x: Any) -> Any:
        """An array, a tensor or a module, moved to the framework, device and (floats only) dtype."""

    def init(self, module: T) -> T:
        """The module placed, with its parameters redrawn to be the same everywhere."""

    def once(self, load: Callable[[], T]) -> T:
        """`load()`, called once a series and not once a trial."""

    def kernel(self, source: str, name: str) -> Any:
        """The framework's own kernel, compiled with the series' `fma` and `fast_math`."""


class Workload:
    """A function and its arguments. At size n, `fn` gets the first n entries of each along `in_dims`.

    `compare` says what should not depend on the size: the `"rows"` that two sizes share along `out_dims`,
    the `"whole"` output, or nothing (`"settings"`). Both may be dicts by output field, where `"ignore"`
    skips one. `reference` takes the same arguments as NumPy arrays and returns the true result. `grad`
    turns autograd on, for a function that calls `backward`. `label` names the size in reports.
    """

    def __init__(
        self,
        fn: Callable[..., Any],
        *args: Any,
        in_dims: int | Sequence[Any] | None = 0,
        out_dims: int | Sequence[int | str] | Mapping[Any, int | str] = 0,
        compare: str | Mapping[Any, str] = "rows",
        reference: Callable[..., Any] | None = None,
        grad: bool = False,
        label: str = "batch size",
    ) -> None:
        if not callable(fn):
            raise TaskError(
                f"the first argument must be the function to call, not a {type(fn).__name__}: "
                "write Workload(model, x), not Workload(model(x))"
            )
        dims = tuple(in_dims) if isinstance(in_dims, (list, tuple)) else (in_dims,) * len(args)
        if len(dims) != len(args):
            raise TaskError(
                f"in_dims has {len(dims)} entries for {len(args)} arguments: give one value, or one an argument"
            )
        for mode in compare.values() if isinstance(compare, Mapping) else [compare]:
            if mode not in _COMPARISONS:
                raise TaskError(f"compare={mode!r} is unknown; {suggest(mode, _COMPARISONS)}")
        by_field = dict(enumerate(out_dims)) if isinstance(out_dims, (list, tuple)) else out_dims
        for dim in by_field.values() if isinstance(by_field, Mapping) else [by_field]:
            if not isinstance(dim, int) and dim != "ignore":
                raise TaskError(
                    f"out_dims holds {dim!r}: give the output's dimension that follows the size, "
                    'or use compare="whole" for an output that has none'
                )
        self.fn = fn
        self.args = args
        self.in_dims = dims
        self.out_dims: Any = by_field
        self.compare = compare
        self.reference = reference
        self.grad = grad
        self.label = label


class Steps:
    """The iteration `state = step(state)`. Size is the step count."""

    def __init__(self, step: Callable[[Any], Any], state: Any) -> None:
        if not callable(step):
            raise TaskError(f"the first argument of Steps must be a function, not a {type(step).__name__}")
        self.step = step
        self.state = state
