"""Resolving `${...}` in a config of plain dicts and lists, by OmegaConf's grammar, with its resolvers and Hydra's.

OmegaConf's own resolving cannot be bounded. It parses and resolves a reference again at each use, so ten strings that
each name the one before ten times take for ever, and it spends 0.1 ms on each value, interpolated or not. Here each
is resolved once, and counted before it is built. tests/plan/test_interpolation.py compares the two.
"""

from __future__ import annotations

import datetime
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from omegaconf.errors import OmegaConfBaseException

from bitsweep.core.errors import UserError, nearest
from bitsweep.core.redaction import first_line
from bitsweep.plan import documents, hydra_internals, limits
from bitsweep.plan.limits import Allowance

# A value that something else must replace.
MISSING = "???"

_REFERENCE = re.compile(r"\$\{(\.*\w[\w.-]*(?:\[\w+\])*)(?<!\.)\}", re.ASCII)
_BRACE = re.compile("[{}]")
_NOT_GIVEN: Any = object()
_AS_TEXT = r"write \${ for those characters themselves"

Keys = tuple[str | int, ...]


class Unresolved(UserError):
    """A value cannot be resolved. `keys` lead to it."""

    def __init__(self, problem: str, keys: Keys) -> None:
        super().__init__(problem)
        self.keys = keys


class _Absent(Unresolved):
    """The key that is asked for has no value."""


def escape(text: str) -> str:
    """Write text so that it resolves to itself."""
    if text == MISSING:
        return f"${{oc.decode:'{MISSING}'}}"
    *before, last = text.split("${")
    return "\\${".join([*(part + "\\" * _backslashes(part) for part in before), last])


def _backslashes(text: str) -> int:
    return len(text) - len(text.rstrip("\\"))


class _Node:
    """A value in its place, from which its relative references start."""

    __slots__ = ("busy", "children", "is_final", "key", "parent", "target", "value")

    def __init__(self, value: Any, parent: _Node | None, key: str | int, is_final: bool) -> None:
        self.value, self.parent, self.key = value, parent, key
        # It is what an interpolation gave, in which "${" is only text.
        self.is_final = is_final
        self.children: dict[str | int, _Node] = {}
        self.target: _Node | None = None
        self.busy = False

    def child(self, key: str | int) -> _Node:
        if key not in self.children:
            self.children[key] = _Node(self.value[key], self, key, self.is_final)
        return self.children[key]

    def place(self) -> Keys:
        return (*self.parent.place(), self.key) if self.parent else ()


class _Container:
    """A list or mapping while it passes through OmegaConf's grammar, which calls `str` to put it in text."""

    def __init__(self, node: _Node, as_text: Callable[[_Node], str]) -> None:
        self.node, self._as_text = node, as_text

    def __str__(self) -> str:
        return self._as_text(self.node)


