"""Sweeps that bitsweep 0.1.0 stored open whole, and can be shown, exported and compared."""

import csv
import json
import shutil
from importlib import resources

import jsonschema
import pytest

import bitsweep
from support import stored

FINISHED = [".", "explained/model", "explained/arrays", "explained/planted"]
SWEEPS = [*FINISHED, "interrupted/measuring"]


def journal_alone(name, folder):
    shutil.copy(stored.STORED / name / "journal.jsonl", folder)
    return folder


@pytest.mark.parametrize("name", SWEEPS)
def test_every_field_of_the_results_keeps_its_value(name):
    loaded = bitsweep.load(stored.STORED / name / "results.json")
    assert stored.losses(stored.read(f"{name}/results.json"), stored.plain(loaded)) == []


@pytest.mark.parametrize("name", SWEEPS)
def test_the_journal_alone_gives_every_field_again(name, tmp_path):
    derived = bitsweep.load(journal_alone(name, tmp_path))
    assert stored.losses(stored.read(f"{name}/results.json"), stored.plain(derived)) == []


@pytest.mark.parametrize("name", SWEEPS)
def test_the_results_fit_the_schema(name):
    schema = json.loads(resources.files("bitsweep").joinpath("results.schema.json").read_text())
    jsonschema.validate(stored.read(f"{name}/results.json"), schema)


def test_sizes_load_as_numbers_and_tuples():
    results = bitsweep.load(stored.STORED / "results.json")
    first = results.series[0]
    assert [threshold.size for threshold in first.thresholds] == [2, 4]
    assert list(first.digests) == list(range(1, 13))
    assert [(c.axis, c.differs) for c in results.crossings if c.differs] == [("threads", ((5, 7), (9, 11)))]


def test_a_killed_sweep_opens_with_its_crossings_unconfirmed():
    results = bitsweep.load(stored.STORED / "interrupted/repeating")
    assert (results.complete, results.pending, len(results.series)) == (False, 0, 4)
    assert [(c.differs, c.repeated) for c in results.crossings] == [(((10, 12),), False)] * 2


@pytest.mark.parametrize("name", SWEEPS)
def test_show_prints_every_field_as_json(name, tmp_path):
    shown = json.loads(stored.succeed("show", journal_alone(name, tmp_path), "--json", cwd=tmp_path))
    assert stored.losses(stored.read(f"{name}/results.json"), shown) == []


@pytest.mark.parametrize("form", ["--full", "--format=markdown"])
@pytest.mark.parametrize(
    ("name", "facts"),
    [
        (".", ["linear", "rounding", "addmm", "threads"]),
        ("explained/model", ["addmm in dense", "mkl_blas_def_sgemm_pst", "blas", "remedies.pad("]),
        ("explained/arrays", ["sgemv_kernel_4x8", "((0+1)+(2+3))", "remedies.widen(fn)", "two rows are"]),
        ("explained/planted", ["amax in shifted", "regrouped_b5a942_at_4.py", "pad(model, minimum=4)"]),
        ("interrupted/measuring", ["thirds", "3, 10", "variant.late"]),
    ],
)
def test_show_gives_the_stored_findings_causes_and_remedies(name, facts, form, tmp_path):
    shown = stored.succeed("show", stored.STORED / name / "results.json", form, cwd=tmp_path)
    assert [fact for fact in facts if fact not in " ".join(shown.split())] == []


@pytest.mark.parametrize("name", SWEEPS)
def test_the_csv_has_a_row_for_each_threshold(name, tmp_path):
    shown = stored.succeed("show", stored.STORED / name / "results.json", "--format", "csv", cwd=tmp_path)
    rows = [row for row in csv.DictReader(shown.splitlines(keepends=True)) if row["size"]]
    assert [(r["series"], int(r["size"]), r["threshold_verdict"], bool(r["cause"])) for r in rows] == [
        (series["id"], t["size"], t["verdict"], bool(t["cause"]))
        for series in stored.read(f"{name}/results.json")["series"]
        for t in series["thresholds"]
    ]


@pytest.mark.parametrize("name", [".", "explained/model", "explained/planted"])
def test_the_results_as_a_baseline_compare_equal_to_their_journal(name, tmp_path):
    baseline = stored.STORED / name / "results.json"
    compared = stored.succeed("compare", baseline, journal_alone(name, tmp_path), "--json", cwd=tmp_path)
    assert json.loads(compared)["status"] == "same"
