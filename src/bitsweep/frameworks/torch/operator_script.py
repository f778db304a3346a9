"""One torch operator on random inputs, as code."""

from __future__ import annotations

import keyword
import math
from typing import Any

import numpy as np
import torch

from bitsweep.frameworks.torch.adapter import tensor_to_host
from bitsweep.frameworks.torch.steps import OperatorCall, tensors
from bitsweep.method import alignment, pieces
from bitsweep.method.fields import Array
from bitsweep.method.gaps import widen
from bitsweep.protocol.reasons import NoFinding, because

_MOST_WRITTEN_OUT = 256
# A larger operand is drawn in parts, since NumPy draws in float64.
_MOST_AT_ONCE = 2**23
_FILLED = """def filled(x, draw):
    for part in x.view(-1).split(2**20):
        part.copy_(torch.from_numpy(draw(len(part))))
    return x


"""


def _plain(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(_plain, value))}]"
    if isinstance(value, torch.device) or (isinstance(value, float) and not math.isfinite(value)):
        return f'{"float" if isinstance(value, float) else ""}("{value}")'
    return repr(value)


def _is_random(tensor: Any) -> bool:
    """Tell whether random values can stand for a tensor. Masks, indices and constants would lose their meaning."""
    if not tensor.is_floating_point() or len(np.unique(_first_values(tensor, 4096))) <= 2:
        return False
    return all(bool(tensor[index].isfinite().all()) for index in pieces.indices(tensor.shape))


def _first_values(tensor: Any, count: int) -> Array:
    part = tensor[next(pieces.indices(tensor.shape, 16 * count))]
    return np.asarray(tensor_to_host(part)[0].flat[:count])


def _made(tensor: Any) -> str:
    """Write an expression for a tensor of this shape, stride order and kind of values."""
    options = str(tensor.dtype) + ("" if tensor.device.type == "cpu" else f', device="{tensor.device.type}"')
    if not _is_random(tensor):
        data = tensor_to_host(tensor)[0]
        for dim in range(data.ndim):
            first = data.take([0], dim) if data.size else data
            data = first if alignment.equal(np.broadcast_to(first, data.shape), data) else data
        if data.size > _MOST_WRITTEN_OUT:
            raise NoFinding(because("input_too_large"))
        grown = "" if data.shape == tensor.shape else f".expand({list(tensor.shape)}).contiguous()"
        return f"torch.tensor({_plain(data.tolist())}, dtype={options}){grown}"
    order = sorted(range(tensor.ndim), key=lambda dim: -tensor.stride(dim))
    moved = [dim for dim in order if tensor.shape[dim] > 1]
    order = list(range(tensor.ndim)) if moved == sorted(moved) else order
    shape = [tensor.shape[dim] for dim in order]
    wide = widen(_first_values(tensor, 65536))
    low, high = wide.min(), wide.max()
    draw = f"rng.uniform({low:.2g}, {high:.2g}" if low >= 0 else f"rng.normal(0, {wide.std():.1g}"
    back = "" if order == sorted(order) else f".permute({[order.index(dim) for dim in range(tensor.ndim)]})"
    if tensor.numel() > _MOST_AT_ONCE:
        return f"filled(torch.empty({shape}, dtype={options}), lambda count: {draw}, count)){back}"
    return f"torch.tensor({draw}, {shape}), dtype={options}){back}"


def _start(shape: Any, of: Any) -> str:
    """Write the index of the part of an array that has a smaller shape."""
    parts = [":" if a == b else f":{a}" for a, b in zip(shape, of, strict=True)]
    while parts and parts[-1] == ":":
        parts.pop()
    return f"[{', '.join(parts)}]" if parts else ""


def block(call: OperatorCall, output: int, smaller: tuple[int, OperatorCall] | None = None) -> str:
    """Write the definition of `compute(seed, size)`. `smaller` is a threshold's other size, and the call there."""
    lines = ["rng = np.random.default_rng(seed)"]
    made: dict[str, Any] = {}

    def argument(name: str, value: Any) -> str:
        if isinstance(value, (list, tuple)) and tensors(value):
            return f"[{', '.join(argument(f'{name}{k}', item) for k, item in enumerate(value))}]"
        if not isinstance(value, torch.Tensor):
            return _plain(value)
        name = "x" if name in ("self", "input", "size", "seed") or keyword.iskeyword(name) else name
        if name not in made:
            made[name] = value
            lines.append(f"{name} = {_made(value)}")
            return name
        cut = _start(value.shape, made[name].shape)
        return name + (cut and f"{cut}.clone()")

    def expression(side: OperatorCall) -> str:
        given = [
            (f"{name}=" if name in side.kwargs else "") + argument(name, x)
            for name, x in side.named().items()
        ]
        return f"torch.ops.{str(side.operator).removesuffix('.default')}({', '.join(given)})"

    result = call.run()
    picked = f"[{output}]" if isinstance(result, (tuple, list)) else ""
    larger = expression(call) + picked
    if smaller:
        size, other = smaller
        branch = expression(other) + picked
        lines += [f"if size == {size}:", f"    return {branch}.cpu().double().numpy()"]
        larger += _start(tensors(other.run())[output].shape, tensors(result)[output].shape)
    helper = _FILLED if any(" = filled(" in line for line in lines) else ""
    return helper + "\n    ".join(
        ["def compute(seed, size):", *lines, f"return {larger}.cpu().double().numpy()"]
    )
