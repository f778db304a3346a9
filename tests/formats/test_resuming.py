"""Finishing sweeps that a signal stopped under bitsweep 0.1.0."""

import json

import pytest

import bitsweep
from support import stored, sweeps

pytestmark = pytest.mark.slow

# The task's bits are the same everywhere, and these describe the machine or the run.
LOCAL = ("created", "hardware", "libraries", "effective", "unverified", "fingerprint")


@pytest.mark.parametrize(("name", "finished"), [("measuring", 2), ("repeating", 4)])
def test_resume_ends_as_the_release_did_and_measures_no_series_twice(name, finished, here, tmp_path):
    folder = stored.copy(f"interrupted/{name}", tmp_path)
    renamed = stored.move(folder, *here)
    journal = folder / "journal.jsonl"
    # A series that is measured again loses this mark.
    journal.write_text(journal.read_text().replace('"evidence":"', '"evidence":"Kept. '))

    stored.succeed("resume", folder, cwd=tmp_path)

    results = bitsweep.load(folder)
    assert (results.complete, list(results.hardware)) == (True, [here[0]])
    assert sum(series.evidence.startswith("Kept. ") for series in results.series) == finished
    expected = json.loads(renamed((stored.STORED / "interrupted/finished.json").read_text()))
    del expected["id"]
    assert stored.losses(expected, stored.plain(results), but=stored.WORDING + LOCAL) == []


def test_resume_refuses_a_task_that_has_changed_since(tmp_path):
    folder = stored.copy("interrupted/measuring", tmp_path)
    journal = folder / "journal.jsonl"
    journal.write_text(journal.read_text().replace('"/tmp/sweep"', json.dumps(str(tmp_path))))
    with (tmp_path / "planted.py").open("a") as task:
        task.write("# changed\n")

    ended = sweeps.bitsweep("resume", folder, cwd=tmp_path)

    assert (ended.returncode, "planted.py" in ended.stderr) == (2, True)
    assert bitsweep.load(folder).pending == 2


def test_the_stored_config_runs_the_same_sweep_again(tmp_path):
    config = stored.copy("interrupted/measuring", tmp_path) / "config.yaml"
    config.write_text(config.read_text().replace("/tmp/sweep", str(tmp_path)))

    again = json.loads(stored.succeed("run", config, "--json", cwd=tmp_path))

    expected = stored.read("interrupted/finished.json")["series"]
    assert stored.losses(expected, again["series"], but=("id", *stored.WORDING, *LOCAL)) == []
