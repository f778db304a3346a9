"""The settings of one series: a value for each axis that applies to it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from bitsweep.results import Series

# An environment variable.
VARIABLE = "env."
# A keyword of the task that changes the problem, and one that should not change the result.
PARAM, VARIANT = "params.", "variant."
KEYWORDS = (PARAM, VARIANT)
# What a crossing between two hardware classes gives as its axis.
HARDWARE = "hardware"
# The axis that says whether a function is compiled, and by what.
RUNTIME = "runtime"
# The axis of `bitsweep.invariant()`.
INVARIANT = "invariant"


class Settings(dict[str, Any]):
    """Values by axis name. The four that every series has are typed properties as well.

    It is a dict because it is stored as one, and series ids are hashes of that form.
    """

    @property
    def framework(self) -> str:
        return str(self["framework"])

    @property
    def device(self) -> str:
        return str(self["device"])

    @property
    def dtype(self) -> str:
        return str(self["dtype"])

    @property
    def threads(self) -> int:
        return int(self["threads"])

    @property
    def keywords(self) -> dict[str, Any]:
        """The keyword arguments of the task."""
        return {name.partition(".")[2]: value for name, value in self.items() if name.startswith(KEYWORDS)}

    def changed(self, changes: Mapping[str, Any]) -> Settings:
        return Settings({**self, **changes})


def with_paths(keywords: Mapping[str, Any], paths: Mapping[str, str]) -> dict[str, Any]:
    """Replace each keyword that names a file, as it was typed, by the file's path."""
    return {
        name: paths.get(value, value) if isinstance(value, str) else value for name, value in keywords.items()
    }


def float_type(series: Series) -> str:
    """Name the type that a series computed in. Under dtype=keep, only what was read back tells."""
    return str(series.effective.get("dtype", series.settings["dtype"]))


def as_typed(value: Any) -> str:
    """Write a setting's value as the user would type it."""
    if value is None:
        return "default"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
