"""Reading one YAML file of a config: as typed, within limits, and with the line of every key."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from bitsweep.core.errors import UserError

LARGEST_FILE = 1_000_000  # bytes
MOST_VALUES = 100_000  # after aliases and interpolations are expanded
DEEPEST = 32

# Under these keys YAML decides a value's type. Elsewhere the text is kept for its axis to read, since
# YAML would take `off` and `FALSE` for false, `010` for 8 and `1.10` for 1.1.
_TYPED = ("params", "variant", "defaults", "hydra")
_SECTIONS = ("params", "variant", "env", "cudnn", "cluster", "mlflow")
_EXPONENT = re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d{1,3}")


class Document(NamedTuple):
    # Dotted keys are nested.
    values: dict[str, Any]
    # The file and line of each key, by its dotted name.
    origins: dict[str, str]


def canonical(key: str) -> str:
    """Return a key's usual spelling."""
    return "size" if key == "batch_size" else key


def number(text: str) -> int | float | None:
    """Read 1e6 as an integer and 1e-3 as a float, which YAML 1.1 leaves as text. Return None for other text."""
    if not _EXPONENT.fullmatch(text):
        return None
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def read(path: Path, package: str = "") -> Document:
    """Read a config file. `package` is the key that its values will go under."""
    try:
        with path.open("rb") as stream:
            data = stream.read(LARGEST_FILE + 1)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > LARGEST_FILE:
        raise UserError(f"{path} is past the limit of {LARGEST_FILE:,} bytes for a config file")
    try:
        reader = _Reader(path, yaml.SafeLoader(data))
        return Document(reader.read(package), reader.origins)
    except yaml.MarkedYAMLError as error:
        marks = [mark.line + 1 for mark in (error.problem_mark, error.context_mark) if mark]
        context = f" {error.context} from line {marks[-1]}" if error.context and len(set(marks)) > 1 else ""
        if "\xa0".encode() in data:
            context += "; the file has no-break spaces, which YAML does not take for spaces"
        raise UserError(f"broken YAML: {error.problem}{context} ({path}, line {marks[0]})") from None
    except yaml.reader.ReaderError as error:
        line = data[: error.position].count(b"\n") + 1
        raise UserError(f"broken YAML: {error.reason}; save it as UTF-8 text ({path}, line {line})") from None
    except RecursionError:
        raise UserError(f"{path} is nested past the limit of {DEEPEST} levels") from None


class _Reader:
    def __init__(self, path: Path, loader: yaml.SafeLoader) -> None:
        self._path = path
        self._loader = loader
        self._values = 0
        self.origins: dict[str, str] = {}

    def read(self, package: str) -> dict[str, Any]:
        root = self._loader.get_single_node()
        if root is None:
            return {}
        if not isinstance(root, yaml.MappingNode):
            raise UserError(
                f"a config is lines of `key: value`, such as `task: linear` ({self._where(root)})"
            )
        self._count(root, 0)
        keys = tuple(filter(None, package.split(".")))
        return self._mapping(root, keys, package.partition(".")[0] in _TYPED)

    def _where(self, node: yaml.Node) -> str:
        return f"{self._path}, line {node.start_mark.line + 1}"

    def _count(self, node: yaml.Node, depth: int) -> None:
        """Refuse a file that is too large or too deep once its aliases are expanded."""
        self._values += 1
        if self._values > MOST_VALUES:
            raise UserError(f"{self._path} expands past the limit of {MOST_VALUES:,} values")
        if depth > DEEPEST:
            raise RecursionError
        if isinstance(node, yaml.CollectionNode):
            for entry in node.value:
                for child in entry if isinstance(entry, tuple) else (entry,):
                    self._count(child, depth + 1)

    def _value(self, node: yaml.Node, keys: tuple[str, ...], typed: bool) -> Any:
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, keys, typed)
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, (*keys, "[]"), typed) for item in node.value]
        assert isinstance(node, yaml.ScalarNode)
        if node.tag.endswith(":null"):
            return None
        if not typed:
            return node.value
        if node.style is None and (value := number(node.value)) is not None:
            return value
        return (
            self._loader.construct_object(node)
            if node.tag.endswith((":int", ":float", ":bool"))
            else node.value
        )

    def _mapping(self, node: yaml.MappingNode, keys: tuple[str, ...], typed: bool) -> dict[str, Any]:
        own = {id(key) for key, _ in node.value}
        # Merged entries come first, so that the mapping's own replace them.
        self._loader.flatten_mapping(node)
        result: dict[str, Any] = {}
        written: set[tuple[str, ...]] = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise UserError(f"a key must be a name ({self._where(key)})")
            section, dot, rest = key.value.partition(".")
            parts: tuple[str, ...] = (
                (section, rest) if dot and section in _SECTIONS and not typed else (key.value,)
            )
            parts = parts if keys else (canonical(parts[0]), *parts[1:])
            if parts in written:
                raise UserError(
                    f'"{key.value}" is given twice; a list holds several values ({self._where(key)})'
                )
            if id(key) in own:
                written.add(parts)
            self.origins[".".join((*keys, *parts))] = self._where(key)
            entry = self._value(value, (*keys, *parts), typed or parts[0] in _TYPED)
            entry = {rest: entry} if len(parts) > 1 else entry
            earlier = result.get(parts[0])
            both = parts[0] in _SECTIONS and isinstance(earlier, dict) and isinstance(entry, dict)
            result[parts[0]] = earlier | entry if both else entry  # type: ignore[operator]
        return result
