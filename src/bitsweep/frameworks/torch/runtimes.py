"""The `runtime` axis, and those of Inductor's options that bear on bits."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

from bitsweep.axes import variables
from bitsweep.axes.declaration import Axis, Control, LiveBackend
from bitsweep.core import values
from bitsweep.protocol.settings import RUNTIME, VARIABLE

_COMPILERS = ("aot_eager", "inductor")


def _context(backend: LiveBackend, runtime: str) -> Any:
    return backend.xp.compiler.set_stance("force_eager") if runtime == "eager" else nullcontext()


AXIS = Axis(
    name=RUNTIME,
    summary="how the function is run: eager, aot_eager, inductor or onnxruntime",
    parse=values.choice(
        "eager", *_COMPILERS, "onnxruntime", compile="inductor", onnx="onnxruntime", ort="onnxruntime"
    ),
    control=Control(
        # A task may compile parts of its function itself.
        statements=lambda runtime, device: (
            ['torch.compiler.set_stance("force_eager")'] * (runtime == "eager")
        ),
        context=_context,
        wrapper=lambda runtime: [f'fn = torch.compile(fn, backend="{runtime}")'] * (runtime in _COMPILERS),
        read=lambda backend: backend.runner.runtime,
        advice="the function may hold nothing that dynamo can compile, or compile itself with another backend",
        scriptable=lambda runtime: runtime != "onnxruntime",
        remedies=({RUNTIME: "aot_eager"}, {RUNTIME: "eager"}),
        can_change=lambda effective: effective.get(RUNTIME, "eager") != "eager",
    ),
    lets_through=lambda runtime, other: runtime != "onnxruntime" or other in ("threads", "python", RUNTIME),
)


class InductorOption(NamedTuple):
    # Under `torch._inductor.config`.
    path: str
    # The devices whose code it bears on; all of them if empty.
    devices: tuple[str, ...] = ()


# By the variable that turns each on.
INDUCTOR_OPTIONS = {
    "TORCHINDUCTOR_EMULATE_PRECISION_CASTS": InductorOption("emulate_precision_casts"),
    "TORCHINDUCTOR_DETERMINISTIC": InductorOption("deterministic", ("cuda",)),
    "TORCHINDUCTOR_BATCH_INVARIANT": InductorOption("batch_invariant", ("cuda",)),
    "TORCHINDUCTOR_EMULATE_DIVISION_ROUNDING": InductorOption("eager_numerics.division_rounding", ("cuda",)),
}


def _inductor_control(name: str, option: InductorOption) -> Control:
    return replace(
        variables.control(name),
        remedies=({VARIABLE + name: "1"},),
        can_change=lambda effective: (
            effective.get(RUNTIME) == "inductor"
            and (not option.devices or effective.get("device") in option.devices)
        ),
    )


CONTROLS = {VARIABLE + name: _inductor_control(name, option) for name, option in INDUCTOR_OPTIONS.items()}
