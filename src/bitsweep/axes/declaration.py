"""What one axis declares: its values, where it applies, how it is set, and how it is read back."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Control:
    """How one framework takes an axis. The `Any` in first place is that framework's backend."""

    # The value in force in the live library; None where that cannot be told.
    read: Callable[[Any], Any]
    # Variables that a probe must start with for a value; None unsets one. May raise `Unsupported`.
    environment: Callable[[Any], Mapping[str, str | None]] | None = None
    # Sets a value for the rest of the process.
    apply: Callable[[Any, Any], object] | None = None
    # Sets a value while the workload runs, and not while the task builds it.
    context: Callable[[Any, Any], AbstractContextManager[Any]] | None = None
    # The devices on which the axis has a meaning; all of them if empty.
    devices: tuple[str, ...] = ()
    # Whether (requested, read back) agree.
    holds: Callable[[Any, Any], bool] = operator.eq
    # Whether the setting reached the code that the task ran. If not, it is reported as unverified.
    reached: Callable[[Any], bool] = lambda backend: True
    # Added to the reason when the value does not hold.
    advice: str = ""
    # The value is only read back when requested, because reading it has a cost or an effect.
    on_request: bool = False


@dataclass(frozen=True, kw_only=True)
class Axis:
    name: str
    summary: str
    # From the text that the user typed to the value; raises `ValueError` with the reason.
    parse: Callable[[str], Any]
    controls: Mapping[str, Control]
    # Only the four axes that every series has carry a default. The rest keep their library's.
    default: Any = None
    crossed: bool = True
    # Whether (value, device) go together. A value that belongs to another device is dropped.
    belongs: Callable[[Any, str], bool] = lambda value, device: True

    def control(self, framework: str, device: str) -> Control | None:
        """None where the axis has no meaning, and so folds."""
        control = self.controls.get(framework)
        return control if control and (not control.devices or device in control.devices) else None
