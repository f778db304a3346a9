"""Putting a series' settings in force, and reading them back from the live library."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from bitsweep.axes import catalog, snippets
from bitsweep.axes.declaration import Control, LiveTrial
from bitsweep.probe.backend.base import Backend
from bitsweep.protocol.settings import KEYWORDS, as_typed
from bitsweep.workload import Unsupported


def _controls(backend: Backend) -> dict[str, Control]:
    """List the control of every axis that has a meaning here and is to be read, in the order of the axes."""
    requested = backend.settings
    controls = catalog.standing_controls(backend.name, backend.device) | {
        name: control
        for name in requested
        if (control := catalog.control(name, backend.name, backend.device))
    }
    return {
        name: control for name, control in controls.items() if name in requested or not control.on_request
    }


def _run_lines(backend: Backend, lines: list[str], **names: Any) -> dict[str, Any]:
    exec("\n".join([snippets.imports(backend.name), *lines]), names)
    return names


def apply(backend: Backend) -> None:
    """Put in force the settings that last for the process."""
    for name, control in _controls(backend).items():
        if name not in backend.settings:
            continue
        if control.apply:
            control.apply(backend, backend.settings[name])
        elif control.statements and not control.context:
            _run_lines(backend, control.statements(backend.settings[name], backend.device))


def wrapped(backend: Backend, fn: Callable[..., Any]) -> Callable[..., Any]:
    """Put a task's function inside the wrapper of each axis that has one."""
    lines = snippets.wrapper_lines(backend.settings)
    return _run_lines(backend, lines, fn=fn)["fn"] if lines else fn


@contextmanager
def in_force(backend: Backend, needs_autograd: bool) -> Iterator[None]:
    """Hold the settings that last only while a workload runs."""
    wanted = backend.implied_settings(needs_autograd) | backend.settings
    with ExitStack() as stack:
        for name, control in _controls(backend).items():
            if control.context and name in wanted:
                stack.enter_context(control.context(backend, wanted[name]))
        yield


def read(backend: Backend, trial: LiveTrial | None = None, computing: bool = True) -> dict[str, Any]:
    """Read the values in force, defaults included. Without a trial, read only those of the process.

    Without `computing`, leave out those that cannot be read without starting a library.
    """
    values = {}
    for name, control in _controls(backend).items():
        if control.computes and not computing:
            continue
        if control.read:
            values[name] = control.read(backend)
        elif control.read_trial and trial:
            values[name] = control.read_trial(trial)
    return {name: value for name, value in values.items() if value is not None}


def verify(backend: Backend, effective: dict[str, Any]) -> tuple[str, ...]:
    """Raise `Unsupported` for a setting that did not hold. Return those that could not be checked."""
    controls = _controls(backend)
    unverified = []
    for name, control in controls.items():
        if name not in backend.settings:
            continue
        requested = backend.settings[name]
        if name not in effective or not control.reached(backend):
            unverified.append(name)
        elif requested is not None and not control.holds(requested, effective[name]):
            advice = control.advice and f"; {control.advice}"
            raise Unsupported(
                f"{name}={as_typed(requested)} did not hold: {backend.name} ran with "
                f"{as_typed(effective[name])}{advice}"
            )
    ignored = (
        name
        for name, value in backend.settings.items()
        if name not in controls and _needs_control(name, value)
    )
    return (*unverified, *ignored)


def _needs_control(name: str, value: Any) -> bool:
    """Tell whether a setting asks for anything. A task's keyword is the task's, and a default is in every series."""
    axis = catalog.axis(name)
    return not name.startswith(KEYWORDS) and (axis is None or value != axis.default)
