"""What a workload returned, as named arrays on the host."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from bitsweep.core import trees
from bitsweep.core.errors import TaskError, suggest
from bitsweep.interop.adapter import exported
from bitsweep.method.fields import Array, Field
from bitsweep.method.pieces import LEAST_DISTANT, Distant
from bitsweep.probe.backend.base import Backend

_ROOT = "output"
_NUMBERS = (bool, int, float, complex, np.number, np.bool_)
_TEXTS = (str, bytes)
_DEEPEST = 12
# Stands for an array that is ignored, and so is never read.
_IGNORED = Field(np.empty(0), "float64")


class _Leaf(NamedTuple):
    name: str
    # The Python that takes it from a variable named `output`. A name does not tell: keys may hold dots.
    expression: str
    # None for something that cannot be compared.
    field: Field | None


class Reader:
    """Applies a workload's `out_dims` and `compare` to its outputs."""

    def __init__(self, backend: Backend, out_dims: Any, compare: Any) -> None:
        self._backend = backend
        self._options = {"out_dims": out_dims, "compare": compare}
        self._rules: dict[str, tuple[int, str]] = {}
        self._keys_checked = False
        # The parts of the latest output that could not be compared, and that the task did not ask to ignore.
        self.passed_over: list[str] = []

    def read(self, output: Any, size: int, lazily: bool = False) -> dict[str, Field]:
        """Name and check an output's arrays. They may share the framework's memory, and so last only until the next call.

        `lazily` leaves large ones where they are.
        """
        if self._keys_checked and (field := self._in_plain_sight(output, size)):
            return {_ROOT: field}
        leaves = {leaf.name: leaf.field for leaf in self._leaves(output)}
        if not self._keys_checked:
            self._check_keys(list(leaves))
        wanted = {name: leaves[name] for name in sorted(leaves) if self.rule(name)[1] != "ignore"}
        self.passed_over = [name for name, field in wanted.items() if field is None]
        fields = {name: self._arranged(name, field, size, lazily) for name, field in wanted.items() if field}
        if not fields:
            kind = "None" if output is None else f"a {type(output).__name__}"
            raise TaskError(
                f"the workload returned {'only ignored fields' if any(leaves.values()) else kind}, with nothing to "
                "compare: return an array, a number, text, or a tuple, list, dict or dataclass of them"
            )
        return fields

    def _in_plain_sight(self, output: Any, size: int) -> Field | None:
        """Read the usual output, one small array with a row for each entry, in less time than most calls take."""
        if self.rule(_ROOT) != (0, "rows") or not self._backend.is_array(output) or hasattr(output, "mask"):
            return None
        if (shape := tuple(output.shape))[:1] != (size,) or math.prod(shape) >= LEAST_DISTANT:
            return None
        data, dtype = self._backend.to_host(output)
        if data.dtype.kind != "f":
            return None
        self.passed_over = []
        return Field(np.asarray(data, order="C"), dtype, "rows", shape=data.shape)

    def _arranged(self, name: str, field: Field, size: int, lazily: bool) -> Field:
        dim, compare = self.rule(name)
        if compare == "rows" and field.added and field.text is not None and field.text.ndim:
            field, dim = _fitted(field.text, size), 0
        data: Any = field.data
        text, shape, misfit = field.text, data.shape, None
        if data.dtype.kind not in "biufc":
            raise TaskError(
                f'"{name}" holds {data.dtype} values: return numbers or text, or use compare={{"{name}": "ignore"}}'
            )
        if compare == "rows" and text is not None and not shape:
            compare = "whole"
        elif compare == "rows" and not (-len(shape) <= dim < len(shape) and shape[dim] == size):
            compare, misfit = "whole", _does_not_follow(name, shape, dim, size)
            if size == 1:  # A model that squeezes its output is right at every other size.
                raise TaskError(misfit)
        elif compare == "rows" and dim:
            data = data.moveaxis(dim, 0) if isinstance(data, Distant) else np.moveaxis(data, dim, 0)
            text = None if text is None else np.moveaxis(text, dim, 0)
        if not (lazily and isinstance(data, Distant)):
            data = np.asarray(data, order="C")
        return Field(data, field.dtype, compare, text, shape, field.added, misfit)

    def expression(self, output: Any, field: str) -> str:
        """Write the Python that takes a field from a variable named `output`."""
        return {leaf.name: leaf.expression for leaf in self._leaves(output)}[field]

    def _leaves(
        self, node: Any, path: str = "", expression: str = "output", inside_object: bool = False
    ) -> Iterator[_Leaf]:
        """Yield each part of an output.

        Of an object that is no known container, such as a cache, only the arrays count: its numbers and strings are
        usually its own bookkeeping, such as a length.
        """
        name = path or _ROOT
        if self._is_foreign_array(node) and self.rule(name)[1] == "ignore":
            yield _Leaf(name, expression, _IGNORED)
            return
        host: Any = self._backend.distant(node) or self._backend.host(node) or exported(node)
        if host is None:
            field = None if inside_object else _plain_values(node)
        elif inside_object and not host[0].ndim:
            field = None
        else:
            field = _as_text(host[0], added=True) if host[0].dtype.kind in "USTO" else None
            field = field or Field(*host)
        if field is not None:
            yield _Leaf(name, expression, field)
            if hasattr(node, "mask") and isinstance(node, np.ma.MaskedArray):
                mask = Field(np.ma.getmaskarray(node), "bool", added=True)
                yield _Leaf(f"{name}.mask", f"np.ma.getmaskarray({expression})", mask)
            return
        if node is None:
            return
        entries = trees.children(node)
        if entries is None and host is None and not self._backend.is_module(node):
            entries, inside_object = trees.attributes(node) or None, True
        if entries is None or path.count(".") > _DEEPEST:
            yield _Leaf(name, expression, None)
            return
        for key, entry in entries.items():
            prefix = path or (_ROOT if isinstance(key, int) else "")
            step = f"[{key!r}]" if isinstance(key, int) or isinstance(node, Mapping) else f".{key}"
            yield from self._leaves(
                entry, f"{prefix}.{key}" if prefix else str(key), expression + step, inside_object
            )

    def _is_foreign_array(self, node: Any) -> bool:
        """Tell whether something is an array that may have to be copied to be read."""
        is_array = self._backend.is_array(node) or hasattr(node, "__array__") or hasattr(node, "__dlpack__")
        return is_array and not isinstance(node, np.ndarray)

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

    def _check_keys(self, names: list[str]) -> None:
        for option, given in self._options.items():
            for key, rule in given.items() if isinstance(given, Mapping) else ():
                # A field to ignore may well be None, and so absent.
                if rule != "ignore" and not any(_covers(key, name) for name in names):
                    raise TaskError(f'{option} names "{key}", which the output lacks; {suggest(key, names)}')
        self._keys_checked = True


