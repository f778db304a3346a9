"""Reading one YAML file of a config: as typed, within limits, and with the line of every key."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from bitsweep.core.errors import UserError
from bitsweep.plan import limits
from bitsweep.plan.limits import Allowance

# Under these keys YAML decides a value's type. Elsewhere the text is kept for its axis to read, since
# YAML would take `off` and `FALSE` for false, `010` for 8 and `1.10` for 1.1.
_TYPED = ("params", "variant", "defaults")
_TYPED_UNDER_HYDRA = re.compile(r"hydra\.(defaults|sweeper\.params\.\+*(params|variant))(\.|$)")
_SECTIONS = ("params", "variant", "env", "cudnn", "cluster", "mlflow")
_EXPONENT = re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d{1,3}")
# From this many bytes, libyaml reads a file. It is several times as fast as PyYAML, whose errors are clearer.
_LARGE = 20_000
# What libyaml refuses and PyYAML reads.
_ONLY_PYYAML = ("unexpected ':'", "Unicode character escape", "YAML document", "unknown directive")


class Document(NamedTuple):
    # Dotted keys are nested.
    values: dict[str, Any]
    # The file and line of each outermost key, and of each key in a section, under `hydra` or in `defaults`, by its
    # dotted name. An entry of a defaults list is named as in "defaults.[].override hydra/launcher".
    origins: dict[str, str]


class Unquoted(str):
    """Text that was kept as typed, though YAML takes it for a number or a boolean. `typed` gives that."""

    typed: Callable[[], Any]


def with_types(value: Any, is_typed: bool = False) -> Any:
    """Give their types to the values that interpolations have brought under `params` and `variant`."""
    if isinstance(value, dict):
        return {key: with_types(item, is_typed or key in _TYPED) for key, item in value.items()}
    if isinstance(value, list):
        return [with_types(item, is_typed) for item in value]
    if isinstance(value, Unquoted):
        return value.typed() if is_typed else str(value)
    return value


def canonical(key: str) -> str:
    """Return a key's usual spelling."""
    return "size" if key == "batch_size" else key


def number(text: str) -> int | float | None:
    """Read 1e6 as an integer and 1e-3 as a float, which YAML 1.1 leaves as text. Return None for other text."""
    if not _EXPONENT.fullmatch(text):
        return None
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def read(path: Path, package: str = "", together: Allowance | None = None) -> Document:
    """Read a config file. `package` is the key that its values will go under. They count against `together` too."""
    try:
        with path.open("rb") as stream:
            data = stream.read(limits.LARGEST_FILE + 1)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > limits.LARGEST_FILE:
        raise UserError(f"{path} is past the limit of {limits.LARGEST_FILE:,} bytes for a config file")
    with _explained(path, data):
        reader = _Reader(path, data, together)
        return Document(reader.read(package), reader.origins)


def of_text(text: str, name: str) -> Any:
    """Read YAML that is in no file, with YAML's own types. Errors call it `name`."""
    data = text.encode(errors="replace")
    with _explained(name, data):
        return _Reader(name, data, None).typed()


@contextlib.contextmanager
def _explained(path: Path | str, data: bytes) -> Iterator[None]:
    try:
        yield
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
        raise UserError(f"{path} is nested past the limit of {limits.DEEPEST} levels") from None


def _compose(base: Any, data: bytes, allowances: list[Allowance]) -> yaml.Node | None:
    """Parse a file into nodes, and stop at the first one that is past a limit."""

    class Loader(base):  # type: ignore[misc]
        depth = -1

        def descend_resolver(self, parent: object, index: object) -> None:
            for allowance in allowances:
                allowance.spend()
            self.depth += 1
            if self.depth > limits.DEEPEST:
                raise RecursionError  # libyaml would go on until its stack overflowed.

        def ascend_resolver(self) -> None:
            self.depth -= 1

    root: yaml.Node | None = Loader(data).get_single_node()
    return root


