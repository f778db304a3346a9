"""Generating results.schema.json from the types, docstrings and comments of bitsweep/results.py."""

import dataclasses
import inspect
import json
import re
import types
import typing
from pathlib import Path

from bitsweep import results
from bitsweep.core.ranges import Ranges

FILE = Path(results.__file__).with_name("results.schema.json")
COMMAND = "python tests/support/schema.py"

_PLAIN = {int: "integer", str: "string", bool: "boolean"}
_NAMED = {Ranges: "ranges", float: "number"}
_DEFINITIONS = {
    "ranges": {
        "description": "Sorted inclusive [first, last] pairs, which never span a size that was not run.",
        "type": "array",
        "items": {"type": "array", "items": {"type": "integer", "minimum": 0}, "minItems": 2, "maxItems": 2},
    },
    "number": {
        "description": "JSON has no non-finite numbers, so those are strings.",
        "anyOf": [{"type": "number"}, {"enum": ["inf", "-inf", "nan"]}],
    },
}
_COMMENTED_FIELD = re.compile(r"((?:^    # .*\n)+)    (\w+):", re.MULTILINE)


def text():
    """Return the schema as the file holds it."""
    records = {}
    top = _record(results.Results, records)
    # The number has a default in Python, but a file must state it.
    top["required"].insert(0, "format")
    top["properties"]["format"] = {
        "const": results.FORMAT,
        "description": _comments(results.Results)["format"],
    }
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"bitsweep results, format {results.FORMAT}",
        **top,
        "$defs": records | _DEFINITIONS,
    }
    return _laid_out(schema, opened=True) + "\n"


def _record(kind, records):
    """Describe a dataclass. `records` gains the description of each one that it holds."""
    hints, comments = typing.get_type_hints(kind), _comments(kind)
    fields = dataclasses.fields(kind)
    return {
        "description": _description(kind.__doc__),
        "type": "object",
        "required": [f.name for f in fields if f.default is f.default_factory is dataclasses.MISSING],
        "properties": {
            f.name: _rule(hints[f.name], records)
            | ({"description": comments[f.name]} if f.name in comments else {})
            for f in fields
        },
    }


def _rule(hint, records):
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if hint in _NAMED:
        return {"$ref": f"#/$defs/{_NAMED[hint]}"}
    if dataclasses.is_dataclass(hint):
        # Taking its place first puts a record before those that it holds.
        records.setdefault(hint.__name__)
        records[hint.__name__] = _record(hint, records)
        return {"$ref": f"#/$defs/{hint.__name__}"}
    if origin is typing.Literal:
        return {"enum": list(args)}
    if origin in (types.UnionType, typing.Union):
        [member] = set(args) - {types.NoneType}
        return _or_null(_rule(member, records))
    if origin is dict:
        keys = {"propertyNames": {"pattern": "^[0-9]+$"}} if args[0] is int else {}
        values = _rule(args[1], records)
        return {"type": "object", **keys} | ({"additionalProperties": values} if values else {})
    if origin is tuple and args[-1] is ...:
        return {"type": "array", "items": _rule(args[0], records)}
    if origin is tuple:
        items = [_rule(arg, records) for arg in args]
        return {"type": "array", "prefixItems": items, "minItems": len(args), "maxItems": len(args)}
    return {} if hint is typing.Any else {"type": _PLAIN[hint]}


def _or_null(rule):
    if "enum" in rule:
        return {"enum": [*rule["enum"], None]}
    return rule | {"type": [rule["type"], "null"]} if "type" in rule else {"anyOf": [rule, {"type": "null"}]}


def _comments(kind):
    """Read the comment above each field of a dataclass and of its bases, by the field's name."""
    source = "".join(inspect.getsource(base) for base in kind.__mro__ if dataclasses.is_dataclass(base))
    return {
        name: _description(comment.replace("    # ", ""))
        for comment, name in _COMMENTED_FIELD.findall(source)
    }


def _description(prose):
    return re.sub(r"\bNone\b", "Null", " ".join(prose.replace("`", "").split()))


def _laid_out(value, opened, indent=""):
    """Write JSON with one line for each field of a record, so that a change is easy to review."""
    if not opened:
        return json.dumps(value)
    inner = indent + "  "
    lines = (
        f"{inner}{json.dumps(key)}: {_laid_out(item, _is_block(key, item), inner)}"
        for key, item in value.items()
    )
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def _is_block(key, item):
    return key in ("properties", "$defs", *_DEFINITIONS) or (isinstance(item, dict) and "properties" in item)


if __name__ == "__main__":
    FILE.write_text(text())
