"""Finding the first node of an ONNX graph whose value departs from torch's.

The exporter names a value for the traced operator that it stands for, so torch runs the traced graph to give the true
values. ONNX Runtime gives a value only if it is an output of the graph, and fuses no nodes across an output. So a value
counts only if fetching it leaves the real outputs' bits as they were.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch

from bitsweep.frameworks.torch import leaves
from bitsweep.frameworks.torch.exporting import Export
from bitsweep.method import bits, departing
from bitsweep.method.fields import Fields
from bitsweep.protocol.reasons import because
from bitsweep.protocol.runtimes import Departure, Node

# Runs an `ONNXProgram` on the inputs, in a new session.
Run = Callable[[Any], list[Any]]
_MOST_SESSIONS = 48


def departure(export: Export, inputs: list[Any], eager: Fields, run: Run, may_be_rounding: bool) -> Departure:
    program = export.optimized()
    outputs = leaves.as_fields(run(program))
    departs = departing.test(eager, outputs, may_be_rounding)
    interpreter = torch.fx.Interpreter(export.traced.module(check_guards=False), garbage_collect_values=False)
    traced_outputs = leaves.as_fields(interpreter.run(*(x.clone() for x in inputs)))
    found = Departure(runtime="onnxruntime", stage="onnxruntime", beyond_rounding=not may_be_rounding)
    if departs(eager, traced_outputs):
        found = replace(found, stage="export", later_stages_differ=departs(traced_outputs, outputs))
        if not found.later_stages_differ:
            return found
    true = {step.name: (step, x) for step, x in interpreter.env.items() if isinstance(x, torch.Tensor)}
    values = [value for node in program.model.graph for value in node.outputs if value.name in true]
    passed_over = 0
    for value, own in _fetched(program, values, outputs, run):
        step, expected = true[value.name]
        if own is None or own.shape != expected.shape:
            passed_over += 1
        elif departs(leaves.as_fields(expected), leaves.as_fields(own)):
            producer = value.producer()
            node = Node(
                name=producer.name, kind=producer.op_type, operator=str(step.target), passed_over=passed_over
            )
            return replace(found, node=node, **_module(step))
    return replace(found, reason=because("no_node_differs"))


def _fetched(program: Any, values: list[Any], plain: Fields, run: Run) -> Iterator[tuple[Any, Any]]:
    """Yield each value with its contents, or with None where fetching it changes the outputs."""
    ends = program.model.graph.outputs
    own = list(ends)

    def fetch(wanted: list[Any]) -> list[Any] | None:
        ends.extend(value for value in wanted if value not in own)
        results = dict(zip((value.name for value in ends), run(program), strict=True))
        del ends[len(own) :]
        is_disturbed = bits.change(plain, leaves.as_fields([results[value.name] for value in own]))
        return None if is_disturbed else [results[value.name] for value in wanted]

    if every := fetch(values):
        yield from zip(values, every, strict=True)
        return
    for value in values[:_MOST_SESSIONS]:
        yield value, (fetch([value]) or [None])[0]


def _module(step: Any) -> dict[str, Any]:
    """Give the path and class of the innermost of the task's modules that ran a traced operator."""
    for path, kind in reversed(step.meta.get("nn_module_stack", {}).values()):
        if match := re.fullmatch(r"held\.\d+\.?(.*)", path):
            return {"module": match[1], "module_class": str(kind).rpartition(".")[2]}
    return {}
