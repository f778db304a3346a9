"""`check` and `assert_invariant`: one series in the caller's own process, without Ray or MLflow."""

from __future__ import annotations

import random
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from bitsweep.core import ranges, records, trees
from bitsweep.core.errors import TaskError
from bitsweep.core.ranges import Ranges
from bitsweep.frameworks.numpy.backend import NumpyBackend
from bitsweep.method import search
from bitsweep.probe import settings
from bitsweep.probe.backend.base import Backend, ModuleState, is_tensor, is_torch_module
from bitsweep.probe.measure.handler import measure
from bitsweep.probe.session import Session
from bitsweep.probe.target import inputs, trial
from bitsweep.results import Series
from bitsweep.workload import Workload


def check(
    fn: Callable[..., Any],
    *args: Any,
    sizes: Iterable[int] | str | int | None = None,
    in_dims: int | Sequence[Any] | None = 0,
    out_dims: int | Sequence[int | str] | Mapping[Any, int | str] = 0,
    compare: str | Mapping[Any, str] = "rows",
    reference: Callable[..., Any] | None = None,
    grad: bool = False,
    label: str = "batch size",
) -> Series:
    """Measure `fn` at each size, with these arguments as the one trial, under the settings now in force.

    `sizes` is a range, a list or text such as `"1..64"`; by default, every size that the arguments hold. The
    other keywords are those of `Workload`. Modules, generators and global settings are left as they were.
    If every size raises, so does this.
    """
    workload = Workload(
        fn,
        *args,
        in_dims=in_dims,
        out_dims=out_dims,
        compare=compare,
        reference=reference,
        grad=grad,
        label=label,
    )
    backend = _backend(workload)
    allowed = _sizes(sizes, backend, workload)
    modules: dict[int, ModuleState] = {}
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.enter_context(backend.generators_kept())
        session = Session(backend, tick=lambda size, done: None)
        session.add(
            0, trial.build(backend, workload, allowed[-1][1], modules, None), inputs.Digester(modules)
        )
        for module in modules.values():
            stack.callback(module.close)
        stack.enter_context(backend.running(grad))
        effective = settings.read(backend)
        name = getattr(fn, "__name__", type(fn).__name__)
        shown = {key: effective.get(key, 1) for key in ("framework", "device", "dtype", "threads")}
        blank = Series(
            id=records.identify([name, shown]),
            task=name,
            settings=shown,
            status="ok",
            search=search.automatic(allowed),
        )
        return replace(measure(session, blank, allowed, seed=0).series, effective=effective)


def assert_invariant(
    fn: Callable[..., Any], *args: Any, sizes: Iterable[int] | str | int | None = None, **options: Any
) -> Series:
    """`check`, raising `AssertionError` with the series' summary unless its verdict is `no_change`."""
    __tracebackhide__ = True  # pytest then shows the caller's line.
    series = check(fn, *args, sizes=sizes, **options)
    if series.verdict != "no_change":
        raise AssertionError(series.summary)
    return series


def _backend(workload: Workload) -> Backend:
    """The framework, device and dtype that the function and its arguments are in."""

    def wanted(x: Any) -> bool:
        return is_tensor(x) or is_torch_module(x) or isinstance(x, np.ndarray)

    found = trees.reachable(workload.args, wanted) + trees.reachable(workload.fn, wanted)
    arrays = [x for thing in found for x in (thing.parameters() if is_torch_module(thing) else [thing])]
    dtypes = [name for x in arrays if "float" in (name := str(x.dtype).removeprefix("torch."))]
    chosen = {"device": "cpu", "dtype": dtypes[0] if dtypes else "float32"}
    if "torch" not in sys.modules or (found and all(isinstance(x, np.ndarray) for x in found)):
        return NumpyBackend(chosen)

    from bitsweep.frameworks.torch.backend import TorchBackend

    devices = [x.device.type for x in arrays if is_tensor(x) and x.device.type != "cpu"]
    return TorchBackend(chosen | {"device": devices[0] if devices else "cpu"})


def _sizes(sizes: Iterable[int] | str | int | None, backend: Backend, workload: Workload) -> Ranges:
    if isinstance(sizes, range) and sizes.step == 1 and sizes:
        sizes = f"{sizes[0]}..{sizes[-1]}"
    if sizes is not None:
        parts = str(sizes).split(",") if isinstance(sizes, (str, int)) else [str(size) for size in sizes]
        if not parts:
            raise TaskError("sizes is empty")
        return ranges.merge(ranges.parse(part) for part in parts)
    lengths = [
        x.shape[dim]
        for arg, dim in zip(workload.args, workload.in_dims, strict=True)
        if isinstance(dim, int)
        for x in trees.reachable(arg, backend.holds_values)
        if -x.ndim <= dim < x.ndim
    ]
    if not lengths or not min(lengths):
        raise TaskError("no argument gives the largest size: pass sizes=, such as sizes=range(1, 65)")
    return ((1, min(lengths)),)
