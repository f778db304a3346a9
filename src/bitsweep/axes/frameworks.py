"""What a framework declares.

To add a framework, make a folder under frameworks/ and edit nothing else. It holds:

    spec.py       `FRAMEWORK`, as declared here. It may import only the standard library, axes/ and core/.
    backend.py    its `Backend` (probe/backend/base.py), which only a probe imports
    stand_in.py   optional: the `case` that its scripts use (probe/target/function/stand_ins.py)
    adapter.py    optional: an `Adapter` (interop/adapter.py), if its arrays do not behave as NumPy's do

tests/support/conformance.py has the checks that it must pass, and tests/toy/ is a whole small example.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from bitsweep.axes.declaration import Axis, Changes, Control


@dataclass(frozen=True, kw_only=True)
class Framework:
    name: str
    # Other spellings of its name.
    aliases: tuple[str, ...] = ()
    # Its place in lists. The first is the default.
    rank: int = 100
    # The module whose absence makes it unsupported, and the command that installs it.
    module: str
    install: str
    # The name by which scripts know that module, if not its own.
    imported_as: str | None = None
    # From the device requested to the one used. One that is not listed is taken as "gpu".
    devices: Mapping[str, str]

    # Its classes as "module:class", so that nothing imports them before they are needed.
    backend: str
    stand_in: str | None = None
    adapter: str | None = None
    # Its backend can trace a workload operator by operator.
    traces: bool = False

    # Its controls for shared axes and for `env.NAME`, by axis name, and the axes that only it has.
    controls: Mapping[str, Control] = field(default_factory=dict)
    axes: tuple[Axis, ...] = ()
    # Settings that `bitsweep nodes` tries on a CPU, beside the defaults.
    surveyed: tuple[Changes, ...] = ()

    # The packages whose versions, and the variables whose values, tell hardware classes apart. They go into
    # a class's id, so a sweep that was stored before one was added cannot be resumed on a node that has it.
    distributions: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()

    def device(self, requested: str) -> str:
        return self.devices.get(requested) or self.devices["gpu"]
