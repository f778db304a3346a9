"""Counting a script's steps, and hashing the result of each. No operator is watched, but in a step that is looked at.

A step ends when an optimizer has stepped or, in a script that has none, when an outermost module returns. It begins
where the one before it ended, so the first holds all of the script's set-up.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import itertools
import math
import random
import sys
import threading
import traceback
import weakref
from collections.abc import Iterable, Iterator, Mapping
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch.optim import optimizer as optimizers

from bitsweep.core import values
from bitsweep.core.redaction import first_line
from bitsweep.frameworks.torch import libraries
from bitsweep.frameworks.torch.backend import TorchBackend
from bitsweep.frameworks.torch.script import internals, process, tensors
from bitsweep.frameworks.torch.script.looking import Looking, Result
from bitsweep.interop.adapter import dtype_name
from bitsweep.method import fields, hashing, thinning
from bitsweep.probe.backend.base import Backend
from bitsweep.probe.command import instructions as files
from bitsweep.probe.command.inside import Log

_SAMPLED_VALUES = 2**14
_NUMBERS = ("lr", "weight_decay", "momentum", "betas", "eps")


class _ScriptBackend(TorchBackend):
    def __init__(self, settings: Mapping[str, Any]) -> None:
        """Leave the device alone: the script may yet choose one, or fork."""
        Backend.__init__(self, settings)


def start(log: Log) -> None:
    given = log.instructions
    backend = _ScriptBackend(given.settings.changed({"framework": "torch"}))
    # With a build for GPUs, asking whether there is one would start its driver, after which the script could not fork.
    if backend.device == "cuda" and not torch.backends.cuda.is_built():
        log.refuse(f"device=cuda needs a torch that was built for it, and {torch.__version__} is a CPU build")
    log.open(backend)
    backend.bypasses_blas = (
        "blas" in given.settings
        and backend.device == "cpu"
        and backend.blas() != "mkl"
        and libraries.batches_stay_in_mkl()
    )
    if given.settings.dtype != values.KEEP:
        torch.set_default_dtype(getattr(torch, given.settings.dtype))
    if given.seeded:
        random.seed(0)
        np.random.seed(0)
        torch.manual_seed(0)
    if given.watch:
        Watcher(log).install()


class Watcher:
    def __init__(self, log: Log) -> None:
        self._log, self._given = log, log.instructions
        self._steps_by = self._given.steps_by or "module"
        # The command's steps so far, and how many of those this process took.
        self._done, self._own = log.steps_before(process.rank(), self._steps_by), 0
        self._looking = Looking(log) if self._given.look else None
        self._optimizers: weakref.WeakKeyDictionary[Any, list[tuple[str, Any]]] = weakref.WeakKeyDictionary()
        # How many optimizers' steps are under way, since one may step another, and the frame of the outermost.
        self._depth = 0
        self._outer_step: FrameType | None = None
        self._in_module = False
        self._lock = threading.Lock()
        # The latest step's sample, unless it has been written.
        self._unwritten: dict[str, fields.Field] | None = None
        self._module_call = torch.nn.Module.__call__

    def install(self) -> None:
        if (
            self._log.steps_before(process.rank(), self._given.steps_by or "optimizer")
            >= self._given.last_step
        ):
            self._log.end()
        if self._steps_by == "module" or (self._looking and self._looking.nudges):
            self._watch_modules()
        if self._given.steps_by in (None, "optimizer"):
            self._watch_optimizers()
        self._begin_step()
        atexit.register(self._at_exit)

    def _weights(self) -> list[Any]:
        return [weight for named in self._optimizers.values() for _, weight in named]

    # Modules

    def _watch_modules(self) -> None:
        """A hook would turn off fast paths, and be compiled into graphs. So the call itself is wrapped."""
        call = self._module_call

        @functools.wraps(call)
        def watched(module: Any, *args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling() or self._in_module or not _may_be_a_step():
                return call(module, *args, **kwargs)
            self._in_module = True
            try:
                self._before_module(module)
                result = call(module, *args, **kwargs)
            finally:
                self._in_module = False
            self._after_module(module, result)
            return result

        torch.nn.Module.__call__ = watched

    def _before_module(self, module: Any) -> None:
        if self._looking and self._looking.is_open:
            with internals.unwatched():
                self._looking.nudge(module.parameters())
                if self._steps_by == "module":
                    self._looking.note_start(tensors.Names([module]).sorted(module.parameters()))

    def _after_module(self, module: Any, result: Any) -> None:
        if self._steps_by != "module" or torch.compiler.is_compiling():
            return
        with self._own_work():
            if not (output := tensors.returned(result)):
                return
            self._end_step({"output": output}, "output", next(module.parameters(), None))
        self._begin_step()

    # Optimizers

    def _watch_optimizers(self) -> None:
        add_group = torch.optim.Optimizer.add_param_group

        @functools.wraps(add_group)
        def adding(optimizer: Any, *args: Any, **kwargs: Any) -> None:
            self._count_optimizers()
            add_group(optimizer, *args, **kwargs)
            self._optimizers.pop(optimizer, None)
            if self._looking and self._looking.is_open:
                with internals.unwatched():
                    self._looking.nudge(optimizer.param_groups[-1]["params"])

        torch.optim.Optimizer.add_param_group = adding
        optimizers.register_optimizer_step_pre_hook(internals.never_compiled(self._before_optimizer))
        optimizers.register_optimizer_step_post_hook(internals.never_compiled(self._after_optimizer))

    def _count_optimizers(self) -> None:
        """The script has an optimizer, so the calls that were counted so far were no steps."""
        if self._steps_by != "optimizer":
            self._steps_by, self._own, self._unwritten = "optimizer", 0, None
            self._done = self._log.steps_before(process.rank(), "optimizer")
            torch.nn.Module.__call__ = self._module_call
            for suffix in (files.DIGESTS, files.SAMPLES):
                self._log.path(suffix).unlink(missing_ok=True)
            self._log.tell(steps_by="optimizer", effective={}, overridden=())

    def _named(self, optimizer: Any) -> list[tuple[str, Any]]:
        if optimizer not in self._optimizers:
            weights = (weight for group in optimizer.param_groups for weight in group["params"])
            self._optimizers[optimizer] = tensors.Names().sorted(weights)
        # One script may hand its optimizer frozen weights, and another not.
        return [
            (n, weight)
            for n, weight in self._optimizers[optimizer]
            if weight.requires_grad or weight.grad is not None
        ]

    def _before_optimizer(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        self._count_optimizers()
        frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
        if self._outer_step not in frames:  # A step that raised was never ended.
            own = (frame for frame in frames if frame.f_code.co_filename == optimizers.__file__)
            self._depth, self._outer_step = 0, next(own, None)
        self._depth += 1
        if self._depth == 1 and self._looking and self._looking.is_open:
            with internals.unwatched():
                self._looking.note_start(self._named(optimizer))
            self._looking.enter_optimizer()

    def _after_optimizer(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        self._depth -= 1
        if self._depth > 0:
            return
        self._outer_step = None
        named = self._named(optimizer)
        state = [
            (f"{name} {key}", x)
            for name, weight in named
            for key, x in sorted(optimizer.state.get(weight, {}).items(), key=lambda entry: str(entry[0]))
            if isinstance(x, torch.Tensor) and x.ndim
        ]
        result = {
            "gradients": [(name, weight.grad) for name, weight in named],
            "weights": named,
            "state": state,
        }
        with self._own_work():
            plain = {quantity: _dense(own) for quantity, own in result.items()}
            largest = max((weight for _, weight in named), key=torch.numel, default=None)
            self._end_step(plain, "weights", largest, _numbers(optimizer))
        self._begin_step()

    # Steps

    @contextlib.contextmanager
    def _own_work(self) -> Iterator[None]:
        """Hide the watcher's operators from any trace, and keep its errors from passing for the script's."""
        try:
            with self._lock, internals.unwatched(), torch.no_grad():
                yield
        except Exception as error:
            self._log.refuse(
                f"bitsweep could not read step {self._done:,} of the command: {first_line(error, 300)}"
            )

    def _end_step(self, result: Result, sampled: str, weight: Any, numbers: float = 0) -> None:
        """Write a step's digest, and keep a sample of one of its quantities. `weight` shows the device and the type."""
        self._done, self._own = self._done + 1, self._own + 1
        digests, parts = [], []
        total = sum(x.numel() for _, x in result[sampled])
        for quantity, named in result.items():
            for _, x in named:
                data, dtype = tensors.on_host(x)
                digests.append(hashing.digest(data, dtype))
                if quantity == sampled and data.dtype.kind == "f":
                    parts.append(thinning.thinned(data, dtype, total, _SAMPLED_VALUES))
        self._unwritten = {sampled: _joined(parts)} if parts else None
        sketch = thinning.sketch(self._unwritten[sampled].data if self._unwritten else np.zeros(0))
        figures = np.append(sketch, numbers).astype("<f8")
        # Sorted, since two scripts may give the same weights other names.
        self._log.append(files.DIGESTS, hashing.join(sorted(digests)) + figures.tobytes().hex())
        if thinning.is_sampled(self._done):
            self._write_sample()
        if self._own.bit_count() == 1:
            self._log.tell(rank=process.rank(), steps_by=self._steps_by)
            own = {} if weight is None else {"device": weight.device.type, "dtype": dtype_name(weight.dtype)}
            self._log.read_back(own)
        if self._looking and self._looking.is_open:
            self._looking.finish(result)
        if self._done >= self._given.last_step:
            self._at_end()
            self._log.end(process.ranks())

    def _begin_step(self) -> None:
        if self._looking:
            self._looking.begin(self._done + 1, self._weights(), is_first=not self._own)

    def _write_sample(self) -> None:
        if self._unwritten and not self._looking:
            self._log.append(files.SAMPLES, f"{self._done} {fields.pack([self._unwritten])}")
        self._unwritten = None

    def _at_end(self) -> None:
        self._write_sample()
        with internals.unwatched():
            self._log.read_back({}, at_end=True)

    def _at_exit(self) -> None:
        if process.is_loading_data():
            return
        if not self._own:
            self._log.tell(rank=process.rank())
        if self._looking and self._looking.is_open:
            with internals.unwatched():
                self._looking.finish(None)
        self._at_end()


def _may_be_a_step() -> bool:
    """Tell whether a module's call counts. Those of several threads come in no fixed order."""
    is_main = threading.current_thread() is threading.main_thread()
    return is_main and not (process.is_loading_data() or torch.jit.is_tracing())


def _numbers(optimizer: Any) -> float:
    """Fold an optimizer's rates and other numbers into one, which moves when any of them does."""
    given = set()
    for group, (place, name) in itertools.product(optimizer.param_groups, enumerate(_NUMBERS, 1)):
        own = group.get(name)
        for number in own if isinstance(own, (tuple, list)) else [own]:
            if isinstance(number, (int, float)) or (isinstance(number, torch.Tensor) and number.numel() == 1):
                given.add((place, abs(float(number))))
    return math.fsum(place * math.log(number) for place, number in given if 0 < number < math.inf)


def _dense(named: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
    return [(name, plain) for name, x in named if (plain := tensors.dense(x)) is not None]


def _joined(parts: list[fields.Field]) -> fields.Field:
    """Join the samples of many tensors into one, which has the type of the largest."""
    return fields.Field(
        np.concatenate([part.data for part in parts]), max(parts, key=lambda p: p.data.size).dtype
    )
