"""Running functions in ONNX Runtime."""

from __future__ import annotations

import importlib.util
import os
import tempfile
import types
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from bitsweep.frameworks.torch import exporting, internals, leaves, onnx_nodes
from bitsweep.method.fields import Fields
from bitsweep.probe.backend.runner import CallArguments, Course, Function, Runner
from bitsweep.probe.backend.tracing import Tick, TracedCall
from bitsweep.probe.failures import describe
from bitsweep.protocol.runtimes import Departure
from bitsweep.protocol.settings import Settings
from bitsweep.workload import Unsupported

_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
_EXAMPLE_SIZES = 8


class OnnxRunner(Runner):
    runtime = library = "onnxruntime"
    is_compiled = True

    def __init__(self, course: Course, settings: Settings) -> None:
        if settings.device not in _PROVIDERS:
            raise Unsupported(f"ONNX Runtime does not run on device={settings.device}")
        package = "onnxruntime-gpu" if settings.device == "cuda" else "onnxruntime"
        for module in ("onnxruntime", "onnxscript"):
            if importlib.util.find_spec(module) is None:
                raise Unsupported(f"{module} is not installed: pip install {package} onnxscript")
        import onnxruntime

        self._ort, self._settings, self._provider = onnxruntime, settings, _PROVIDERS[settings.device]
        if self._provider not in onnxruntime.get_available_providers():
            raise Unsupported(f"this onnxruntime has no {self._provider}: pip install {package} in its place")
        self.version: str = onnxruntime.__version__
        # Read back from the latest session.
        self.threads: int | None = None
        # torch.export fixes a dimension of 1, so that size is the last resort.
        first = (
            size for low, high in course.sizes for size in range(low, min(high, low + _EXAMPLE_SIZES) + 1)
        )
        usable = [size for size in first if 1 < size < course.max_size]
        self.example_sizes = [*usable[:_EXAMPLE_SIZES], course.max_size]
        self.is_eager = False
        self._first_run: Callable[[int], None] | None = course.run_trials
        # Why a trial could not be exported or run. The others would fail as slowly.
        self.refusal: str | None = None
        # While the weights are altered, the sessions that hold those.
        self.altered: dict[Exported, Any] | None = None
        self._exported: dict[Hashable, Exported] = {}
        # The latest call, and its arguments.
        self.latest: tuple[Exported, CallArguments] | None = None

    def bind(self, function: Function) -> Callable[..., Any]:
        # What is not sliced is a constant of the graph, unless it is a tensor.
        form = leaves.replaced(lambda x: (x.dtype, x.shape), function.arguments_at(1))
        return self._exported.setdefault((_identity(function.fn), repr(form)), Exported(self, function))

    def open(self, program: Any) -> Any:
        """Make an `InferenceSession` under the series' settings."""
        options = self._ort.SessionOptions()
        options.intra_op_num_threads = self._settings.threads
        options.log_severity_level = 4  # Its errors are raised as well.
        # Threads that spin while they wait are very slow once another process shares their cores.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        with tempfile.TemporaryDirectory(dir=os.environ.get("BITSWEEP_SCRATCH")) as folder:
            program.save(path := os.path.join(folder, "model.onnx"))
            try:
                session = self._ort.InferenceSession(path, options, providers=[self._provider])
            except Exception as error:  # Its errors have no common class.
                reason = describe(error).replace(path, "the export")
                raise Unsupported(f"ONNX Runtime cannot run it: {reason}") from None
        if session.get_providers()[0] != self._provider:
            raise Unsupported(f"ONNX Runtime could not start its {self._provider}")
        self.threads = int(session.get_session_options().intra_op_num_threads)
        return session

    @contextmanager
    def controlled(self, other_weights: bool) -> Iterator[None]:
        self.altered = {} if other_weights else None
        try:
            yield
        finally:
            self.altered = None

    def lead_up_to(self, size: int) -> None:
        # Each trial is exported at its first call, which must not be a control's, with altered weights.
        if run_trials := self._first_run:
            self._first_run = None
            run_trials(size)

    @contextmanager
    def eagerly(self) -> Iterator[None]:
        before, self.is_eager = self.is_eager, True
        try:
            with internals.uncompiled():
                yield
        finally:
            self.is_eager = before

    def departure(
        self, call: TracedCall, size: int, eager: Fields, may_be_rounding: bool, tick: Tick
    ) -> Departure:
        call.keep(size)
        assert self.latest
        exported, (args, kwargs) = self.latest
        inputs = [x.clone() for x in leaves.tensors((args, kwargs))]
        with self.eagerly():
            expected = leaves.as_fields(exported(*args, **kwargs))

        def run(program: Any) -> list[Any]:
            tick()
            return exported.run(inputs, self.open(program))

        return onnx_nodes.departure(exported.export, inputs, expected, run, may_be_rounding)


class Exported:
    """Stands in for a function, and gives what ONNX Runtime computes in the form of the function's own output."""

    def __init__(self, runner: OnnxRunner, function: Function) -> None:
        self._runner, self._function = runner, function
        self._session: Any = None

    def _prepare(self) -> None:
        if self._runner.refusal:
            raise Unsupported(self._runner.refusal)
        try:
            self.export = exporting.Export(self._function, self._runner.example_sizes)
            session = self._runner.open(self.export.optimized())
            ends = leaves.tensors([self._function.arguments_at(1), self.export.output])
            if any(x.dtype == torch.bfloat16 for x in ends):
                raise Unsupported("ONNX Runtime takes and gives NumPy arrays, and NumPy has no bfloat16")
        except Unsupported as error:
            self._runner.refusal = str(error)
            raise
        self._session = session

    def run(self, inputs: Sequence[Any], session: Any = None) -> list[Any]:
        session = session or self._session
        given = dict(zip(self.export.input_names, inputs, strict=True))
        feed = {wanted.name: given[wanted.name].numpy(force=True) for wanted in session.get_inputs()}
        return [torch.from_numpy(values) for values in session.run(None, feed)]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        runner = self._runner
        if runner.is_eager:
            return self._function.fn(*args, **kwargs)
        if self._session is None:
            self._prepare()
        inputs = leaves.tensors((args, kwargs))
        runner.latest = self, (args, kwargs)
        if runner.altered is not None and self not in runner.altered:
            runner.altered[self] = runner.open(self.export.optimized())
        return exporting.filled(self.export.output, self.run(inputs, (runner.altered or {}).get(self)))


def _identity(fn: Callable[..., Any]) -> Hashable:
    """Name what a function computes. A closure is new in every trial, though it may hold the very same model."""
    if not isinstance(fn, types.FunctionType):
        return id(fn)
    held = [*(cell.cell_contents for cell in fn.__closure__ or ()), *(fn.__defaults__ or ())]
    return fn.__code__, *map(id, [*held, *(fn.__kwdefaults__ or {}).values()])
