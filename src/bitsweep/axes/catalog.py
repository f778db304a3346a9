"""Finding frameworks and axes by name, and what a series' settings imply.

Each folder under frameworks/ gives a framework. So does each module named in BITSWEEP_PLUGINS, a list with
commas, which may define `FRAMEWORK`, `AXES` or both. That variable is for trying one out and for the tests: it
is no public interface, and every probe must inherit it and be able to import the modules.
"""

from __future__ import annotations

import functools
import importlib
import os
import pkgutil
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from bitsweep.axes import common, kernels, variables
from bitsweep.axes.declaration import Axis, Changes, Control, Resources
from bitsweep.axes.frameworks import Framework
from bitsweep.core import bundled
from bitsweep.protocol.settings import KEYWORDS, VARIABLE

PLUGINS = "BITSWEEP_PLUGINS"


class _Catalog:
    def __init__(self, plugins: str) -> None:
        folders = pkgutil.iter_modules([str(bundled.PACKAGE / "frameworks")])
        specs = [importlib.import_module(f"bitsweep.frameworks.{folder.name}.spec") for folder in folders]
        plugged = [importlib.import_module(name) for name in plugins.split(",") if name]
        declared: list[Framework] = [
            module.FRAMEWORK for module in (*specs, *plugged) if hasattr(module, "FRAMEWORK")
        ]
        declared.sort(key=lambda framework: framework.rank)
        self.frameworks = {framework.name: framework for framework in declared}
        # A framework's own axis has a control under that framework, and under no other.
        self.controls = {
            framework.name: {**{axis.name: axis.control for axis in framework.axes}, **framework.controls}
            for framework in declared
        }
        every_axis = (
            common.framework_axis(declared),
            *common.AXES,
            *(replace(axis, control=None) for framework in declared for axis in framework.axes),
            *kernels.AXES,
            *(axis for module in plugged for axis in getattr(module, "AXES", ())),
        )
        self.axes = {axis.name: axis for axis in every_axis}


_load = functools.cache(_Catalog)


def _catalog() -> _Catalog:
    return _load(os.environ.get(PLUGINS, ""))


def frameworks() -> dict[str, Framework]:
    return _catalog().frameworks


def axes() -> dict[str, Axis]:
    """List the axes that have a name of their own, which `env.NAME` has not."""
    return _catalog().axes


def axis(name: str) -> Axis | None:
    """Find the axis behind a setting; None for a task's keyword, or for a name that is unknown."""
    return variables.axis(name.removeprefix(VARIABLE)) if name.startswith(VARIABLE) else axes().get(name)


def control(name: str, framework: str, device: str) -> Control | None:
    """Find how a framework takes an axis on a device; None where the axis has no meaning there."""
    declared = axis(name)
    chosen = _catalog().controls.get(framework, {}).get(name) or (declared.control if declared else None)
    return chosen if chosen and (not chosen.devices or device in chosen.devices) else None


def standing_controls(framework: str, device: str) -> dict[str, Control]:
    """List the controls that apply whatever is requested: the named axes', then the known variables'."""
    own = (name for name in _catalog().controls[framework] if name.startswith(VARIABLE))
    names = [*axes(), *sorted({*(VARIABLE + name for name in variables.ALWAYS_READ), *own})]
    return {name: chosen for name in names if (chosen := control(name, framework, device))}


def remedies(framework: str, device: str) -> list[Changes]:
    return [
        changes for chosen in standing_controls(framework, device).values() for changes in chosen.remedies
    ]


def _declared(settings: Mapping[str, Any]) -> Iterator[tuple[Axis, Any]]:
    named = axes()
    return ((named[name], value) for name, value in settings.items() if name in named)


def resources(settings: Mapping[str, Any]) -> Resources:
    needs = [declared.resources(value) for declared, value in _declared(settings) if declared.resources]
    return Resources(cpus=max((need.cpus for need in needs), default=1), gpu=any(need.gpu for need in needs))


def varies_by_process(settings: Mapping[str, Any]) -> bool:
    return any(
        declared.varies_by_process and declared.varies_by_process(value)
        for declared, value in _declared(settings)
    )


def reaches(name: str, settings: Mapping[str, Any]) -> bool:
    """Tell whether an axis can reach the code that does the work, under a series' other settings."""
    return all(declared.lets_through(value, name) for declared, value in _declared(settings))


def may_differ_in_a_probe(name: str) -> bool:
    declared = axes().get(name)
    return declared.shares_probe if declared else name.startswith(KEYWORDS)


def distributions() -> tuple[str, ...]:
    """List the packages whose versions describe a node."""
    return tuple(name for framework in frameworks().values() for name in framework.distributions)


def recorded_variables() -> tuple[str, ...]:
    """List the variables that change numeric results. Only these are recorded from a node's environment."""
    own = (name for framework in frameworks().values() for name in framework.variables)
    return tuple(sorted({*variables.RECORDED, *own}))
