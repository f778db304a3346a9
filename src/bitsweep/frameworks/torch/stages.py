"""Finding the stage of torch.compile, and the module, at which a compiled call parts from the eager one.

The call is compiled again by backends that each stop after one stage. Then modules are compiled alone, by the first
backend that departs, on the inputs that they get eagerly. The search goes down into the first module that differs. A
look inside the compiled whole would change what is fused, and so its bits.
"""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from bitsweep.frameworks.torch import dynamo_internals as dynamo
from bitsweep.frameworks.torch import internals, leaves, steps
from bitsweep.method import bits, departing
from bitsweep.method.fields import Fields
from bitsweep.probe.backend.tracing import Tick, TracedCall
from bitsweep.probe.failures import reason_for
from bitsweep.protocol.reasons import NoFinding, because
from bitsweep.protocol.runtimes import Departure, Stage

# The backend that stops after each stage, and how many of those stages a runtime goes through before its last.
_STOPS_AFTER: dict[Stage, str] = {
    "dynamo": "eager",
    "autograd": "aot_eager",
    "decompositions": "aot_eager_decomp_partition",
}
_EARLIER_STAGES = {"dynamo": 0, "aot_eager": 1, "inductor": 3}
_LAST_STAGE: dict[str, Stage] = {"dynamo": "dynamo", "aot_eager": "autograd"}
MOST_MODULES = 24


class _Called(NamedTuple):
    path: str
    module: Any
    args: Any
    kwargs: Any


class Search:
    def __init__(
        self,
        call: TracedCall,
        size: int,
        eager: Fields,
        may_be_rounding: bool,
        tick: Tick,
        anew: Callable[[], AbstractContextManager[None]],
    ) -> None:
        """Inside `anew()`, nothing is compiled at first, and a call meets the sizes before it as the series did."""
        self._call, self._size, self._eager, self._tick, self._anew = call, size, eager, tick, anew
        self._compiled = call.keep(size)
        self._beyond_rounding = not may_be_rounding
        self._departs = departing.test(eager, self._compiled, may_be_rounding)
        self._layers = {id(layer): (path, layer) for path, layer in steps.named_layers(call)}

    def run(self, runtime: str, own_backend: Any) -> Departure:
        stage, backend, output = _LAST_STAGE.get(runtime, "backend"), own_backend, self._compiled
        for earlier, stopping in list(_STOPS_AFTER.items())[: _EARLIER_STAGES.get(runtime, 1)]:
            if self._departs(self._eager, stopped := self._under(stopping)):
                stage, backend, output = earlier, stopping, stopped
                break
        # A task may prepare its compiled code in ways that compiling anew does not repeat.
        if bits.change(self._compiled, self._under(None)):
            return Departure(runtime=runtime, reason=because("compiles_otherwise"))
        found = Departure(
            runtime=runtime,
            stage=stage,
            later_stages_differ=self._departs(output, self._compiled),
            beyond_rounding=self._beyond_rounding,
        )
        return self._with_module(found, backend)

    def _under(self, backend: str | None) -> Fields:
        self._tick()
        with self._anew(), torch.compiler.set_stance("default", force_backend=backend):
            return self._call.keep(self._size)

    def _with_module(self, found: Departure, backend: Any) -> Departure:
        parent, tried = None, 0
        try:
            while True:
                children = self._called_by(parent)
                for child in children:
                    if (tried := tried + 1) > MOST_MODULES:
                        raise NoFinding(because("too_many_modules", most=MOST_MODULES))
                    if self._departs_alone(child, backend):
                        parent = child.module
                        path = child.path.replace("_orig_mod.", "").removesuffix("_orig_mod")
                        found = replace(found, module=path, module_class=type(parent).__name__)
                        break
                else:
                    return replace(found, agreeing=len(children))
        except Exception as error:
            return replace(found, reason=reason_for(error, "raised"))

    def _called_by(self, parent: Any) -> list[_Called]:
        """List the modules that compiled code calls from within `parent`, or from within none, with their first inputs."""
        called: dict[int, _Called] = {}
        # The modules that are running, with None for one that is outside compiled code.
        running: list[Any] = [None]

        def enter(module: Any, args: Any, kwargs: Any) -> None:
            is_compiled = dynamo.is_within_compile(sys._getframe())
            if is_compiled and running[-1] is parent and id(module) not in called:
                called[id(module)] = _Called(self._layers[id(module)][0], module, *_copied((args, kwargs)))
            running.append(module if is_compiled else None)

        def leave(*_: Any) -> None:
            running.pop()

        with ExitStack() as stack, internals.uncompiled():
            for _, layer in self._layers.values():
                if not dynamo.is_compiled_wrapper(layer):
                    stack.enter_context(layer.register_forward_pre_hook(enter, with_kwargs=True))
                    stack.enter_context(layer.register_forward_hook(leave))
            if bits.change(self._eager, self._call.keep(self._size)):
                raise NoFinding(because("hooks_disturb"))
        return list(called.values())

    def _departs_alone(self, called: _Called, backend: Any) -> bool:
        def output(fn: Callable[..., Any]) -> Fields:
            for state in self._call.modules:
                state.restore()
            args, kwargs = _copied((called.args, called.kwargs))
            return leaves.as_fields(fn(*args, **kwargs))

        self._tick()
        with internals.uncompiled():
            eager = output(called.module)
        with self._anew():
            return self._departs(eager, output(torch.compile(called.module, backend=backend)))


def _copied(arguments: Any) -> Any:
    """Copy arguments, since a module may write to them, as to a cache. Autograd's tensors have no deep copy."""
    own = {id(x): x.detach().clone() for x in leaves.tensors(arguments)}
    return copy.deepcopy(arguments, own)
