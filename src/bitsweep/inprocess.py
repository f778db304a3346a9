"""`check` and `assert_invariant`: one series in the caller's own process, without Ray or MLflow."""

from __future__ import annotations

import pkgutil
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Literal, NoReturn

import numpy as np

from bitsweep.axes import catalog
from bitsweep.core import ranges, records, trees
from bitsweep.core.errors import TaskError
from bitsweep.core.ranges import Ranges
from bitsweep.interop import objects
from bitsweep.interop.adapter import dtype_name
from bitsweep.method import search
from bitsweep.probe.backend import settings
from bitsweep.probe.backend.base import Backend
from bitsweep.probe.backend.runner import Course
from bitsweep.probe.measure.series import measure
from bitsweep.probe.session import Session
from bitsweep.probe.target import kinds
from bitsweep.probe.target.modules import SeriesModules
from bitsweep.probe.target.setup import Setup
from bitsweep.results import Series
from bitsweep.text import evidence
from bitsweep.workload import Workload


def check(
    fn: Callable[..., Any],
    *args: Any,
    sizes: Iterable[int] | str | int | None = None,
    kwargs: Mapping[str, Any] | None = None,
    in_dims: int | Sequence[Any] | Mapping[Any, Any] | None = 0,
    out_dims: int | Sequence[int | str] | Mapping[Any, int | str] = 0,
    compare: str | Mapping[Any, str] = "rows",
    reference: Callable[..., Any] | None = None,
    grad: bool = False,
    label: str = "batch size",
    **misplaced: NoReturn,
) -> Series:
    """Measure `fn` at each size, with these arguments as the one trial, under the settings now in force.

    `sizes` is a range, a list or text such as `"1..64"`; by default, every size that the arguments hold. The
    other keywords are those of `Workload`. Modules, generators and global settings are left as they were.
    If every size raises, so does this.
    """
    workload = Workload(
        fn,
        *args,
        kwargs=kwargs,
        in_dims=in_dims,
        out_dims=out_dims,
        compare=compare,
        reference=reference,
        grad=grad,
        label=label,
        **misplaced,
    )
    with ExitStack() as stack:
        backend = _backend(workload, stack)
        allowed = _sizes(sizes, backend, workload)
        setup = Setup(backend, allowed[-1][1], SeriesModules(backend))
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.enter_context(backend.generators_kept())
        stack.callback(setup.modules.close)
        session = Session(backend)
        course = Course(
            sizes=allowed, max_size=setup.max_size, run_trials=session.run_trials, owns_process=False
        )
        stack.enter_context(backend.running(course))
        session.add(0, kinds.build(workload, setup, given=None))
        stack.enter_context(settings.in_force(backend, grad))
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
        series = evidence.worded(measure(session, blank, allowed, seed=0))
        # Only calls show whether the function is compiled.
        series = replace(series, effective=effective | settings.read(backend))
        is_uncounted = backend.device == "cpu" and "threads" not in effective
        return replace(series, unverified=(*series.unverified, "threads")) if is_uncounted else series


def assert_invariant(
    fn: Callable[..., Any],
    *args: Any,
    sizes: Iterable[int] | str | int | None = None,
    allow: Literal["rounding"] | None = None,
    **options: Any,
) -> Series:
    """Run `check`, and raise `AssertionError` with the series' summary unless every size ran, with no change.

    With `allow="rounding"`, that verdict passes too.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line.
    if allow not in (None, "rounding"):
        raise TaskError(f'allow={allow!r} is unknown: write allow="rounding", or leave it out')
    series = check(fn, *args, sizes=sizes, **options)
    if series.verdict not in ("no_change", allow) or series.errors:
        raise AssertionError(series.summary)
    return series


def _backend(workload: Workload, stack: ExitStack) -> Backend:
    """Open the framework, device and dtype that the function and its arguments are in.

    If they hold several frameworks' objects, or none, the first framework in the catalog's order is taken.
    """
    roots = (workload.args, workload.kwargs, workload.fn)
    things = [x for root in roots for x in trees.reachable(root, objects.framework_of)]
    held = {objects.framework_of(x) for x in things}
    name = next(name for name in objects.imported() if name in held or not held)
    arrays: list[Any] = []
    for thing in things:
        adapter = objects.of_module(thing)
        arrays += adapter.parameters(thing) if adapter else [thing]
    stack.enter_context(objects.ADAPTERS[name].on_device_of(arrays))
    floats = (dtype for x in arrays if "float" in (dtype := dtype_name(x.dtype)))
    devices = (device for x in arrays if (device := objects.of_any_array(x).device(x)) != "cpu")
    chosen = {"framework": name, "device": next(devices, "cpu"), "dtype": next(floats, "float32")}
    backend: Backend = pkgutil.resolve_name(catalog.frameworks()[name].backend)(chosen)
    return backend


def _sizes(sizes: Iterable[int] | str | int | None, backend: Backend, workload: Workload) -> Ranges:
    if isinstance(sizes, range) and sizes.step == 1 and sizes:
        sizes = f"{sizes[0]}..{sizes[-1]}"
    if sizes is not None:
        parts = str(sizes).split(",") if isinstance(sizes, (str, int)) else [str(size) for size in sizes]
        if not parts:
            raise TaskError("sizes is empty")
        return ranges.merge(ranges.parse(part) for part in parts)
    given = zip((*workload.args, *workload.kwargs.values()), workload.in_dims, strict=True)
    sliced = [(arg, dim) for arg, dim in given if isinstance(dim, int)]
    lengths = [
        x.shape[dim]
        for arg, dim in sliced
        for x in trees.reachable(arg, backend.holds_values)
        if -x.ndim <= dim < x.ndim
    ]
    lengths += [len(arg) for arg, _ in sliced if isinstance(arg, list) and arg and isinstance(arg[0], str)]
    if not lengths or not min(lengths):
        raise TaskError("no argument gives the largest size: pass sizes=, such as sizes=range(1, 65)")
    return ranges.span(1, min(lengths))