class Resolver:
    """Resolves the interpolations of one config, whose limits hold for all its calls together."""

    def __init__(self, now: datetime.datetime | None = None) -> None:
        """`now` is the one instant that every `${now:...}` gives."""
        self._instant = now or datetime.datetime.now()
        past = "the config expands past the limit of {}"
        self._values = Allowance(limits.MOST_VALUES, f"{past} values")
        self._text = Allowance(limits.MOST_TEXT, f"{past} characters")
        self._joined = Allowance(limits.MOST_TEXT, f"{past} characters")
        self._interpolations = Allowance(limits.MOST_INTERPOLATIONS, f"{past} interpolations")
        self._parsed = Allowance(
            limits.MOST_PARSED, "resolvers and nested interpolations are past the limit of {} characters"
        )
        self._trees: dict[tuple[str, bool], Any] = {}
        self._resolvers: dict[str, Callable[..., Any]] = {
            "oc.env": self._env,
            "oc.select": self._select,
            "oc.deprecated": lambda at, key, message="": self._refer(at, key),
            "oc.decode": self._decode,
            "oc.create": self._create,
            "oc.dict.keys": lambda at, key: list(self._mapping(at, key).value),
            "oc.dict.values": self._mapping_values,
            "now": self._now,
            "hydra": lambda at, key: self._refer(at, "hydra." + key),
            "python_version": self._python_version,
        }

    def resolve(self, config: dict[str, Any], *keys: str) -> Any:
        """Give the config, or the value under these keys, with nothing left to resolve. None if they are not there."""
        node = self._under(config, keys)
        return node and self._expand(node)

    def resolve_keys(self, config: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
        """Give some of the outermost keys, resolved. The others are resolved only as far as these refer to them."""
        root = self._root = _Node(config, None, "", is_final=False)
        self._values.spend(len(config))
        return {self._counted(str(key)): self._item(root, key) for key in keys}

    def mapping_at(self, config: dict[str, Any], *keys: str) -> dict[str, Any] | None:
        """Give the mapping that these keys lead to through any interpolations, as it was written."""
        try:
            node = self._under(config, keys)
        except Unresolved:
            return None
        return node.value if node and isinstance(node.value, dict) else None

    def _under(self, config: dict[str, Any], keys: tuple[str, ...]) -> _Node | None:
        self._root = _Node(config, None, "", is_final=False)
        return self._walk(self._root, keys)

    def _walk(self, node: _Node, keys: tuple[str, ...] | list[str]) -> _Node | None:
        for key in keys:
            if isinstance(node.value, dict) and key in node.value:
                node = self._follow(node.child(key))
            elif isinstance(node.value, list) and key.isdecimal() and int(key[:20]) < len(node.value):
                node = self._follow(node.child(int(key)))
            else:
                return None
        return node

    def _expand(self, place: _Node) -> Any:
        node = self._follow(place)
        value = node.value
        if not isinstance(value, (dict, list)):
            return self._counted(value)
        if node.busy:
            raise Unresolved("it refers to a list or mapping that it is in", place.place())
        self._values.spend(len(value))
        node.busy = True
        if isinstance(value, list):
            expanded: Any = [self._item(node, index) for index in range(len(value))]
        else:
            expanded = {self._counted(str(key)): self._item(node, key) for key in value}
        node.busy = False
        return expanded

    def _item(self, holder: _Node, key: str | int) -> Any:
        value = holder.value[key]
        is_plain = isinstance(value, (int, float)) or (isinstance(value, str) and not _is_special(value))
        return self._counted(value) if is_plain else self._expand(holder.child(key))

    def _counted(self, value: Any) -> Any:
        if isinstance(value, (str, int)):
            self._text.spend(len(value) if isinstance(value, str) else value.bit_length() // 3)
        return value

    def _follow(self, node: _Node) -> _Node:
        """Find the value that a node stands for, without resolving what is inside that."""
        if isinstance(node.value, _Container):
            return node.value.node
        if node.is_final or not isinstance(node.value, str) or not _is_special(node.value):
            return node
        if node.value == MISSING:
            raise _Absent(f"{MISSING} stands for a value that must be given: set it", node.place())
        if node.target is None:
            if node.busy:
                raise Unresolved(f"{_quoted(node.value)} leads back to itself", node.place())
            node.busy = True
            try:
                node.target = self._follow(_Node(self._evaluate(node), node.parent, node.key, is_final=True))
            except _Absent as error:  # A default of `oc.select` is for the key that it names, and no other.
                raise Unresolved(str(error), error.keys) from None
            except OmegaConfBaseException as error:
                raise Unresolved(_unreadable(node.value, error), node.place()) from None
            finally:
                node.busy = False
        return node.target

    def _evaluate(self, node: _Node) -> Any:
        parts = [part for part in self._parts(node) if part is not _NOT_GIVEN]
        return parts[0] if len(parts) == 1 else "".join(map(str, parts))

    def _parts(self, node: _Node) -> Iterator[Any]:
        """Give a string's literal parts and what its interpolations come to. Only unusual ones need the parser."""
        text, done = node.value, 0
        while (start := text.find("${", done)) >= 0:
            self._interpolations.spend()
            literal = text[done:start]
            pairs, is_escaped = divmod(_backslashes(literal), 2)
            yield literal[: len(literal) - pairs - is_escaped] or _NOT_GIVEN
            if is_escaped:
                part, done = "${", start + 2
            elif simple := _REFERENCE.match(text, start):
                part, done = self._refer(node, simple[1]), simple.end()
            else:
                done = self._end(text, start)
                part = self._visit(node, text[start:done])
            yield part
        yield text[done:] or _NOT_GIVEN

    def _end(self, text: str, start: int) -> int:
        """Find where an interpolation ends: where its braces close, unless one of them was in quotes."""
        depth = 0
        for brace in _BRACE.finditer(text, start, start + limits.MOST_PARSED):
            depth += 1 if brace[0] == "{" else -1
            if not depth:
                try:
                    self._tree(text[start : brace.end()], is_element=False)
                except OmegaConfBaseException:
                    break
                return brace.end()
        return len(text)

    def _tree(self, text: str, is_element: bool) -> Any:
        if (text, is_element) not in self._trees:
            self._parsed.spend(len(text))
            self._trees[text, is_element] = hydra_internals.parse_interpolation(text, is_element)
        return self._trees[text, is_element]

    def _visit(self, at: _Node, text: str, is_element: bool = False) -> Any:
        tree = self._tree(text, is_element)
        self._interpolations.spend(len(text))  # Each character takes about as long as a plain reference.
        return hydra_internals.evaluate(
            tree, lambda key: self._refer(at, key), lambda name, arguments: self._call(at, name, arguments)
        )

    def _call(self, at: _Node, name: str, arguments: tuple[Any, ...]) -> Any:
        if name not in self._resolvers:
            problem = (
                f'there is no resolver "{name}"; choose from {", ".join(self._resolvers)}, or {_AS_TEXT}'
            )
            raise Unresolved(problem, at.place())
        try:
            return self._resolvers[name](at, *arguments)
        except (TypeError, AttributeError):
            problem = (
                f"in {_quoted(at.value)}, {name} has too few or too many arguments, or one of a wrong type"
            )
            raise Unresolved(problem, at.place()) from None

    def _find(self, at: _Node, key: str) -> _Node:
        """Find the key that an interpolation names. Each dot before it is one level up."""
        dots = len(key) - len(key.lstrip("."))
        start: _Node | None = at if dots else self._root
        for _ in range(min(dots, len(at.place()) + 1) if dots else 0):
            start = start and start.parent
        if start and (node := self._walk(start, re.findall(r"[^.\[\]]+", key))):
            return node
        if key.startswith("hydra."):
            advice = "a whole sweep is one job of Hydra's, and `--cfg hydra` shows its keys"
        elif key in os.environ or key.isupper():
            advice = f"write ${{oc.env:{key}}} for the environment variable, or \\${{{key}}} for that text"
        else:
            known = nearest(key, list(self._root.value)[:1000], cutoff=0.7)
            advice = f'did you mean "{known}"?' if known else _AS_TEXT
        raise _Absent(f"${{{key}}} names no key that the config sets; {advice}", at.place())

    def _given(self, node: _Node) -> Any:
        """Hand a value to an interpolation, which may join it to others."""
        if isinstance(node.value, (dict, list)):
            return _Container(node, lambda container: self._paid(str(self._expand(container))))
        return self._paid(node.value)

    def _paid(self, value: Any) -> Any:
        self._joined.spend(len(str(value)))
        return value

    def _refer(self, at: _Node, key: str) -> Any:
        return self._given(self._find(at, key))

    # OmegaConf's resolvers

    def _env(self, at: _Node, name: str, default: Any = _NOT_GIVEN) -> str | None:
        value = os.environ.get(name, default)
        if value is _NOT_GIVEN:
            problem = (
                f"the variable {name} is not set: export it, or give a default as in ${{oc.env:{name},1}}"
            )
            raise Unresolved(problem, at.place())
        return None if value is None else str(self._paid(str(value)))

    def _select(self, at: _Node, key: str, default: Any = None) -> Any:
        try:
            return self._refer(at, key)
        except _Absent:
            return default

    def _decode(self, at: _Node, text: str | None) -> Any:
        return None if text is None else self._visit(at, text, is_element=True)

    def _create(self, at: _Node, made: Any) -> Any:
        if isinstance(made, _Container):
            return made
        if isinstance(made, str):
            self._parsed.spend(len(made))
            made = documents.of_text(made, "the text of oc.create")
        if not isinstance(made, (dict, list, type(None))):
            raise TypeError
        return self._given(_Node(made, at.parent, at.key, is_final=False))

    def _mapping(self, at: _Node, key: str) -> _Node:
        node = self._find(at, key)
        if not isinstance(node.value, dict):
            raise Unresolved(f"in {_quoted(at.value)}, {key} is no mapping", at.place())
        self._interpolations.spend(len(node.value))
        return node

    def _mapping_values(self, at: _Node, key: str) -> list[Any]:
        mapping = self._mapping(at, key)
        return [self._given(self._follow(mapping.child(name))) for name in mapping.value]

    # Hydra's resolvers

    def _now(self, at: _Node, pattern: str) -> Any:
        if re.search(r"%[-_^#0]*\d{3}", pattern):  # A field's width, which could be any amount of memory.
            raise Unresolved(f"in {_quoted(at.value)}, a field of the time is too wide", at.place())
        return self._paid(self._instant.strftime(pattern))

    def _python_version(self, at: _Node, level: str = "minor") -> str:
        levels = ("major", "minor", "micro")
        if level not in levels:
            raise Unresolved(f"python_version takes {', '.join(levels)} or nothing", at.place())
        return ".".join(map(str, sys.version_info[: levels.index(level) + 1]))


def _is_special(text: str) -> bool:
    return "${" in text or text == MISSING


def _quoted(text: str) -> str:
    shown = first_line(text, 80)
    return f'"{shown}"' if shown == text else f'"{shown}..."'


def _unreadable(text: str, error: Exception) -> str:
    problem = 'a "${" is not closed' if text.count("{") > text.count("}") else first_line(error, 200)
    return f"cannot read the interpolation in {_quoted(text)}: {problem}; {_AS_TEXT}"
