"""A sweep that bitsweep 0.1.0 stored. Every release must read it, so never make it again.

It is `run task=linear size=1..12 threads=1,2 device=cpu,cuda explain=true`, then `fix`, with a dump of its
MLflow store.
"""

import gzip
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib import resources
from pathlib import Path

import jsonschema
import pytest

import bitsweep
from bitsweep.analysis.compare import compare
from bitsweep.publish import export, report, summary
from bitsweep.store import journal
from support.tracking import runs, tracker, working_in

STORED = Path(__file__).parent / "fixtures/format-1"


@pytest.fixture(scope="module")
def results():
    return bitsweep.load(STORED / "results.json")


def test_its_results_load_and_fit_the_schema(results):
    first = results.series[0]
    assert [threshold.size for threshold in first.thresholds] == [2, 4]
    assert (first.verdict, bool(first.thresholds[0].cause), bool(first.remedies)) == ("rounding", True, True)
    assert [(c.axis, c.differs) for c in results.crossings if c.differs] == [("threads", ((5, 7), (9, 11)))]
    schema = json.loads(resources.files("bitsweep").joinpath("results.schema.json").read_text())
    jsonschema.validate(json.loads((STORED / "results.json").read_text()), schema)


def test_its_journal_gives_the_same_results(results):
    derived = journal.read(STORED).results()
    assert [series.id for series in derived.series] == [series.id for series in results.series]
    assert [series.thresholds for series in derived.series] == [
        series.thresholds for series in results.series
    ]
    assert compare(results, derived).status == "same"


@pytest.mark.parametrize("show", [summary.text, export.markdown, export.table, report.render])
def test_every_renderer_shows_it(results, show):
    assert "rounding" in show(results)


def test_its_mlflow_runs_are_found_again_and_not_logged_twice(results, tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "sweep")
    store = tmp_path / "bitsweep-runs/mlflow.db"
    store.parent.mkdir()
    with closing(sqlite3.connect(store)) as connection:
        connection.executescript(gzip.decompress((STORED / "mlflow.sql.gz").read_bytes()).decode())
    subprocess.run([sys.executable, "-m", "mlflow", "db", "upgrade", f"sqlite:///{store}"], check=True)
    [before], _ = runs(store)
    with working_in(tmp_path), tracker(folder) as running:
        assert "the runs are in" in running.finish()
    [after], children = runs(store)
    assert after.info.run_id == before.info.run_id
    assert sorted(run.data.tags["bitsweep.series"] for run in children) == sorted(
        s.id for s in results.series
    )
