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
            words = (f"(all but {shape.left_over:,}) " if shape.left_over else "") + _lanes(shape)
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


def describe(order: Order) -> str:
    why = order.reason and reasons.clause(order.reason)
    if not order.grouping:
        return f"not recovered, since {why}"
    checked = "verified by replay" if order.verified else f"not verified: {why}"
    text = f"{order.terms:,} terms {grouping(order.grouping)}{_FUSED[order.fused]} ({checked})"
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
