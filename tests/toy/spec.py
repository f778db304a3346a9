"""The declarations. `BITSWEEP_PLUGINS=toy.spec` puts them in the catalog."""

from bitsweep.axes.declaration import Axis, Control
from bitsweep.axes.frameworks import Framework
from bitsweep.core import values

FRAMEWORK = Framework(
    name="toy",
    module="toy.library",
    install="put tests/ on PYTHONPATH",
    devices={"cpu": "cpu", "cuda": "cpu", "gpu": "cpu"},
    backend="toy.backend:ToyBackend",
    stand_in="toy.stand_in:Case",
    axes=(
        Axis(
            name="backwards",
            summary="whether the toy library adds from the last term",
            parse=values.boolean,
            control=Control(
                statements=lambda on, device: [f"toy.library.backwards = {on}"],
                read=lambda backend: backend.xp.backwards,
                remedies=({"backwards": True},),
            ),
        ),
    ),
)

# An axis for every framework, which wraps the task's function.
AXES = (
    Axis(
        name="rowwise",
        summary="whether the function gets one row at a time",
        parse=values.boolean,
        control=Control(
            wrapper=lambda on: ["from toy.library import RowAtATime", "fn = RowAtATime(fn)"] if on else [],
            read_trial=lambda trial: type(trial.call.fn).__name__ == "RowAtATime",
            remedies=({"rowwise": True},),
        ),
    ),
)
