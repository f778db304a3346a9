"""Putting a series' settings in force, and reading them back from the live library."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from bitsweep import axes
from bitsweep.axes import variables
from bitsweep.axes.declaration import Control
from bitsweep.probe.backend.base import Backend
from bitsweep.text import phrases
from bitsweep.workload import Unsupported


def _controls(backend: Backend) -> dict[str, Control]:
    """The control of every axis that has a meaning here and is to be read."""
    requested = backend.settings
    names = [*axes.AXES, *(f"env.{name}" for name in variables.ALWAYS_READ), *requested]
    found = {
        name: axis.control(backend.name, backend.device) for name in names if (axis := axes.lookup(name))
    }
    return {name: c for name, c in found.items() if c and (name in requested or not c.on_request)}


def apply(backend: Backend) -> None:
    for name, control in _controls(backend).items():
        if control.apply and name in backend.settings:
            control.apply(backend, backend.settings[name])


@contextmanager
def in_force(backend: Backend, grad: bool) -> Iterator[None]:
    """The settings that hold only while a workload runs."""
    with ExitStack() as stack:
        stack.enter_context(backend.running(grad))
        for name, control in _controls(backend).items():
            if control.context and name in backend.settings:
                stack.enter_context(control.context(backend, backend.settings[name]))
        yield


def read(backend: Backend) -> dict[str, Any]:
    """The values in force, defaults included."""
    found = {name: control.read(backend) for name, control in _controls(backend).items()}
    return {name: value for name, value in found.items() if value is not None}


def verify(backend: Backend, effective: dict[str, Any]) -> tuple[str, ...]:
    """Raise `Unsupported` for a setting that did not hold. Return those that could not be checked."""
    unverified = []
    for name, control in _controls(backend).items():
        if name not in backend.settings:
            continue
        requested = backend.settings[name]
        if name not in effective or not control.reached(backend):
            unverified.append(name)
        elif requested is not None and not control.holds(requested, effective[name]):
            advice = control.advice and f"; {control.advice}"
            raise Unsupported(
                f"{name}={phrases.value(requested)} did not hold: {backend.name} ran with "
                f"{phrases.value(effective[name])}{advice}"
            )
    return tuple(unverified)
