"""What an axis declares. Planning, scheduling, probes, scripts and `fix` all work from this alone.

To add an axis, write one `Axis`. If it belongs to one framework, list it in that framework's spec.py; if not,
in axes/common.py. Its `Control` says how a value is put in force and, above all, how it is read back: a setting
that cannot be read back is reported as unverified, and never as having no effect.

A value can take effect in four ways, and a control gives those that it needs:

    environment   variables that the probe starts with
    statements    lines of Python that run once the framework is imported
    context       a context that is held while the workload runs
    wrapper       lines of Python that rebind `fn`, the task's function

Scripts and remedies are made of the same variables and lines, so what a user pastes is what was measured.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

# Environment variables by name. None unsets one.
Variables = Mapping[str, str | None]
# New values by axis name.
Changes = Mapping[str, Any]
# The framework's `Backend`, and a `Trial`. Both exist only in a probe, and their modules import NumPy.
LiveBackend = Any
LiveTrial = Any


@dataclass(frozen=True, kw_only=True)
class Control:
    """How a framework takes an axis. Each function is given the requested value, unless it says otherwise."""

    # The devices on which the axis has a meaning; all of them if empty.
    devices: tuple[str, ...] = ()

    # Setting it

    # May raise `Unsupported`.
    environment: Callable[[Any], Variables] | None = None
    # Given the value and the device. The lines can use `np` and the framework's module.
    statements: Callable[[Any, str], list[str]] | None = None
    # With either of these, the probe does not run `statements`. They are for a setting that needs more care
    # there than in a script: `apply` lasts for the process, and `context` leaves the task's own set-up alone.
    apply: Callable[[LiveBackend, Any], object] | None = None
    context: Callable[[LiveBackend, Any], AbstractContextManager[Any]] | None = None
    wrapper: Callable[[Any], list[str]] | None = None

    # Reading it back

    # The value in force, from the library or else from a trial that was built with it. None if it cannot be told.
    read: Callable[[LiveBackend], Any] | None = None
    read_trial: Callable[[LiveTrial], Any] | None = None
    # It is read only when it was requested, because reading has a cost or an effect.
    on_request: bool = False
    # Reading it starts a library, which then ignores what a task sets. So it is never read before the task is built.
    computes: bool = False
    # Whether the requested value and the one read back agree.
    holds: Callable[[Any, Any], bool] = operator.eq
    # Added to the reason when they do not.
    advice: str = ""
    # Whether the setting reached the code that the task ran.
    reached: Callable[[LiveBackend], bool] = lambda backend: True

    # Scripts and remedies

    # The variables that a user needs, where those are fewer than the probe sets.
    user_environment: Callable[[Any], Variables] | None = None
    # What a user would write in a kernel's source or its compilation.
    kernel_lines: Callable[[Any], list[str]] | None = None
    # False where bitsweep applies a value in a way that no line can stand for.
    scriptable: Callable[[Any], bool] = lambda value: True
    # The settings that `fix` tries wherever this control applies.
    remedies: tuple[Changes, ...] = ()
    # Whether another value could take effect, given all of a series' values as they were read back.
    can_change: Callable[[Mapping[str, Any]], bool] = lambda effective: True
    # Part of the name of the only operator that the axis bears on. `fix` passes over a workload without it.
    operator: str | None = None


@dataclass(frozen=True, kw_only=True)
class Resources:
    """What a series reserves on its node."""

    cpus: int = 1
    gpu: bool = False


@dataclass(frozen=True, kw_only=True)
class Axis:
    name: str
    # For `bitsweep list`.
    summary: str
    # From the text that the user typed to the value. Raises `ValueError` with the reason.
    parse: Callable[[str], Any]
    # For every framework that gives no control of its own. With neither, the axis has no meaning, and folds.
    control: Control | None = None
    # Only the four axes that every series has carry a default. The rest keep their library's.
    default: Any = None
    # Whether a value and a device go together. A value that belongs to another device is dropped.
    belongs: Callable[[Any, str], bool] = lambda value, device: True
    # A value may be a path, and is then looked for beside the sweep file.
    takes_paths: bool = False
    # A value may hold commas, so a string is not split at them.
    takes_commas: bool = False

    resources: Callable[[Any], Resources] | None = None
    # Series that differ in it can share a probe, since nothing in the process is set for it.
    shares_probe: bool = False
    # With this value, the library may give other bits in each process, so every such series is repeated.
    varies_by_process: Callable[[Any], bool] | None = None
    # Given its value and another axis's name: whether that other axis still reaches the code that does the work.
    lets_through: Callable[[Any, str], bool] = lambda value, other: True

    # Two series that differ in it should give the same bits, and so are compared.
    crossed: bool = True
    # Changing it rightly changes other settings' defaults, so those do not stand in the way of blaming it.
    brings_defaults: bool = False
    # The other axes whose read-back it rightly changes, and which do not stand in the way of blaming it either.
    moves: tuple[str, ...] = ()
    # "Use this one value everywhere" is a remedy for a crossing along it.
    can_be_pinned: bool = True
