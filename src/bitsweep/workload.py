"""What a task author imports."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, Protocol, TypeVar

from bitsweep.core.errors import TaskError, nearest, suggest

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

    `kwargs` are keyword arguments for `fn`, sliced along dimension 0 unless `in_dims` is a dict that names them.

    `compare` says what should not depend on the size: the `"rows"` that two sizes share along `out_dims`,
    the `"whole"` output, or nothing (`"settings"`). Both may be dicts by output field, where `"ignore"`
    skips one. `reference` takes the same arguments as NumPy arrays and returns the true result. `grad`
    turns autograd on, for a function that calls `backward`. `label` names the size in reports.
    """

    def __init__(
        self,
        fn: Callable[..., Any],
        *args: Any,
        kwargs: Mapping[str, Any] | None = None,
        in_dims: int | Sequence[Any] | Mapping[Any, Any] | None = 0,
        out_dims: int | Sequence[int | str] | Mapping[Any, int | str] = 0,
        compare: str | Mapping[Any, str] = "rows",
        reference: Callable[..., Any] | None = None,
        grad: bool = False,
        label: str = "batch size",
        **misplaced: NoReturn,
    ) -> None:
        if misplaced:
            raise TypeError(_advice_on(list(misplaced)))
        if not callable(fn):
            raise TaskError(
                f"the first argument must be the function to call, not a {type(fn).__name__}: "
                "write Workload(model, x), not Workload(model(x))"
            )
        if kwargs is not None and not (
            isinstance(kwargs, Mapping) and all(isinstance(k, str) for k in kwargs)
        ):
            raise TaskError(f"kwargs must be a dict of arguments by name, not a {type(kwargs).__name__}")
        dims = _dimensions(in_dims, len(args), list(kwargs or ()))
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
        self.kwargs = dict(kwargs or {})
        # One for each argument, and then one for each keyword argument.
        self.in_dims = dims
        self.out_dims: Any = by_field
        self.compare = compare
        self.reference = reference
        self.grad = grad
        self.label = label


def _advice_on(unknown: list[str]) -> str:
    options = list(inspect.signature(Workload).parameters)[2:-1]
    if len(unknown) == 1 and (meant := nearest(unknown[0], [*options, "sizes", "allow"], cutoff=0.8)) not in (
        None,
        *unknown,
    ):
        return f'there is no option "{unknown[0]}"; did you mean "{meant}"?'
    example = ", ".join(f'"{name}": ...' for name in unknown)
    return (
        f"bitsweep has no option {' or '.join(unknown)}. Keyword arguments for the model go in one dict: "
        f"write kwargs={{{example}}}, or kwargs=encoding in place of **encoding"
    )


def _dimensions(in_dims: Any, positions: int, names: list[str]) -> tuple[Any, ...]:
    """Give each argument its `in_dims`. Without keyword arguments, a dict names the entries of an argument."""
    if names and isinstance(in_dims, Mapping):
        keys = [*range(positions), *names]
        for key in in_dims.keys() - keys:
            raise TaskError(f"in_dims names {key!r}, which is no argument; {suggest(key, map(str, keys))}")
        return tuple(in_dims.get(key, 0) for key in keys)
    if names and not positions and in_dims != 0:
        raise TaskError(f"for kwargs, in_dims is a dict: write in_dims={dict.fromkeys(names, in_dims)}")
    dims = tuple(in_dims) if isinstance(in_dims, (list, tuple)) else (in_dims,) * positions
    if len(dims) != positions:
        raise TaskError(
            f"in_dims has {len(dims)} entries for {positions} arguments: give one value, or one an argument"
        )
    return (*dims, *[0] * len(names))


class Steps:
    """The iteration `state = step(state)`. Size is the step count."""

    def __init__(self, step: Callable[[Any], Any], state: Any) -> None:
        if not callable(step):
            raise TaskError(f"the first argument of Steps must be a function, not a {type(step).__name__}")
        self.step = step
        self.state = state