class _Reader:
    def __init__(self, path: Path | str, data: bytes, together: Allowance | None) -> None:
        self._path = path
        self._constructor = yaml.constructor.SafeConstructor()
        self._together = [together] if together else []
        self._values = self._allowance(limits.MOST_VALUES, "values")
        self._text = self._allowance(limits.MOST_TEXT, "characters")
        self.origins: dict[str, str] = {}
        self._root = self._parse(data)
        if self._root:
            self._count(self._root, 0, set())

    def _allowance(self, most: int, what: str) -> Allowance:
        return Allowance(most, f"{self._path} expands past the limit of {{}} {what}")

    def _parse(self, data: bytes) -> yaml.Node | None:
        def by(loader: Any) -> yaml.Node | None:
            return _compose(loader, data, [self._allowance(limits.MOST_VALUES, "values"), *self._together])

        if len(data) >= _LARGE and yaml.__with_libyaml__:
            try:
                return by(yaml.CSafeLoader)
            except yaml.MarkedYAMLError as error:
                if "nesting depth" in str(
                    error.problem
                ):  # It looks ahead, and some versions have a limit too.
                    raise RecursionError from None
                if not any(problem in str(error.problem) for problem in _ONLY_PYYAML):
                    raise
        return by(yaml.SafeLoader)

    def typed(self) -> Any:
        return self._root and self._value(self._root, ("",), typed=True)

    def read(self, package: str) -> dict[str, Any]:
        root = self._root
        if root is None:
            return {}
        if not isinstance(root, yaml.MappingNode):
            raise UserError(
                f"a config is lines of `key: value`, such as `task: linear` ({self._where(root)})"
            )
        keys = tuple(filter(None, package.split(".")))
        return self._mapping(root, keys, package.partition(".")[0] in _TYPED)

    def _where(self, node: yaml.Node) -> str:
        return f"{self._path}, line {node.start_mark.line + 1}"

    def _count(self, node: yaml.Node, depth: int, seen: set[yaml.Node]) -> None:
        """Refuse a file that is too large or too deep once its aliases are expanded."""
        self._values.spend()
        if node in seen:  # It was counted once as it was parsed.
            for allowance in self._together:
                allowance.spend()
        seen.add(node)
        if depth > limits.DEEPEST:
            raise RecursionError
        if isinstance(node, yaml.ScalarNode):
            self._text.spend(len(node.value))
            return
        for entry in node.value:
            for child in entry if isinstance(entry, tuple) else (entry,):
                self._count(child, depth + 1, seen)

    def _value(self, node: yaml.Node, keys: tuple[str, ...], typed: bool) -> Any:
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, keys, typed)
        if isinstance(node, yaml.SequenceNode):
            inside = (*keys, "[]")
            return [self._value(item, inside, typed) for item in node.value]
        assert isinstance(node, yaml.ScalarNode)
        if node.tag.endswith(":null"):
            return None
        is_exponent = not node.style and _EXPONENT.fullmatch(node.value)
        if not (is_exponent or node.tag.endswith((":int", ":float", ":bool"))):
            return node.value
        if typed:
            return self._typed(node)
        text = Unquoted(node.value)
        text.typed = functools.partial(self._typed, node)
        return text

    def _typed(self, node: yaml.ScalarNode) -> Any:
        if not node.style and (value := number(node.value)) is not None:
            return value
        if len(node.value) > limits.LONGEST_NUMBER:
            raise UserError(
                f"a number is past the limit of {limits.LONGEST_NUMBER:,} characters; "
                f"quote it if it is text ({self._where(node)})"
            )
        try:
            return self._constructor.construct_object(node)
        except (ValueError, KeyError, IndexError, OverflowError):
            kind = node.tag.rpartition(":")[2]
            raise UserError(
                f"YAML takes this for {kind}, which it is not: quote it ({self._where(node)})"
            ) from None

    def _mapping(self, node: yaml.MappingNode, keys: tuple[str, ...], typed: bool) -> dict[str, Any]:
        own = {id(key) for key, _ in node.value}
        # Merged entries come first, so that the mapping's own replace them.
        self._constructor.flatten_mapping(node)
        result: dict[str, Any] = {}
        written: set[tuple[str, ...]] = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise UserError(f"a key must be a name ({self._where(key)})")
            section, dot, rest = key.value.partition(".")
            is_hydras = (*keys, section)[0].partition(".")[0] == "hydra"
            is_split = dot and section in _SECTIONS and not typed and not is_hydras
            parts: tuple[str, ...] = (section, rest) if is_split else (key.value,)
            parts = parts if keys else (canonical(parts[0]), *parts[1:])
            if parts in written:
                raise UserError(
                    f'"{key.value}" is given twice; a list holds several values ({self._where(key)})'
                )
            if id(key) in own:
                written.add(parts)
            is_typed = typed or parts[0] in _TYPED
            if is_hydras or keys[-2:] == ("defaults", "[]"):
                name = ".".join((*keys, *parts))
                self._text.spend(len(name))  # It repeats all the keys above it.
                self.origins[name] = self._where(key)
                is_typed = typed or bool(_TYPED_UNDER_HYDRA.match(name))
            elif node is self._root or (len(keys) == 1 and keys[0] in _SECTIONS):
                self.origins[".".join((*keys, *parts))] = self._where(key)
            entry = self._value(value, (*keys, *parts), is_typed)
            entry = {rest: entry} if len(parts) > 1 else entry
            earlier = result.get(parts[0])
            if parts[0] in _SECTIONS and isinstance(earlier, dict) and isinstance(entry, dict):
                earlier.update(entry)
            else:
                result[parts[0]] = entry
        return result
