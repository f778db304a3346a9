"""Settings as the variables and lines that stand for them: in a probe, a script or a remedy.

Each function covers `names`, or by default all the settings. Call them on the node that runs the series, since
a library's path is looked up there.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from bitsweep.axes import catalog
from bitsweep.axes.declaration import Control
from bitsweep.core import redaction
from bitsweep.protocol.settings import VARIABLE, Settings

Names = Iterable[str] | None


class Requested(NamedTuple):
    name: str
    control: Control
    value: Any


def requested(settings: Settings, names: Names = None) -> Iterator[Requested]:
    """Yield the settings that have a control under their framework and device."""
    for name in settings if names is None else names:
        if control := catalog.control(name, settings.framework, settings.device):
            yield Requested(name, control, settings[name])


def imports(framework: str) -> str:
    """Write the imports that a control's lines can count on."""
    declared = catalog.frameworks()[framework]
    own = f"import {declared.module}" + (f" as {declared.imported_as}" if declared.imported_as else "")
    return "\n".join(dict.fromkeys(("import numpy as np", own)))


def environment(settings: Settings, names: Names = None) -> dict[str, str | None]:
    """List the variables that a user's process must start with. None unsets one."""
    variables: dict[str, str | None] = {}
    for name, control, value in requested(settings, names):
        if make := control.user_environment or control.environment:
            variables |= {
                variable: text
                for variable, text in make(value).items()
                # An axis unsets what could overrule it, which a user is unlikely to have set.
                if (text is not None or name.startswith(VARIABLE))
                and not redaction.is_surely_secret(variable)
            }
    if preloaded := variables.get("LD_PRELOAD"):  # A probe has the library in its own LD_PRELOAD already.
        variables["LD_PRELOAD"] = " ".join(dict.fromkeys(preloaded.split()))
    return variables


def statements(settings: Settings, names: Names = None) -> list[str]:
    """List the lines to run once the framework is imported."""
    chosen = requested(settings, names)
    return [
        line
        for _, control, value in chosen
        if control.statements
        for line in control.statements(value, settings.device)
    ]


def wrapper_lines(settings: Settings, names: Names = None) -> list[str]:
    """List the lines that rebind `fn`."""
    return [
        line
        for _, control, value in requested(settings, names)
        if control.wrapper
        for line in control.wrapper(value)
    ]


def unscriptable(settings: Settings) -> dict[str, Any]:
    """Pick out the settings for which no line can stand."""
    return {name: value for name, control, value in requested(settings) if not control.scriptable(value)}


def to_paste(settings: Settings, names: list[str]) -> str | None:
    """Write all that a user does to take on some settings, as a remedy shows it."""
    shell = [
        f"unset {variable}" if text is None else f"export {variable}={shlex.quote(text)}"
        for variable, text in environment(settings, names).items()
    ]
    lines = [
        *(f"{line}  # in the shell, before Python starts" for line in shell),
        *statements(settings, names),
        *wrapper_lines(settings, names),
    ]
    for _, control, value in requested(settings, names):
        lines += control.kernel_lines(value) if control.kernel_lines else []
    return "\n".join(lines) or None