def _covers(key: Any, name: str) -> bool:
    return any(f"{name}.".startswith(f"{prefix}.") for prefix in (key, f"{_ROOT}.{key}"))


def _plain_values(node: Any) -> Field | None:
    """Turn a Python number or string, or a list of them at any regular depth, into a field."""
    if isinstance(node, tuple) and not hasattr(node, "_fields") and all(isinstance(x, _TEXTS) for x in node):
        return _as_text(np.array(node, object), added=True)
    first = node
    while isinstance(first, list) and first:
        first = first[0]
    if isinstance(first, _TEXTS):
        is_list_of_strings = isinstance(node, list) and isinstance(node[0], str)
        return _as_text(np.array(node, object), added=not is_list_of_strings)
    if not isinstance(first, _NUMBERS):
        return None
    try:
        data = np.array(node)
    except (ValueError, TypeError, RuntimeError):
        return None
    return Field(data, data.dtype.name) if data.dtype.kind in "biufc" else None


def _as_text(items: Array, added: bool) -> Field | None:
    """Make a field of strings or bytes; None if the array holds anything else."""
    flat = items.ravel().tolist()
    if not flat or not all(isinstance(item, _TEXTS) for item in flat):
        return None
    strings = [item.decode("latin-1") if isinstance(item, bytes) else str(item) for item in flat]
    sums = np.array([zlib.crc32(string.encode(errors="surrogatepass")) for string in strings], np.int64)
    text = np.array(strings, object).reshape(items.shape)
    return Field(sums.reshape(items.shape), "int64", text=text, added=added)


def _fitted(text: Array, size: int) -> Field:
    """Cut or fill strings to one a row. A tuple of them may have one a row, or be a fixed set such as class names."""
    rows = np.full((size, *text.shape[1:]), "", object)
    rows[: len(text)] = text[:size]
    field = _as_text(rows, added=True)
    assert field is not None
    return field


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
