"""From the facts that probes found to a cause in words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bitsweep.core import records
from bitsweep.protocol.explaining import NOT_A_SUM, Kernel, Order, Place, Side, Step
from bitsweep.results import Cause
from bitsweep.text import phrases

# The two sides, such as ("at batch size 1", "at batch size 2") or ("with threads=1", "with threads=2").
Names = tuple[str, str]

_NOTABLE_ERROR = 1e-5


def _operator(step: Step) -> str:
    """Such as "addmm in pooler.dense (Linear)"."""
    module = f"{step.module} ({step.module_class})" if step.module else step.module_class
    return step.operator + (f" in {module}" if module else "")


def _line(step: Step) -> str:
    lines = ", called from ".join(filter(None, [step.source, step.caller]))
    return lines and f", at {lines}"


def _shapes(sides: Sequence[Side]) -> str:
    texts = (", ".join("×".join(map(str, shape)) or "scalar" for shape in side.shapes) for side in sides)
    return " against ".join(dict.fromkeys(f"({text})" for text in texts))


def _operators(steps: Sequence[Step]) -> str:
    """Their names, and where the last one is."""
    earlier = dict.fromkeys(s.operator for s in steps if s.operator != steps[-1].operator)
    return phrases.listed([*earlier, _operator(steps[-1]) + _line(steps[-1])])


def _where(place: Place, sides: Sequence[Side], names: Names) -> str | None:
    if place.step and place.inputs_agree:
        text = f"{_operator(place.step)} gives other bits from equal inputs"
        if place.after_undoing:
            text += ", once earlier differences that do not account for the output's are undone"
        if place.one_sided:
            text += f" (only one side passes {phrases.listed(place.one_sided)})"
        text += _line(place.step)
        text += f"; its operands are {_shapes(sides)}" if sides else ""
        if place.others:
            within = phrases.listed(dict.fromkeys(s.module or s.operator for s in place.others), 3)
            text += f". Given equal inputs, later operators differ too: {within}"
        return text
    only = [
        f"only {name} it runs {_operators(steps)}"
        for name, steps in zip(names, place.only, strict=True)
        if steps
    ]
    seen = (
        [
            f"the difference first shows at {_operator(place.step)}{_line(place.step)}, whose inputs differ already"
        ]
        if place.step
        else []
    )
    return "; ".join([*only, *seen]) or (place.reason and f"no operator is named, since {place.reason}")


def _kernels(kernels: Sequence[Kernel], names: Names) -> str:
    """What both sides run is said once, so that a name given for one side is one that the other lacks."""
    a, b = kernels
    library = a.library or b.library
    same_library = None in (a.library, b.library) or a.library == b.library
    both = [
        n
        for n in dict.fromkeys(a.names + b.names)
        if same_library and all(n in k.names + k.seen for k in kernels)
    ]
    own = []
    for kernel in kernels:
        functions = phrases.listed(name for name in kernel.names if name not in both)
        where = f" in {kernel.library}" if functions and not same_library else ""
        text = ", ".join(filter(None, [kernel.backend and f"backend {kernel.backend}", functions + where]))
        own.append(text or ("" if kernel.names or both else f"no name, since {kernel.reason}"))
    parts = [f"on both sides, {phrases.listed(both)}"] if both else []
    if own[0] != own[1]:
        parts += [
            f"{name}, {'also ' * bool(both)}{text}" for name, text in zip(names, own, strict=True) if text
        ]
    elif own[0]:
        parts.append(own[0] if both else _pair(own, names))
    text = "; ".join(parts) + (f" (in {library})" if same_library and library and a.names + b.names else "")
    unseen = any(kernel.threaded and kernel.names for kernel in kernels)
    return text + "; other threads were not sampled, and may run others" * unseen


def _order(order: Order) -> str:
    if not order.words:
        return f"not recovered, since {order.reason}"
    fused = {True: ", with fused multiply-adds", False: ", with products rounded first", None: ""}[
        order.fused
    ]
    checked = "verified by replay" if order.verified else f"not verified: {order.reason}"
    text = f"{order.terms:,} terms {order.words}{fused} ({checked})"
    if order.error and order.error > _NOTABLE_ERROR:
        text += f", which puts it {_percent(order.error)} from the float64 sum"
        if order.fusing_moves is not None:
            moves = (
                f"moves it by {_percent(order.fusing_moves)}" if order.fusing_moves else "leaves it as it is"
            )
            text += f", while fusing or not {moves}"
    return text


def _percent(part: float) -> str:
    return f"{100 * part:.3g}%" if part > _NOTABLE_ERROR else f"{part:.1e} of its size"


def _pair(texts: Sequence[str], names: Names) -> str:
    if texts[0] == texts[1]:
        return f"on both sides, {texts[0]}"
    return "; ".join(f"{name}, {text}" for name, text in zip(names, texts, strict=True))


def _orders(sides: Sequence[Side]) -> tuple[Order, Order] | None:
    """Those of an output value that the sides add differently, if there is one."""
    pairs = list(zip(*(side.orders for side in sides), strict=False))
    known = [pair for pair in pairs if all(order.words for order in pair)]
    return next(iter([pair for pair in known if pair[0].digest != pair[1].digest] or known or pairs), None)


def cause(
    place: Place, sides: Sequence[Side], names: Names, script: str | None, arithmetic: str | None = None
) -> Cause:
    """`script` is a path within the sweep's folder. `details["parts"]` holds the summary's sentences by topic."""
    orders = _orders(sides)
    # A fingerprint is of a test expression, and a library's own sum may well do otherwise.
    summed = orders and all(order.words for order in orders)
    parts = {"where": _where(place, sides, names), "arithmetic": None if summed else arithmetic}
    if sides:
        parts["kernel"] = _kernels([side.kernel for side in sides], names)
    if orders and any(order.reason != NOT_A_SUM for order in orders):
        texts = [_order(order) for order in orders]
        parts["order"] = _pair(texts, names)
        if texts[0] == texts[1] and orders[0].digest != orders[1].digest:
            parts["order"] = f"{parts['order']}, but their trees of additions differ"
    known = {topic: text for topic, text in parts.items() if text}
    guilty = [place.step, *place.others] if place.step and place.inputs_agree else []
    details: dict[str, Any] = {
        "parts": known,
        "place": place,
        "layers": list(dict.fromkeys(s.module for s in guilty if s.module is not None)),
        "sides": [
            {
                "shapes": side.shapes,
                "kernel": replace(side.kernel, seen=()),
                "order": orders[k] if orders else None,
            }
            for k, side in enumerate(sides)
        ],
        "script": script,
    }
    summary = " ".join(f"{topic.capitalize()}: {text}." for topic, text in known.items())
    return Cause(summary=summary, details=records.encode(details))


def unexamined(reason: str) -> Cause:
    return Cause(summary=f"Not examined: {reason}.", details={"unexamined": reason})
