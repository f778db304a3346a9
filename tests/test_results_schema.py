import dataclasses
import json
import typing
from importlib import resources

import jsonschema
import pytest

from bitsweep import results
from bitsweep.core import records
from support import planted, schema, stored

SCHEMA = json.loads(resources.files("bitsweep").joinpath("results.schema.json").read_text())
DEFINED = {"Results": SCHEMA} | {name: part for name, part in SCHEMA["$defs"].items() if name[0].isupper()}


def test_the_file_is_what_the_records_generate():
    assert schema.FILE.read_text() == schema.text(), f"the schema is out of date: run `{schema.COMMAND}`"


def test_the_schema_is_one_and_defines_every_record():
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    declared = {name for name, kind in vars(results).items() if dataclasses.is_dataclass(kind)}
    assert set(DEFINED) == declared - {"Difference"}
    assert SCHEMA["properties"]["format"]["const"] == results.FORMAT
    assert DEFINED["Threshold"]["properties"]["verdict"]["enum"] == list(results.VERDICTS)


@pytest.mark.parametrize("name", DEFINED)
def test_the_schema_has_the_fields_of_each_record(name):
    kind, described = getattr(results, name), DEFINED[name]
    hints = typing.get_type_hints(kind)
    assert set(described["properties"]) == set(hints)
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


@pytest.mark.parametrize(
    "file", sorted(stored.STORED.rglob("results.json")), ids=lambda file: file.parent.name
)
def test_results_of_the_first_release_are_valid(file):
    jsonschema.validate(json.loads(file.read_bytes()), SCHEMA)


@pytest.mark.parametrize(
    ("part", "field", "wrong"),
    [
        ("series", "iterates", 1),
        ("series", "trials", None),
        ("series", "verdict", "fine"),
        ("series", "digests", {"one": "0"}),
        ("series", "measured", [[1, 2, 3]]),
        ("series", "libraries", {"numpy": 2}),
        ("series", "pattern", {"period": 4}),
        ("crossings", "blamed", "yes"),
        ("crossings", "series", ["a"]),
        ("crossings", "max_abs", "large"),
    ],
)
def test_a_value_of_the_wrong_type_is_refused(part, field, wrong):
    data = stored.read("results.json")
    data[part][0][field] = wrong
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(data, SCHEMA)
