"""Running functions that may use torch.compile, and reading back what it did.

Dynamo compiles the first shapes that it meets as they are, the next as dynamic, and gives up after a limit. A size is
measured with the code that it gets when sizes come in rising order. Two things keep it to that code: dynamo is made to
choose the oldest code that fits, and a later session first runs the sizes at which the first one compiled.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Literal

import torch

from bitsweep.frameworks.torch import dynamo_internals as dynamo
from bitsweep.frameworks.torch import internals, stages
from bitsweep.method.fields import Fields
from bitsweep.probe.backend.runner import Course, Runner
from bitsweep.probe.backend.tracing import Tick, TracedCall
from bitsweep.protocol.runtimes import Code, Departure, Graph
from bitsweep.results import Compilation


class CompileRunner(Runner):
    def __init__(self, course: Course, expects_compiling: bool) -> None:
        self.runtime = None if expects_compiling else "eager"
        self.is_compiled = expects_compiling
        self._course = course
        self._history = [size for size in course.compiled_at if size <= course.max_size]
        self._compilations: dict[Compilation, None] = {}
        self._backend: Any = None
        # The recompile limit and the shapes that dynamo had met, once it is loaded and a call is made.
        self._found: tuple[int, Any] | None = None
        self._is_aside = self._is_leading = False
        self._reset(compiler_too=course.owns_process)

    def _reset(self, compiler_too: bool = True) -> None:
        if compiler_too and dynamo.is_loaded():
            torch.compiler.reset()
        self._led = 0
        # By the id of their code, which the entries keep alive.
        self._graphs: dict[int, tuple[dynamo.Compiled, Graph]] = {}
        self._compiling: set[int] = set()

    def close(self) -> None:
        if self._found:
            dynamo.use_oldest_code(False)
            dynamo.set_recompile_limit(self._found[0])
            # Its limit would be used up, and its shapes dynamic for good. It compiles again at its next call.
            if own := [entry.original for entry, graph in self._graphs.values() if graph.size is not None]:
                dynamo.forget(own, self._found[1])

    # Calls

    def call(self, fn: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], size: int) -> Any:
        if not dynamo.is_loaded():
            result = fn(*args, **kwargs)
            if dynamo.is_loaded():  # The function itself has imported it.
                self._take_over(earlier_shapes={})
                self._note(dynamo.compiled_since(0), size, fn)
            return result
        if dynamo.is_forced_eager():
            return fn(*args, **kwargs)
        is_first, before, at_limit = self._found is None, dynamo.progress(), dynamo.times_at_limit()
        if is_first:
            self._take_over(dynamo.shapes_seen())
        self._allow_for_trials(fn)
        try:
            if not (is_first and before[0]):
                return fn(*args, **kwargs)
            return self._first_call(lambda: fn(*args, **kwargs), size, before[0])
        finally:
            if dynamo.progress() != before:
                self._note(dynamo.compiled_since(before[0]), size, fn)
                if dynamo.times_at_limit() > at_limit:
                    self._record(size, "limit")
            self.runtime = self.runtime or "eager"

    def _take_over(self, earlier_shapes: Any) -> None:
        self._found = dynamo.recompile_limit(), earlier_shapes
        dynamo.use_oldest_code(True)

    def _first_call(self, call: Callable[[], Any], size: int, count: int) -> Any:
        """Code that is there already shows only by running."""
        ran = dynamo.watch(call)
        new = {id(entry.code) for entry in dynamo.compiled_since(count)}
        earlier = [entry for entry in ran.compiled if id(entry.code) not in new]
        if earlier or (ran.passed_by and dynamo.times_at_limit()):
            self._note(earlier, None, call)
            self._record(size, "earlier")
        return ran.result

    def _allow_for_trials(self, fn: Callable[..., Any]) -> None:
        """Where each trial's function needs code of its own, the trials must not use up each other's limit."""
        if self._compiling and self._found:
            dynamo.set_recompile_limit(self._found[0] * len(self._compiling | {id(fn)}))

    def _note(self, entries: list[dynamo.Compiled], size: int | None, fn: Callable[..., Any]) -> None:
        for entry in entries:
            graph = Graph(number=len(self._graphs), size=size, dynamic=entry.dynamic)
            self._graphs.setdefault(id(entry.code), (entry, graph))
            if not self._is_aside:
                self.is_compiled, self._backend = True, entry.backend
                # One of dynamo's backends is called "eager" too.
                self.runtime = "dynamo" if entry.backend_name == "eager" else entry.backend_name
        if entries and size is not None:
            self._compiling.add(id(fn))
            self._record(size, "dynamic" if any(entry.dynamic for entry in entries) else "static")

    def _record(self, size: int, kind: Literal["static", "dynamic", "limit", "earlier"]) -> None:
        if not self._is_aside:
            self.is_compiled = True
            self._compilations[Compilation(size=size, kind=kind)] = None

    # Its history

    def compilations(self) -> tuple[Compilation, ...]:
        return tuple(self._compilations)

    def lead_up_to(self, size: int) -> None:
        if self._led == len(self._history) or self._is_leading or dynamo.is_forced_eager():
            return
        self._is_leading = True
        try:
            while any(earlier <= size for earlier in self._history[self._led :]):
                self._course.run_trials(self._history[self._led])
                self._led += 1
        finally:
            self._is_leading = False

    def start_over(self, sizes: Sequence[int]) -> None:
        if self.is_compiled or (self._history and not dynamo.is_forced_eager()):
            self._reset()
            self._history = list(sizes)

    @contextmanager
    def _anew(self, history: list[int]) -> Iterator[None]:
        own, self._history, self._is_aside = self._history, history, True
        self._reset()
        try:
            yield
        finally:
            self._history, self._is_aside = own, False
            self._reset()

    def aside(self) -> AbstractContextManager[None]:
        return self._anew([]) if self.is_compiled else nullcontext()

    # Looking at it

    def controlled(self, other_weights: bool) -> AbstractContextManager[Any]:
        if not dynamo.is_loaded() or dynamo.is_forced_eager():
            return nullcontext()
        frozen: AbstractContextManager[Any] = torch.compiler.set_stance("fail_on_recompile")
        return frozen

    def eagerly(self) -> AbstractContextManager[Any]:
        return internals.uncompiled()

    def code_of(self, call: Callable[[], object]) -> Code | None:
        if not self.is_compiled:
            return None
        ran = dynamo.watch(call)
        self._note([entry for entry in ran.compiled if id(entry.code) not in self._graphs], None, call)
        graphs = sorted(
            (self._graphs[id(entry.code)][1] for entry in ran.compiled), key=lambda graph: graph.number
        )
        return Code(graphs=tuple(graphs), fell_back=ran.passed_by and dynamo.times_at_limit() > 0)

    def departure(
        self, call: TracedCall, size: int, eager: Fields, may_be_rounding: bool, tick: Tick
    ) -> Departure:
        search = stages.Search(
            call, size, eager, may_be_rounding, tick, anew=lambda: self._anew(self._history)
        )
        return search.run(str(self.runtime), self._backend)
