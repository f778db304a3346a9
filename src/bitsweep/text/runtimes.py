"""Compiled and exported code in words: what ran on each side of a threshold, and where a runtime parts from eager."""

from __future__ import annotations

from collections.abc import Sequence

from bitsweep.protocol.runtimes import Code, CodeAtThreshold, Departure, Stage
from bitsweep.text import phrases, reasons

Names = tuple[str, str]

_STAGES: dict[Stage, str] = {
    "dynamo": "in tracing: dynamo's graph already gives other bits when torch's own kernels run it",
    "autograd": "in tracing by AOTAutograd: dynamo's graph still gives the eager result",
    "decompositions": "in Inductor's decompositions: tracing still gives the eager result",
    "backend": "in the code that its backend generates: dynamo's graph still gives the eager result",
    "export": "in the export: the traced graph already gives another result when torch runs it",
    "onnxruntime": "in ONNX Runtime: the traced graph still gives the eager result when torch runs it",
}
_IN_INDUCTOR = (
    "in the code that Inductor generates: tracing and the decompositions still give the eager result"
)
_ALONE = {
    "smaller": "Compiled for the larger size alone, it gives the smaller's bits, so {what} is the cause",
    "larger": "Compiled for the larger size alone, it gives the same bits as here, so the sizes before it are not the cause",
    "neither": "Compiled for the larger size alone, it gives yet other bits, so {what} is a cause and not the only one",
}


def _code(code: Code) -> str:
    def origin(size: int | None, dynamic: bool) -> str:
        when = "before the series" if size is None else f"at {size}"
        return f"{when} {'for dynamic shapes' if dynamic else 'for fixed shapes'}"

    origins = phrases.listed(dict.fromkeys(origin(graph.size, graph.dynamic) for graph in code.graphs))
    if code.fell_back:
        past = "eager code, since the recompile limit was reached"
        return f"code compiled {origins}, and {past}" if origins else past
    return f"code compiled {origins}" if origins else "no compiled code"


def at_threshold(code: CodeAtThreshold, names: Names) -> str:
    first, second = code.sides
    if first == second:
        return f"both sizes run the same {_code(first)}" if first.graphs else f"both sizes run {_code(first)}"
    what = "the fall back to eager" if second.fell_back and not first.fell_back else "recompiling"
    test = f". {_ALONE[code.alone_gives].format(what=what)}" if code.alone_gives else ""
    return f"{names[0]} it runs {_code(first)}; {names[1]}, {_code(second)}{test}"


def _module(found: Departure) -> str:
    return phrases.layer(found.module, found.module_class)


def _stage(found: Departure) -> str:
    if found.stage is None:
        assert found.reason
        return f"no stage is named, since {reasons.clause(found.reason)}"
    is_inductor = found.stage == "backend" and found.runtime == "inductor"
    text = f"it parts from eager {_IN_INDUCTOR if is_inductor else _STAGES[found.stage]}"
    return (
        text
        + ", rounding apart" * found.beyond_rounding
        + ". Later stages change it again" * found.later_stages_differ
    )


def _place(found: Departure) -> str | None:
    """Name the module or the node."""
    differs = "differ by more than rounding" if found.beyond_rounding else "give other bits"
    why = found.reason and reasons.clause(found.reason)
    if node := found.node:
        truth = "the traced graph" if found.stage == "export" else "torch"
        text = f"of the values that {truth} has too, that of node {node.name} ({node.kind}) is the first to "
        text += f"{'differ by more than rounding' if found.beyond_rounding else 'differ'}. It stands for {node.operator}"
        text += f" in {_module(found)}" if found.module_class else ""
        unseen = f". {phrases.counted(node.passed_over, 'earlier value')} could not be fetched without changing the output"
        return text + unseen * bool(node.passed_over)
    if found.module_class:
        text = f"compiled alone on its eager inputs, {_module(found)} is the first module to {differs}"
        if found.agreeing:
            return (
                f"{text}. No module within it does, so the cause is in its own code or in fusing across them"
            )
        return f"{text}. Those within it were not all tried, since {why}" if why else text
    if found.agreeing:
        return "no module departs when it is compiled alone, so the cause is between them or in the sizes that came before"
    return f"no place is named, since {why}" if why and found.stage else None


def of_crossing(sides: Sequence[Departure], names: Names) -> dict[str, str | None]:
    """Give the parts of a cause, by topic."""
    own = [(name, side) for name, side in zip(names, sides, strict=True) if side.runtime != "eager"]
    stages = [f"{name}, {_stage(side)}" for name, side in own]
    places = [f"{name}, " * (len(own) > 1) + place for name, side in own if (place := _place(side))]
    if sides[0].eager_outputs != sides[1].eager_outputs:
        stages.append("the sides also differ when both run eagerly")
    return {"stage": "; ".join(stages), "where": "; ".join(places)}
