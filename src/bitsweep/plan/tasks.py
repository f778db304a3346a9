"""Finding a task and reading its signature, without importing it."""

from __future__ import annotations

import ast
import functools
import os
import sys
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from bitsweep.core import bundled
from bitsweep.core.errors import suggest
from bitsweep.plan import sources
from bitsweep.protocol.plan import TaskRef


@dataclass(frozen=True)
class Task:
    ref: TaskRef
    # Keywords with their defaults as written. None if it takes any, or its source does not tell.
    keywords: dict[str, str] | None
    summary: str = ""

    def takes(self, keyword: str) -> bool:
        return self.keywords is None or keyword in self.keywords


def bundled_tasks() -> dict[str, Task]:
    finder = Finder([])
    return {name: finder.find(name) for name in bundled.files("tasks", ".py")}


def find(text: str, folders: list[Path]) -> Task:
    return Finder(folders).find(text)


class Finder:
    """Finds the tasks of one sweep, and reads each file once however many of them it holds."""

    def __init__(self, folders: list[Path]) -> None:
        self._folders = folders
        self._bundled = bundled.files("tasks", ".py")
        self._outline = functools.cache(_outline)
        self._digests = functools.cache(sources.digests)

    def find(self, text: str) -> Task:
        """Find a bundled name, `file.py:function` or `package.module:function`, or raise `ValueError` with why not."""
        place, colon, function = text.strip().rpartition(":")
        if not colon:
            place, function = function, ""
        if place.lower().endswith(".py") or "/" in place:
            paths = (folder / os.path.expanduser(place) for folder in self._folders)
            path = next(filter(os.path.isfile, paths), None)
            if path is None:
                raise ValueError(f"the file {place} does not exist")
            if path.suffix != ".py":
                raise ValueError(f"{place} is not a .py file")
            root = path = path.resolve()
            while (root.parent / "__init__.py").is_file() and root.parent.name.isidentifier():
                root = root.parent
            return self._from_file(path, root.parent, function)
        if colon:
            return self._from_module(place, function)
        known, name = self._bundled, place.lower().replace("-", "_")
        if name not in known:
            raise ValueError(
                f'"{text}" is no bundled task; {suggest(text, known)} Your own is written file.py:function'
            )
        return self._from_file(known[name], known[name].parent, name, is_bundled=True)

    def _from_module(self, module: str, function: str) -> Task:
        if not all(part.isidentifier() for part in module.split(".")):
            raise ValueError(f'"{module}" is neither a .py file nor a module\'s name')
        for root in (*(folder.resolve() for folder in self._folders), *map(Path, filter(None, sys.path))):
            if path := sources.module_file(root, module):
                task = self._from_file(path, root, function, installed=root.name.endswith("-packages"))
                return replace(task, ref=replace(task.ref, module=module))
        raise ValueError(f"there is no module {module} here or on the Python path")

    def _from_file(
        self, path: Path, root: Path, function: str, is_bundled: bool = False, installed: bool = False
    ) -> Task:
        relative = path.relative_to(root)
        outline = self._outline(path)
        signature = _signature(outline, function, path) if outline else _Signature()
        if not function:
            raise ValueError(f"name the function too: {path.name}:function")
        ref = TaskRef(
            name=function,
            module=".".join(relative.with_suffix("").parts).removesuffix(".__init__"),
            function=function,
            root=str(root),
            path=None if installed else relative.as_posix(),
            files={} if installed else self._digests(root, path),
            bundled=is_bundled,
        )
        return Task(ref, signature.keywords, signature.summary)


class _Outline(NamedTuple):
    tree: ast.Module
    # The functions at its top level, and every name that it binds anywhere.
    defined: dict[str, ast.FunctionDef]
    bound: set[str | None]


def _outline(path: Path) -> _Outline | None:
    tree = sources.parse(path)
    if tree is None:
        return None
    bound = {
        getattr(node, "asname", None) or getattr(node, "name", None) or getattr(node, "id", None)
        for node in ast.walk(tree)
        if isinstance(node, (ast.alias, ast.FunctionDef, ast.ClassDef))
        or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    }
    return _Outline(tree, {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}, bound)


class _Signature(NamedTuple):
    """What a task's source tells of it. The fields are those of `Task`."""

    keywords: dict[str, str] | None = None
    summary: str = ""


def _signature(outline: _Outline, function: str, path: Path) -> _Signature:
    tree, defined, bound = outline
    if not function:
        raise ValueError(f"name the function too: {path.name}:{next(reversed(defined), 'function')}")
    if function not in bound and "*" not in bound and "__getattr__" not in bound:
        raise ValueError(f'{path.name} has no function "{function}"; {suggest(function, defined)}')
    if function not in defined or defined[function].decorator_list:
        return _Signature()
    node = defined[function]
    summary = (ast.get_docstring(node) or ast.get_docstring(tree) or "").partition("\n")[0]
    positional = [*node.args.posonlyargs, *node.args.args]
    defaults = [None] * (len(positional) - len(node.args.defaults)) + node.args.defaults
    pairs = list(zip([*positional, *node.args.kwonlyargs], [*defaults, *node.args.kw_defaults], strict=True))
    keywords = {argument.arg: ast.unparse(default) if default else "" for argument, default in pairs[1:]}
    return _Signature(None if node.args.kwarg else keywords, summary)


def name_all(tasks: list[Task]) -> dict[str, Task]:
    """Name each task for its function, and for its file too where two share that name."""
    named = {}
    short = Counter(task.ref.function for task in tasks)
    longer = Counter((task.ref.module, task.ref.function) for task in tasks)
    for task in tasks:
        ref = task.ref
        place = ref.module if longer[ref.module, ref.function] == 1 else f"{ref.root}/{ref.path}"
        name = ref.function if short[ref.function] == 1 or ref.bundled else f"{place}:{ref.function}"
        named[name] = replace(task, ref=replace(ref, name=name))
    return named


def name_in(text: str, tasks: dict[str, Task]) -> str:
    """Return the name of the task that `exclude` means. One that an override has taken out of the sweep matches nothing."""
    for name in (text, text.lower(), text.rpartition(":")[2]):
        if name in tasks:
            return name
    if ":" in text or text.lower() in bundled.files("tasks", ".py"):
        return text
    raise ValueError(f'"{text}" is not a task of this sweep; {suggest(text, tasks)}')
