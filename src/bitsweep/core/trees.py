"""Nested arguments and outputs: tuples, lists, mappings and dataclasses."""

from __future__ import annotations

import copy
import dataclasses
import functools
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

# How far to look into objects that are no known container, such as a cache or what a closure holds.
_DEPTH = 6


def children(node: Any) -> dict[Any, Any] | None:
    """List a container's entries by key, index or field; None for anything else."""
    if isinstance(node, Mapping):
        return dict(node)
    if isinstance(node, (tuple, list)):
        names = getattr(node, "_fields", None) or getattr(node, "__match_args__", None) or range(len(node))
        return dict(zip(names, node, strict=False))
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        return {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    return None


def rebuild(node: Any, entries: dict[Any, Any]) -> Any:
    """Make a new container like `node` that holds `entries`."""
    if isinstance(node, tuple) and hasattr(node, "_fields"):
        return type(node)(*entries.values())
    if isinstance(node, (tuple, list)):
        return type(node)(entries.values())
    if isinstance(node, types.MappingProxyType):
        return entries
    twin = copy.copy(node)
    for key, entry in entries.items():
        if isinstance(node, Mapping):
            twin[key] = entry
        else:
            object.__setattr__(twin, key, entry)
    return twin


def apply(change: Callable[[Any], Any], tree: Any) -> Any:
    entries = children(tree)
    if entries is None:
        return change(tree)
    return rebuild(tree, {key: apply(change, entry) for key, entry in entries.items()})


def attributes(node: Any) -> dict[str, Any]:
    """List a plain object's own attributes."""
    if isinstance(node, (type, types.ModuleType)):
        return {}
    return dict(getattr(node, "__dict__", {}))


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _held(node: Any) -> list[Any]:
    if isinstance(node, types.FunctionType):
        cells = []
        for cell in node.__closure__ or ():
            try:
                cells.append(cell.cell_contents)
            except ValueError:  # The variable is not assigned yet.
                continue
        named = [node.__globals__[name] for name in _names(node.__code__) if name in node.__globals__]
        package = node.__globals__.get("__package__") or ""
        # A library's functions lead to its caches, which hold no inputs and change as it is used.
        if "-packages" in node.__code__.co_filename or package.partition(".")[0] == "bitsweep":
            named = []
        return [*cells, *(node.__defaults__ or ()), *(node.__kwdefaults__ or {}).values(), *named]
    if isinstance(node, types.MethodType):
        return [node.__self__, node.__func__]
    if isinstance(node, functools.partial):
        return [node.func, node.args, node.keywords]
    if isinstance(node, types.BuiltinMethodType):
        return [node.__self__]
    entries = children(node)
    return list((attributes(node) if entries is None else entries).values())


def reachable(root: Any, wanted: Callable[[Any], object], skip: tuple[type, ...] = ()) -> list[Any]:
    """Find the wanted objects that `root` holds, through containers, attributes, closures and named globals."""
    matches, seen, level = [], {}, [root]
    for _ in range(_DEPTH):
        following = []
        for node in level:
            if id(node) in seen or node is None or isinstance(node, (str, bytes, int, float, *skip)):
                continue
            seen[id(node)] = node
            if wanted(node):
                matches.append(node)
            else:
                following += _held(node)
        level = following
    return matches
