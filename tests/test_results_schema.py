import dataclasses
import json
import types
import typing
from importlib import resources

import jsonschema
import pytest

from bitsweep import results
from bitsweep.core import records
from bitsweep.core.ranges import Ranges
from support import planted

SCHEMA = json.loads(resources.files("bitsweep").joinpath("results.schema.json").read_text())
DEFINED = {"Results": SCHEMA} | {name: part for name, part in SCHEMA["$defs"].items() if name[0].isupper()}


def schema_of(hint):
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if hint in (Ranges, float) or dataclasses.is_dataclass(hint):
        return {"$ref": "#/$defs/" + {Ranges: "ranges", float: "number"}.get(hint, hint.__name__)}
    if origin in (types.UnionType, typing.Union):
        inner = schema_of(args[0])
        return (
            inner | {"type": [inner["type"], "null"]}
            if "type" in inner
            else {"anyOf": [inner, {"type": "null"}]}
        )
    if origin is dict:
        return {"type": "object"} | (
            {"additionalProperties": schema_of(args[1])} if schema_of(args[1]) else {}
        )
    if origin is tuple and args[-1] is ...:
        return {"type": "array", "items": schema_of(args[0])}
    if origin is tuple:
        return {
            "type": "array",
            "prefixItems": list(map(schema_of, args)),
            "minItems": len(args),
            "maxItems": len(args),
        }
    return {} if hint is typing.Any else {"type": {int: "integer", str: "string", bool: "boolean"}[hint]}


def test_the_schema_is_one_and_defines_every_record():
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    declared = {name for name, kind in vars(results).items() if dataclasses.is_dataclass(kind)}
    assert set(DEFINED) == declared - {"Difference"}
    assert SCHEMA["properties"]["format"]["const"] == results.FORMAT
    assert DEFINED["Threshold"]["properties"]["verdict"]["enum"] == list(results.VERDICTS)


@pytest.mark.parametrize("name", DEFINED)
def test_the_schema_has_the_fields_and_types_of_each_record(name):
    kind, described = getattr(results, name), DEFINED[name]
    hints = typing.get_type_hints(kind)
    assert set(described["properties"]) == set(hints)
    for field, rule in described["properties"].items():
        if not {"enum", "const"} & set(rule):
            shape = {key: value for key, value in rule.items() if key not in ("description", "propertyNames")}
            assert shape == schema_of(hints[field]), field
    required = {
        f.name for f in dataclasses.fields(kind) if f.default is f.default_factory is dataclasses.MISSING
    }
    assert set(described["required"]) - {"format"} == required


def test_real_results_are_valid_and_damaged_ones_are_not(tmp_path):
    data = records.encode(planted.sweep(tmp_path / "sweep", "variant.nudge=0,1"))
    data["series"].append(records.encode(planted.noisy()))
    data["series"][0]["thresholds"][0]["max_abs"] = records.encode(float("inf"))
    jsonschema.validate(data, SCHEMA)
    data["series"][0]["status"] = "fine"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(data, SCHEMA)
