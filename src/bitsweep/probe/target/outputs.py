"""What a workload returned, as named arrays on the host."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bitsweep.core import trees
from bitsweep.core.errors import TaskError, suggest
from bitsweep.interop.adapter import Host
from bitsweep.method.bits import Field
from bitsweep.probe.backend.base import Backend

_ROOT = "output"
_NUMBERS = (bool, int, float, complex, np.number, np.bool_)
_DEEPEST = 12


class Reader:
    """Applies a workload's `out_dims` and `compare` to its outputs."""

    def __init__(self, backend: Backend, out_dims: Any, compare: Any) -> None:
        self._backend = backend
        self._options = {"out_dims": out_dims, "compare": compare}
        self._rules: dict[str, tuple[int, str]] = {}
        self._keys_checked = False

    def read(self, output: Any, size: int) -> dict[str, Field]:
        """Name and check an output's arrays. They may share the framework's memory, and so last only until the next call."""
        arrays = {name: host for name, _, host in self._leaves(output)}
        if not self._keys_checked:
            self._check_keys(arrays)
        fields = {}
        for name in sorted(arrays):
            data, dtype = arrays[name]
            dim, compare = self.rule(name)
            if compare == "ignore":
                continue
            if data.dtype.kind not in "biufc":
                raise TaskError(
                    f'"{name}" holds {data.dtype} values: return numbers, or use compare={{"{name}": "ignore"}}'
                )
            if compare == "rows":
                if not -data.ndim <= dim < data.ndim or data.shape[dim] != size:
                    raise TaskError(_does_not_follow(name, data.shape, dim, size))
                data = np.moveaxis(data, dim, 0) if dim else data
            fields[name] = Field(
                data if data.flags.c_contiguous else np.array(data, order="C"), dtype, compare
            )
        if not fields:
            what = (
                "only ignored fields"
                if arrays
                else "None"
                if output is None
                else f"a {type(output).__name__}"
            )
            raise TaskError(
                f"the workload returned {what}, with nothing to compare: return an array, a number, "
                "or a tuple, list, dict or dataclass of them"
            )
        return fields

    def expression(self, output: Any, field: str) -> str:
        """Write the Python that takes a field from a variable named `output`. A name does not tell: keys may hold dots."""
        return {name: expression for name, expression, _ in self._leaves(output)}[field]

    def _leaves(
        self, node: Any, path: str = "", expression: str = "output", inside_object: bool = False
    ) -> Iterator[tuple[str, str, Host]]:
        """Yield the name, the expression and the values of each array in an output.

        Of an object that is no known container, such as a cache, only the arrays count.
        """
        host = self._backend.host(node)
        if host is None and not inside_object:
            host = _plain_values(node)
        if host is not None:
            if host[0].ndim or not inside_object:
                yield path or _ROOT, expression, host
            return
        if node is None or path.count(".") > _DEEPEST or self._backend.is_module(node):
            return
        entries = trees.children(node)
        if entries is None:
            entries, inside_object = trees.attributes(node), True
        for key, entry in entries.items():
            prefix = path or (_ROOT if isinstance(key, int) else "")
            name = f"{prefix}.{key}" if prefix else str(key)
            step = f"[{key!r}]" if isinstance(key, int) or isinstance(node, Mapping) else f".{key}"
            yield from self._leaves(entry, name, expression + step, inside_object)

    def rule(self, name: str) -> tuple[int, str]:
        """Look up a field's `out_dims` and `compare`."""
        if name not in self._rules:
            dim, compare = self._option("out_dims", name, 0), self._option("compare", name, "rows")
            self._rules[name] = (0, "ignore") if dim == "ignore" else (dim, compare)
        return self._rules[name]

    def _option(self, option: str, name: str, default: Any) -> Any:
        """Look up one option. A key names a field or everything under it, and the longest one wins."""
        given = self._options[option]
        if not isinstance(given, Mapping):
            return given
        keys = [key for key in given if _covers(key, name)]
        return given[max(keys, key=lambda key: len(str(key)))] if keys else default

    def _check_keys(self, arrays: dict[str, Host]) -> None:
        for option, given in self._options.items():
            for key, rule in given.items() if isinstance(given, Mapping) else ():
                # A field to ignore may well be None, and so absent.
                if rule != "ignore" and not any(_covers(key, name) for name in arrays):
                    raise TaskError(f'{option} names "{key}", which the output lacks; {suggest(key, arrays)}')
        self._keys_checked = True


def _covers(key: Any, name: str) -> bool:
    return any(f"{name}.".startswith(f"{prefix}.") for prefix in (key, f"{_ROOT}.{key}"))


def _plain_values(node: Any) -> Host | None:
    """Turn a Python number, or a list of numbers or strings at any regular depth, into an array."""
    first = node
    while isinstance(first, list) and first:
        first = first[0]
    if isinstance(first, str) and isinstance(node, list) and all(isinstance(item, str) for item in node):
        return np.array([zlib.crc32(item.encode()) for item in node], np.int64), "int64"
    if not isinstance(first, _NUMBERS):
        return None
    try:
        data = np.array(node)
    except (ValueError, TypeError, RuntimeError):
        return None
    return (data, data.dtype.name) if data.dtype.kind in "biufc" else None


def _does_not_follow(name: str, shape: tuple[int, ...], dim: int, size: int) -> str:
    def option(value: str) -> str:
        return value if name == _ROOT else f'{{"{name}": {value}}}'

    problem = (
        f'at size {size}, "{name}" has shape {shape}, which does not follow the size along dimension {dim}'
    )
    if size in shape and size > 1:
        return f"{problem}: set out_dims={option(str(shape.index(size)))}"
    whole, settings, ignore = (option(f'"{mode}"') for mode in ("whole", "settings", "ignore"))
    return (
        f"{problem}: give it one entry a row and set out_dims to that dimension, or use compare={whole} if all of it "
        f"should stay the same, compare={settings} if it depends on the size"
        + ("" if name == _ROOT else f", or compare={ignore}")
    )
