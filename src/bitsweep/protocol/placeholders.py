"""The `{name}` in a command's arguments.

Only an identifier in braces is one, so a shell's `${HOME}` and JSON stay as they are. `{{name}}` is the text `{name}`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from bitsweep.protocol.settings import as_typed

# A new, empty folder for each run.
OUT = "out"

_BRACES = re.compile(r"\{(?P<text>\{[^\W\d]\w*\})\}|(?<!\$)\{(?P<name>[^\W\d]\w*)\}")


def names(arguments: Iterable[str]) -> set[str]:
    return {found["name"] for argument in arguments for found in _BRACES.finditer(argument) if found["name"]}


def fill(arguments: Iterable[str], values: Mapping[str, Any]) -> list[str]:
    """Put each value in its argument. Braces in a value are only text."""
    return [
        _BRACES.sub(lambda found: found["text"] or as_typed(values[found["name"]]), argument)
        for argument in arguments
    ]
