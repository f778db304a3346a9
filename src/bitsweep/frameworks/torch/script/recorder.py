"""Recording each operator of one step: what it read and wrote, and where in the script it was called.

A tensor is tied to the operator that last wrote its memory. So the record can be cut down to what the step's result
depends on, which leaves out logging and evaluation, and shows which values came from outside.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import FrameType
from typing import Any, Literal, NamedTuple

import torch

from bitsweep.core import bundled, records
from bitsweep.frameworks.torch import internals as operators
from bitsweep.frameworks.torch import steps
from bitsweep.frameworks.torch.script import internals, process, replay, tensors
from bitsweep.frameworks.torch.steps import OperatorCall
from bitsweep.interop.adapter import dtype_name
from bitsweep.method import hashing
from bitsweep.protocol.commands import Look, Phase, Read, Replayed, Traced
from bitsweep.protocol.explaining import Step
from bitsweep.protocol.reasons import NoFinding, because

MOST_OPERATORS = 200_000
COMPILED = "a compiled graph"
_NOT_THE_SCRIPTS = (
    os.path.dirname(torch.__file__) + os.sep,
    str(bundled.PACKAGE) + os.sep,
    "<frozen",
)
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_LOADER = torch.utils.data.dataloader.__file__
_PACKAGES = "-packages" + os.sep
# Arguments that say where a result lies, or that differ in each process.
_NO_NUMBERS = ("device", "pin_memory", "non_blocking", "generator", "layout", "memory_format")
_LONGEST_NUMBER = 200


class _Site(NamedTuple):
    """Where an operator was called. `module` is the id and the class of the innermost one."""

    module: tuple[int, str] | None = None
    source: str | None = None
    caller: str | None = None
    in_forward: bool = False
    # In a backward pass: `source` is the line that started the pass, and no hook's or hand-written backward's.
    starts_backward: bool = False
    in_loader: bool = False


class Recorder(internals.ScriptMode):
    def __init__(self, root: str, look: Look, is_first: bool) -> None:
        super().__init__()
        self.in_optimizer = False
        self.replayed: Replayed | None = None
        self._root, self._look = root.rstrip(os.sep) + os.sep, look
        self._in_setup = is_first
        self._count = 0
        self._calls: list[tuple[Traced, _Site, list[int], int | None]] = []
        self._writers: dict[Any, int] = {}
        # The places of the calls that took a tensor whose values cannot be read.
        self._blind: set[int] = set()
        # Memory that holds nothing yet.
        self._blank: set[Any] = set()
        # By the number of an autograd node: where the forward operator that made it was called.
        self._forward: dict[int, _Site] = {}
        # Modules stay alive, so that no other takes an id before they are named.
        self._modules: dict[int, Any] = {}
        internals.around_compiled_graphs(self._compiled)

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if (
            not internals.is_operator(operator)
            or operator.namespace == "profiler"
            or process.is_loading_data()
        ):
            return operator(*args, **kwargs)
        name, call = operators.name_of(operator), OperatorCall(operator, tuple(args), kwargs)
        if operator.is_view or steps.is_idle(name):
            if self._look.trace and internals.last_node_number() not in self._forward:
                self._where(args)
            result = call.run()
            if "empty" in name and self._look.trace:
                self._blank.update(map(internals.memory_of, _plain(result)))
            return result
        index, self._count = self._count, self._count + 1
        if self._look.replay and self._look.replay == (process.rank(), index):
            self.replayed = replay.run(call)
        if not self._look.trace or index >= MOST_OPERATORS:
            return call.run()
        kind: Literal["plain", "random", "collective"] = "plain"
        if "c10d" in operator.namespace:
            kind = "collective"
        elif _draws(call):
            kind = "random"
        inputs = {key: x for key, x in call.inputs().items() if _plain(x)}
        if any(map(tensors.is_opaque, _flat(args))):
            self._blind.add(len(self._calls))
        traced = replace(
            self._before(name, index, inputs),
            kind=kind,
            numbers={} if kind == "collective" else _numbers(call),
            generator=_generator(call) if kind == "random" else None,
        )
        result = call.run()
        written = _plain(operators.written_arguments(operator, args, kwargs))
        if kind == "collective":
            self._after(
                traced, [], [x for arg in (*args, *kwargs.values()) for x in _plain(arg)], _plain(result)
            )
        else:
            fresh = [x for x in _plain(call.outputs(result)) if not any(x is y for y in written)]
            self._after(traced, [*fresh, *written], written, fresh)
        return result

    def _compiled(self, run: Callable[[], Any], inputs: list[Any]) -> Any:
        """Record a compiled graph as one call. Its kernels write memory unseen, so only its boundary can be trusted."""
        index, self._count = self._count, self._count + 1
        with internals.unwatched():
            if not self._look.trace or index >= MOST_OPERATORS:
                del inputs[:]
                return run()
            named = {f"input {place}": x for place, x in enumerate(inputs) if _plain(x)}
            traced = replace(self._before(COMPILED, index, named), kind="compiled")
            # A graph may write its inputs, or reuse their memory.
            result = run()
            before = {read.name: read.digest for read in traced.reads}
            written = [x for name, x in named.items() if _digest(x) != before.get(name)]
            self._after(traced, _plain(result), written, _plain(result))
        return result

    def _before(self, name: str, index: int, inputs: dict[str, Any]) -> Traced:
        phase, self._site, self._weight = self._where(list(inputs.values()))
        memories = {key: internals.memory_of(x) for key, x in inputs.items()}
        reads = tuple(
            Read(name=key, digest=_digest(x), writer=self._writers.get(memories[key]))
            for key, x in inputs.items()
            if memories[key] not in self._blank
        )
        return Traced(
            step=Step(operator=name),
            phase=phase,
            index=index,
            loads=self._site.in_loader,
            reads=reads,
            shapes=tuple(tuple(x.shape) for x in inputs.values()),
            types=tuple(dtype_name(x.dtype) for x in inputs.values()),
        )

    def _after(self, traced: Traced, outputs: list[Any], written: list[Any], fresh: list[Any]) -> None:
        """A write to a part of some memory keeps the rest, so it depends on whoever wrote that."""
        changed = [internals.memory_of(x) for x in written]
        parents = [read.writer for read in traced.reads] + [self._writers.get(memory) for memory in changed]
        for memory in (*changed, *map(internals.memory_of, fresh)):
            self._writers[memory] = len(self._calls)
            self._blank.discard(memory)
        if not traced.shapes:
            traced = replace(traced, shapes=tuple(tuple(x.shape) for x in outputs))
        digest = hashing.join([int(_digest(x), 16) for x in outputs])
        known = [parent for parent in parents if parent is not None]
        self._calls.append((replace(traced, outputs=digest), self._site, known, self._weight))

    # Where

    def _where(self, arguments: Sequence[Any]) -> tuple[Phase, _Site, int | None]:
        """Give a call's phase and site, and the id of the weight whose gradient it adds up.

        In the backward pass the site is that of the forward operator, but for a line of a hand-written backward.
        """
        site = self._site_of(sys._getframe())
        node = internals.running_node()
        if node and not site.in_forward:  # Checkpointing runs modules again.
            number, weight = node
            forward = self._forward.get(number, site)
            if site.source and not site.starts_backward:
                forward = forward._replace(source=site.source, caller=None)
            return "backward", forward, None if weight is None else id(weight)
        self._forward.setdefault(internals.last_node_number(), site)
        has_grad = torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in arguments)
        if node:
            return "backward", site, None
        if site.in_forward or (has_grad and not self._in_setup):
            self._in_setup = False
            return "forward", site, None
        if self.in_optimizer:
            weight = next((id(x) for x in arguments if isinstance(x, torch.nn.Parameter)), None)
            return "optimizer", site._replace(module=None), weight
        if has_grad and site.module is None:
            return "forward", site, None
        return "setup" if self._in_setup else "between", site, None

    def _site_of(self, frame: FrameType | None) -> _Site:
        module = source = caller = None
        in_forward = starts_backward = in_loader = False
        while frame:
            code = frame.f_code
            path = code.co_filename
            if code.co_varnames[:1] == ("self",) and not in_forward:
                owner = frame.f_locals.get("self")
                if issubclass(type(owner), torch.nn.Module):
                    module = module or (id(owner), type(owner).__name__)
                    self._modules[id(owner)] = owner
                    in_forward = code.co_name in ("forward", "_call_impl")
            is_installed, in_loader = _PACKAGES in path, in_loader or path == _LOADER
            starts_backward = starts_backward or (source is None and code.co_name == internals.RUNS_BACKWARD)
            if not path.startswith(_NOT_THE_SCRIPTS) and (
                is_installed or not path.startswith(_STANDARD_LIBRARY)
            ):
                short = path.rpartition(_PACKAGES)[2] if is_installed else path.removeprefix(self._root)
                source = source or f"{short}:{frame.f_lineno}"
                caller = caller or (None if is_installed else f"{short}:{frame.f_lineno}")
            frame = frame.f_back
        return _Site(
            module, source, None if caller == source else caller, in_forward, starts_backward, in_loader
        )

    # The result

    def trace(self, roots: Sequence[Any] | None) -> tuple[Traced, ...]:
        """List the calls on which some tensors depend; with None, every call."""
        if self._count > MOST_OPERATORS:
            raise NoFinding(because("too_many_operators", most=MOST_OPERATORS))
        needed = set(range(len(self._calls)))
        if roots is not None:
            needed = {self._writers[m] for m in map(internals.memory_of, roots) if m in self._writers}
            for place in reversed(range(len(self._calls))):
                if place in needed:
                    needed.update(self._calls[place][2])
        if needed & self._blind:  # Such a call would seem to give other bits from equal inputs.
            raise NoFinding(because("opaque_tensor"))
        names = tensors.Names()
        places = {old: new for new, old in enumerate(sorted(needed))}
        trace = []
        for old in places:
            traced, site, _, weight = self._calls[old]
            owner = names.owners.get(weight or 0)
            module = site.module if owner is None else (id(owner), type(owner).__name__)
            step = Step(
                operator=traced.step.operator,
                module=names.modules.get(module[0]) if module else None,
                module_class=module[1] if module else None,
                source=site.source,
                caller=site.caller,
            )
            reads = tuple(
                replace(r, writer=None if r.writer is None else places[r.writer]) for r in traced.reads
            )
            trace.append(replace(traced, step=step, reads=reads))
        return tuple(trace)


def _flat(value: Any) -> list[Any]:
    items = value if isinstance(value, (tuple, list)) else [value]
    return [x for item in items for x in (item if isinstance(item, (tuple, list)) else [item])]


def _plain(value: Any) -> list[Any]:
    """List the tensors in a value that have memory of their own."""
    return list(filter(tensors.is_plain, _flat(value)))


def _digest(x: Any) -> str:
    return f"{hashing.digest(*tensors.on_host(x)):016x}"


def _draws(call: OperatorCall) -> bool:
    """Attention is marked as random even with no dropout."""
    if torch.Tag.nondeterministic_seeded not in call.operator.tags:
        return False
    name, given = operators.name_of(call.operator), call.named()
    return (
        bool(given.get("dropout_p"))
        if "attention" in name
        else "rnn" not in name or bool(given.get("dropout"))
    )


def _generator(call: OperatorCall) -> str:
    given = call.named()
    device = torch.device(given.get("device") or next((x.device for x in _plain(call.args)), "cpu"))
    if given.get("generator"):
        return _digest(given["generator"].get_state())
    own = torch if device.type in ("cpu", "meta") else getattr(torch, device.type)
    return _digest(own.get_rng_state())


def _numbers(call: OperatorCall) -> dict[str, str]:
    given = call.named()
    numbers = {}
    for argument in operators.arguments_of(call.operator):
        value = given.get(argument.name, argument.default_value)
        items = value if isinstance(value, (list, tuple)) else [value]
        is_number = all(isinstance(x, (int, float, complex, str, torch.dtype)) for x in items)
        if (
            is_number
            and argument.name not in _NO_NUMBERS
            and not (argument.name == "dtype" and value is None)
        ):
            text = repr(value)
            numbers[argument.name] = (
                text if len(text) <= _LONGEST_NUMBER else f"{text[:40]}... ({records.identify(text)})"
            )
    return numbers
