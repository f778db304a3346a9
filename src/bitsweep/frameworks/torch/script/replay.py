"""Running one operator again, inside the script and on copies of its inputs: as it is, in float64, and nudged.

Both sides do this without hearing from each other, so every experiment that method/judge.py may ask for is made.
"""

from __future__ import annotations

import base64
import hashlib
import io
import math
import sys
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch

from bitsweep.core import records
from bitsweep.frameworks.torch import internals as operators
from bitsweep.frameworks.torch import steps, storages
from bitsweep.frameworks.torch.script import internals, tensors
from bitsweep.frameworks.torch.steps import OperatorCall
from bitsweep.interop.adapter import dtype_name
from bitsweep.method import bits, fields, hashing, judge, nudges, thinning
from bitsweep.probe.backend import rounding
from bitsweep.protocol.commands import Replayed
from bitsweep.protocol.experiments import Experiment, Seen
from bitsweep.protocol.reasons import NoFinding, because

_MOST_VALUES, _MOST_IN_AN_EXPERIMENT = 2**22, 2**15
_MOST_SAVED_BYTES = 32 * 2**20
_ALIGNMENT = 64


def run(call: OperatorCall) -> Replayed:
    floats = [x for x in _tensors(call) if x.is_floating_point()]
    outputs = _outputs(_changed(call, _copy))
    types = {dtype_name(x.dtype) for x in (*floats, *outputs) if x.is_floating_point()}
    # An operator of half floats may keep statistics in float32, and is still one of half floats.
    dtype = max(types, key=bits.epsilon, default="float32")
    wanted = [Experiment(), *judge.first_experiments(dtype), *judge.further_experiments(dtype, rows=1)]
    wanted += judge.further_experiments(dtype, rows=1, wide=True)
    is_own = call.operator.namespace == "aten"
    values = max(sum(x.numel() for x in outputs), 1)
    seen = Seen(
        types=tuple(sorted(types)),
        all_visible=is_own,
        has_float_argument=bool(floats),
        terms=max((max((*x.shape, x.numel() // values)) for x in floats), default=0),
    )
    saved = no_call = None
    try:
        saved = _saved(call)
    except NoFinding as error:
        no_call = error.reason
    layouts = [(hashing.digest(*tensors.on_host(x)), x.stride(), _offset(x)) for x in _tensors(call)]
    return Replayed(
        output=_packed(outputs, _MOST_VALUES),
        experiments=tuple((each, _experiment(call, each, dtype)) for each in dict.fromkeys(wanted)),
        seen=seen,
        dtype=dtype,
        call=saved,
        call_digest=records.identify(layouts),
        no_call=no_call,
        python=sys.executable,
        printed=hashlib.sha256(b"".join(_bytes(x) for x in outputs)).hexdigest()[:16],
    )


def _tensors(call: OperatorCall) -> list[Any]:
    return [x for value in call.named().values() for x in steps.tensors(value)]


def _changed(call: OperatorCall, change: Callable[[Any], Any]) -> OperatorCall:
    def apply(x: Any) -> Any:
        if isinstance(x, (list, tuple)):
            return [apply(item) for item in x]
        return change(x) if steps.tensors(x) else x

    return OperatorCall(call.operator, tuple(apply(call.args)), {k: apply(x) for k, x in call.kwargs.items()})


def _offset(x: Any) -> int:
    return int(x.data_ptr() % _ALIGNMENT // x.element_size())


def _copy(x: Any) -> Any:
    """Copy just the memory that a tensor spans, and keep its strides and alignment: both can change the bits."""
    if not x.numel():
        return x.detach().clone()
    span = 1 + sum((length - 1) * stride for length, stride in zip(x.shape, x.stride(), strict=True))
    flat = torch.zeros(_offset(x) + span, dtype=x.dtype, device=x.device)
    flat[_offset(x) :] = storages.over(x.untyped_storage(), x).as_strided((span,), (1,))
    return flat.as_strided(x.shape, x.stride(), _offset(x))


def _outputs(call: OperatorCall) -> list[Any]:
    """Run a call, and list its results or, if it has none, the arguments that it wrote."""
    results = call.outputs(call.run())
    return results or steps.tensors(operators.written_arguments(call.operator, call.args, call.kwargs))


def _bytes(x: Any) -> bytes:
    return bytes(x.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().tobytes())


def _packed(outputs: list[Any], most: int) -> str:
    total = sum(x.numel() for x in outputs)
    names = ["output"] if len(outputs) == 1 else [f"output {place}" for place in range(len(outputs))]
    hosts = map(tensors.on_host, outputs)
    return fields.pack(
        [{n: thinning.thinned(*host, total, most) for n, host in zip(names, hosts, strict=True)}]
    )


def _experiment(call: OperatorCall, experiment: Experiment, dtype: str) -> str | None:
    is_on_cpu = all(x.device.type == "cpu" for x in _tensors(call))
    if (
        experiment.kind in ("watched", "loud_rows")
        or (experiment.wide and dtype == "float64")
        or (experiment.kind == "directed" and not (is_on_cpu and rounding.is_available()))
    ):
        return None
    floats = [x for x in _tensors(call) if x.is_floating_point()]
    # What may be a mask is left alone, unless there is nothing else.
    moving = [x for x in floats if not nudges.holds_counts(tensors.on_host(x)[0])] or floats
    keys = {id(x): key for key, x in enumerate(moving, 1)}

    def altered(x: Any) -> Any:
        own = x.detach().double() if experiment.wide and x.is_floating_point() else x
        if id(x) not in keys or not (experiment.mixed_signs or experiment.kind in ("nudged", "scaled")):
            return _copy(own)
        data = tensors.on_host(own)[0]
        if experiment.mixed_signs:
            data = nudges.with_mixed_signs(data, keys[id(x)])
        if experiment.kind == "nudged":
            data = nudges.nudged(data, experiment.amount, experiment.draw, keys[id(x)])
        if experiment.kind == "scaled":
            data = data * experiment.amount
        # A tensor that was expanded cannot take a value at each place.
        is_expanded = any(
            not stride and length > 1 for length, stride in zip(x.shape, own.stride(), strict=True)
        )
        return (own.contiguous() if is_expanded else _copy(own)).copy_(torch.from_numpy(np.array(data)))

    try:
        with np.errstate(all="ignore"), internals.unwatched():
            changed = _changed(call, altered)
            if experiment.kind == "directed":
                outputs = rounding.run(lambda: _outputs(changed), experiment.amount, nullcontext()).result
            else:
                outputs = _outputs(changed)
    except Exception:  # No operator has promised to take float64, or any values but its own.
        return None
    return _packed(outputs, _MOST_IN_AN_EXPERIMENT)


def _saved(call: OperatorCall) -> str:
    """Save a call as plain values, which a script can load without running any code."""
    if call.operator.namespace != "aten":
        raise NoFinding(because("not_one_operator"))
    if sum(math.prod(x.shape) * x.element_size() for x in _tensors(call)) > _MOST_SAVED_BYTES:
        raise NoFinding(because("input_too_large"))
    copy = _changed(call, _copy)
    written = steps.tensors(operators.written_arguments(copy.operator, copy.args, copy.kwargs))
    saved = {"operator": str(call.operator), "args": copy.args, "kwargs": copy.kwargs, "written": written}
    stream = io.BytesIO()
    torch.save(saved | {"outputs": steps.filled_outputs(call.operator)}, stream)
    if stream.tell() > 2 * _MOST_SAVED_BYTES:
        raise NoFinding(because("input_too_large"))
    return base64.b64encode(stream.getvalue()).decode()
