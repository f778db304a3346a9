"""Frozen dataclasses to and from JSON, guided by their annotations.

Each member of a union of dataclasses has a field that names it, such as `kind: Literal["repeat"] = "repeat"`.
That field is `kind` or `status`. Its value is stored, so it outlives a change of the class's name.
"""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import json
import math
import types
import typing
from collections.abc import Callable
from typing import Any, TypeVar, overload

from bitsweep.core.redaction import first_line

T = TypeVar("T")


def encode(value: Any) -> Any:
    """Plain JSON values. Non-finite numbers become strings, since JSON has none."""
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, dict):
        return {str(key): encode(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [encode(item) for item in value]
    return {field.name: encode(getattr(value, field.name)) for field in dataclasses.fields(value)}


@overload
def decode(kind: type[T], data: Any) -> T: ...
@overload
def decode(kind: object, data: Any) -> Any: ...
def decode(kind: Any, data: Any) -> Any:
    """The record that `encode` wrote. Unknown fields are passed over; wrong ones raise `ValueError`."""
    return _reader(kind)(data)


def identify(value: Any) -> str:
    """A short name for a value that is the same in every process."""
    return hashlib.sha256(json.dumps(encode(value), sort_keys=True).encode()).hexdigest()[:12]


def _expect(data: Any, *kinds: type) -> Any:
    if not isinstance(data, kinds):
        raise ValueError(f"expected {kinds[0].__name__}, found {first_line(json.dumps(data), 40)}")
    return data


def _one_of(data: Any, known: tuple[Any, ...]) -> Any:
    if data not in known:
        raise ValueError(f"{first_line(json.dumps(data), 40)} is unknown")
    return data


@functools.cache
def _reader(kind: Any) -> Callable[[Any], Any]:
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        return lambda data: data
    if isinstance(kind, typing.NewType):
        return _reader(kind.__supertype__)
    if origin is typing.Literal:
        return lambda data: _one_of(data, args)
    if origin in (types.UnionType, typing.Union):
        members = [member for member in args if member is not types.NoneType]
        read = _reader(members[0]) if len(members) == 1 else _union_reader(members)
        return lambda data: None if data is None and types.NoneType in args else read(data)
    if origin is None and issubclass(kind, dict):
        return lambda data: kind(_expect(data, dict))
    if origin is dict:
        read = _reader(args[1])
        return lambda data: {args[0](key): read(item) for key, item in _expect(data, dict).items()}
    if origin is tuple and args[-1] is ...:
        read = _reader(args[0])
        return lambda data: tuple(read(item) for item in _expect(data, list))
    if origin is tuple:
        readers = [_reader(arg) for arg in args]
        return lambda data: tuple(r(item) for r, item in zip(readers, _expect(data, list), strict=True))
    if kind is float:
        return lambda data: float(_expect(data, float, int, str))
    if dataclasses.is_dataclass(kind):
        return _record_reader(kind)
    return lambda data: _expect(data, kind)


def _union_reader(members: list[Any]) -> Callable[[Any], Any]:
    tag = "kind" if all(hasattr(member, "kind") for member in members) else "status"
    readers = {getattr(member, tag): _reader(member) for member in members}
    return lambda data: readers[_one_of(_expect(data, dict).get(tag), tuple(readers))](data)


def _record_reader(kind: Any) -> Callable[[Any], Any]:
    hints = typing.get_type_hints(kind)
    readers = {field.name: _reader(hints[field.name]) for field in dataclasses.fields(kind)}
    required = [
        field.name
        for field in dataclasses.fields(kind)
        if field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
    ]

    def read(data: Any) -> Any:
        values = {}
        for name, item in _expect(data, dict).items():
            if name in readers:
                try:
                    values[name] = readers[name](item)
                except ValueError as error:
                    raise ValueError(f"{name}: {error}") from None
        for name in required:
            if name not in values:
                raise ValueError(f'"{name}" is missing')
        return kind(**values)

    return read
