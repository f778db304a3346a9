"""The order of a sum, in words."""

from __future__ import annotations

from bitsweep.core.errors import unhandled
from bitsweep.protocol.explaining import Grouping, Order
from bitsweep.text import reasons

_NOTABLE_ERROR = 1e-5
_FUSED = {True: ", with fused multiply-adds", False: ", with products rounded first", None: ""}


def grouping(shape: Grouping) -> str:
    """Word a tree of additions, such as "in 4 interleaved lanes, then added"."""
    match shape.kind:
        case "lanes":
            words = _lanes(shape) + f" (all but {shape.left_over:,} of the terms)" * bool(shape.left_over)
        case "formula":
            words = f"as {shape.formula}"
        case "reordered":
            words = "one at a time, in another order than they are stored in"
        case "pairwise":
            words = "pairwise"
        case "irregular":
            words = f"in an irregular tree of {shape.partial_sums:,} partial sums"
        case _:
            raise unhandled(shape.kind)
    return words + (", in float64" if shape.in_float64 else "")


def _lanes(shape: Grouping) -> str:
    inner = "in sequence" if shape.lanes == 1 else f"in {shape.lanes:,} interleaved lanes"
    if shape.blocks == 1:
        return inner + ("" if shape.lanes == 1 else ", then added")
    length = f" of up to {shape.block_length:,}" if shape.block_length else ""
    return f"in {shape.blocks:,} blocks{length}, each {inner}, then added"


def compared(pair: tuple[Order, Order], names: tuple[str, str]) -> str:
    """Word both sides' orders, and say once what they share."""
    a, b = pair
    if describe(a) == describe(b):
        return f"on both sides, {describe(a)}" + ", but their trees of additions differ" * (
            a.digest != b.digest
        )
    if a.verified and b.verified and a.terms == b.terms:
        own = "; ".join(
            f"{name}, {_adding(order)}{_error(order)}" for name, order in zip(names, pair, strict=True)
        )
        return f"{a.terms:,} terms; {own} (both verified by replay)"
    return "; ".join(f"{name}, {describe(order)}" for name, order in zip(names, pair, strict=True))


def describe(order: Order) -> str:
    why = order.reason and reasons.clause(order.reason)
    if not order.grouping:
        return f"not recovered, since {why}"
    checked = "verified by replay" if order.verified else f"not verified: {why}"
    return f"{order.terms:,} terms {_adding(order)} ({checked}){_error(order)}"


def _adding(order: Order) -> str:
    assert order.grouping
    return grouping(order.grouping) + _FUSED[order.fused]


def _error(order: Order) -> str:
    if not order.error or order.error <= _NOTABLE_ERROR:
        return ""
    text = f", which puts it {_percent(order.error)} from the float64 sum"
    if order.fusing_moves is None:
        return text
    moves = f"moves it by {_percent(order.fusing_moves)}" if order.fusing_moves else "leaves it as it is"
    return f"{text}, while fusing or not {moves}"


def _percent(part: float) -> str:
    return f"{100 * part:.3g}%" if part > _NOTABLE_ERROR else f"{part:.1e} of its size"
