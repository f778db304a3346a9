"""The config keys and values that a shell may complete. Nothing here loads Hydra, which takes longer than a key press."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from bitsweep.axes import catalog
from bitsweep.axes.declaration import Axis
from bitsweep.core import bundled, values
from bitsweep.plan import hydra_keys, locating
from bitsweep.plan.options import OPTIONS
from bitsweep.protocol.settings import HARDWARE, KEYWORDS, VARIABLE

_BOOLEANS = ["false", "true"]
_OTHER_VALUES = {
    "search": ["auto", "exhaustive", "adaptive"],
    "explain": _BOOLEANS,
    hydra_keys.MODE: ["RUN", "MULTIRUN"],
    hydra_keys.VERBOSE: _BOOLEANS,
}


def sweeps(folders: Sequence[Path]) -> list[str]:
    return [*locating.options(folders, ""), *bundled.files("sweeps", ".yaml")]


def keys(typed: str, folders: Sequence[Path], sweep: Path | None, tasks: Sequence[str]) -> Iterator[str]:
    """List keys with their "=", and sections with their ".", for a key that starts as `typed`."""
    names = ["task", "command", "size", HARDWARE, "exclude", *catalog.axes(), *OPTIONS, *groups(folders)]
    yield from (f"{name}=" for name in names)
    if typed.startswith(VARIABLE):
        yield from (f"{VARIABLE}{name}=" for name in catalog.recorded_variables())
    elif typed.startswith(KEYWORDS):
        yield from (f"{prefix}{name}=" for name in _keywords(sweep, tasks) for prefix in KEYWORDS)
    elif typed.startswith("hydra."):
        yield from (key + ("." if key in hydra_keys.OPEN else "=") for key in hydra_keys.HONOURED)
    else:
        yield from (VARIABLE, *KEYWORDS, "hydra.")


def groups(folders: Sequence[Path]) -> list[str]:
    """List the config groups. The sweep's own folder may hold anything, so a group is a folder with YAML in it."""
    inside = (path for folder in folders for path in folder.glob("[!._]*"))
    return [path.name for path in inside if path.name != "conf" and locating.options([path], "")]


def values_of(key: str, folders: Sequence[Path]) -> list[str]:
    if key == "task":
        return list(bundled.files("tasks", ".py"))
    if axis := catalog.axes().get(key):
        return _named_values(axis)
    return _OTHER_VALUES.get(key) or locating.options(folders, key.partition("@")[0])


def _named_values(axis: Axis) -> list[str]:
    """An axis's summary names its values, and its parser tells them from the other words."""
    if axis.parse is values.boolean:
        return _BOOLEANS
    if axis.parse is str:
        return []
    found = []
    for word in re.findall(r"\w+", axis.summary):
        with contextlib.suppress(ValueError):
            if str(axis.parse(word)).lower() == word:
                found.append(word)
    return found


def functions(file: Path) -> list[str]:
    """List the functions in a file that could be tasks."""
    import ast

    from bitsweep.plan import sources

    tree = sources.parse(file)
    defined = (node for node in (tree.body if tree else ()) if isinstance(node, ast.FunctionDef))
    return [node.name for node in defined if node.args.args and not node.name.startswith("_")]


def _keywords(sweep: Path | None, named: Sequence[str]) -> Iterator[str]:
    """List the keywords of the tasks that the command line names, or else the sweep's own file."""
    from bitsweep.plan import documents, tasks

    if sweep and not named:
        listed = documents.read(sweep).values.get("task") or []
        named = listed if isinstance(listed, list) else [listed]
    finder = tasks.Finder([Path(), *([sweep.parent] if sweep else [])])
    for name in named:
        yield from finder.find(str(name)).keywords or ()
