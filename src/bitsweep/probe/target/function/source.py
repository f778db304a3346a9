"""A task's own file, and the stand-in for its `case`, as source that needs no bitsweep.

The file is kept as it is, but for what a script has no use for: annotations, docstrings, its `__main__` block
and the `reference` of its `Workload`. Each import of bitsweep gives way, in place and under the names that it
bound, to the definitions in stand_ins.py.
"""

from __future__ import annotations

import ast
import copy
import inspect
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from bitsweep.probe.target.function import stand_ins

CASE_CLASS = "StandInCase"


def _is_ours(module: str | None) -> bool:
    return (module or "").partition(".")[0] == "bitsweep"


def used_names(tree: ast.AST) -> set[str]:
    """List the names and attributes that some code mentions."""
    return {getattr(node, "id", None) or getattr(node, "attr", "") for node in ast.walk(tree)}


def _reached(names: set[str], definitions: Mapping[str, ast.AST]) -> set[str]:
    """Add to some names those that their definitions mention, and so on."""
    while (
        more := {name for key in names & definitions.keys() for name in used_names(definitions[key])} - names
    ):
        names = names | more
    return names


class _Plain(ast.NodeTransformer):
    """Drops the annotations of functions, and docstrings."""

    def visit_arg(self, node: ast.arg) -> Any:
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        node.returns = None
        if ast.get_docstring(node) and node.body[1:]:
            del node.body[0]
        return self.generic_visit(node)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> Any:
        return None if node.module == "__future__" else node


def _parsed(source: str | bytes) -> ast.Module:
    tree: ast.Module = _Plain().visit(ast.parse(source))
    return tree


def _stand_ins() -> dict[str, ast.stmt]:
    definitions: dict[str, ast.stmt] = {}
    for node in _parsed(inspect.getsource(stand_ins)).body:
        if isinstance(node, ast.FunctionDef):
            definitions[node.name] = node
        elif isinstance(node, ast.Assign):
            definitions[ast.unparse(node.targets[0])] = node
    return definitions


def _renamed(definition: ast.stmt, name: str) -> ast.stmt:
    renamed = copy.copy(definition)
    if isinstance(renamed, ast.FunctionDef):
        renamed.name = name
    elif isinstance(renamed, ast.Assign):
        renamed.targets = [ast.Name(name, ast.Store())]
    return renamed


def _class(name: str, body: list[ast.stmt]) -> ast.stmt:
    [definition] = ast.parse(f"class {name}: pass").body
    assert isinstance(definition, ast.ClassDef)
    definition.body = body or definition.body
    return definition


class TaskSource:
    def __init__(self, file: Path) -> None:
        tree = _parsed(file.read_bytes())
        tree.body = [node for node in tree.body if not _is_idle(node)]
        # What the file calls each thing that it imports from bitsweep, and bitsweep itself.
        names: dict[str, str] = {}
        packages: set[str] = set()
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and _is_ours(node.module) and not node.level:
                names |= _bound(node)
            elif isinstance(node, ast.Import):
                packages |= {alias.asname or "bitsweep" for alias in node.names if _is_ours(alias.name)}
        workloads = {
            *(own for own, name in names.items() if name == "Workload"),
            *(f"{p}.Workload" for p in packages),
        }
        for node in ast.walk(tree):
            if isinstance(node, ast.Call) and ast.unparse(node.func) in workloads:
                node.keywords = [keyword for keyword in node.keywords if keyword.arg != "reference"]
        self.used = used_names(tree)
        # The parts of bitsweep that have no stand-in, by the name that would be missing if the script ran one.
        self._lacking = {
            own: f"bitsweep.{name}" for own, name in names.items() if name not in _stand_ins()
        } | {
            node.attr: f"bitsweep.{node.attr}"
            for node in ast.walk(tree)
            if isinstance(node, ast.Attribute)
            and ast.unparse(node.value) in packages
            and node.attr not in _stand_ins()
        }
        tree = _WithoutBitsweep(self.used).visit(tree)
        tree.body = [node for node in tree.body if not _is_unused(node, self.used)]
        self.imported = set(_imported_modules(tree))
        self.text = ast.unparse(ast.fix_missing_locations(tree))
        self._body = tree.body

    def lacking_in(self, function: str) -> str | None:
        """Name a part of bitsweep that has no stand-in, and that loading the file or calling `function` leads to."""
        functions = {node.name: node for node in self._body if isinstance(node, ast.FunctionDef)}
        loading = (used_names(node) for node in self._body if not isinstance(node, ast.FunctionDef))
        reached = _reached({function}.union(*loading), functions)
        return next((name for own, name in self._lacking.items() if own in reached), None)


def _imported_modules(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module


def _bound(node: ast.ImportFrom) -> dict[str, str]:
    """Map the names that an import from bitsweep binds to bitsweep's own."""
    if node.names[0].name == "*":
        return {name: name for name in _stand_ins()}
    return {alias.asname or alias.name: alias.name for alias in node.names}


class _WithoutBitsweep(ast.NodeTransformer):
    def __init__(self, used: set[str]) -> None:
        self._used = used

    def visit_ImportFrom(self, node: ast.ImportFrom) -> Any:
        if node.level or not _is_ours(node.module):
            return node
        known = _stand_ins()
        bound = _bound(node).items()
        return [
            _renamed(known[name], own) for own, name in bound if own in self._used and name in known
        ] or ast.Pass()

    def visit_Import(self, node: ast.Import) -> Any:
        members = [definition for name, definition in _stand_ins().items() if name in self._used]
        return [
            _class(alias.asname or "bitsweep", members) if _is_ours(alias.name) else ast.Import([alias])
            for alias in node.names
        ]


def _is_idle(node: ast.stmt) -> bool:
    runs_as_script = isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)
    return runs_as_script or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _is_unused(node: ast.stmt, used: set[str]) -> bool:
    if isinstance(node, ast.ImportFrom):
        return {*used, "*"}.isdisjoint(alias.asname or alias.name for alias in node.names)
    return isinstance(node, ast.Pass)


def case_class(framework_case: type, used: set[str]) -> str:
    """Write a framework's stand-in as one class, with only the members that `used` leads to, and their imports."""
    members: dict[str, ast.stmt] = {}
    imports: dict[str, set[str]] = {}
    for owner in reversed(framework_case.__mro__[:-1]):
        for node in _source_of(sys.modules[owner.__module__]):
            if isinstance(node, ast.Import):
                imports[ast.unparse(node)] = {
                    alias.asname or alias.name.partition(".")[0] for alias in node.names
                }
            elif isinstance(node, ast.ClassDef) and node.name == owner.__name__:
                members |= {name: member for member in node.body if (name := _member_name(member))}
    wanted = _reached({"__init__", *used}, members)
    definition = _class(CASE_CLASS, [member for name, member in members.items() if name in wanted])
    needed = [line for line, names in imports.items() if names & used_names(definition)]
    return "\n".join([*needed, "", ast.unparse(definition)]).strip()


def _source_of(module: ModuleType) -> list[ast.stmt]:
    return _parsed(inspect.getsource(module)).body


def _member_name(member: ast.stmt) -> str | None:
    if isinstance(member, ast.Assign):
        return ast.unparse(member.targets[0])
    return member.name if isinstance(member, ast.FunctionDef) else None
