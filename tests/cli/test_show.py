import json

import pytest

from support import planted
from support.sweeps import bitsweep


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("show")
    planted.sweep(folder / "bitsweep-runs/1", "variant.nudge=0,1")
    return folder


def test_it_prints_the_latest_sweep_without_loading_a_heavy_library(home):
    done = bitsweep("show", cwd=home, env={"PYTHONPROFILEIMPORTTIME": "1"})
    stored = (home / "bitsweep-runs/1/summary.txt").read_text()
    assert done.stdout.strip() == stored.replace(f"{home}/", "")
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"mlflow", "ray", "hydra", "torch", "jinja2"}


def test_json_is_the_results_file(home):
    printed = json.loads(bitsweep("show", "--json", cwd=home).stdout)
    assert printed == json.loads((home / "bitsweep-runs/1/results.json").read_text())


@pytest.mark.parametrize(
    ("form", "words"), [("text", "Bits change"), ("CSV", "max_eps"), ("markdown", "| Task |")]
)
def test_no_format_lets_a_name_drive_the_terminal(tmp_path, form, words):
    planted.save(planted.results(planted.series(4, task=planted.HOSTILE)), tmp_path / "saved.json")
    done = bitsweep("show", "saved.json", "--format", form, cwd=tmp_path)
    assert (done.returncode, words in done.stdout, "\x1b" in done.stdout) == (0, True, False)


def test_full_adds_the_evidence_for_ordinary_rounding(home):
    brief, full = (bitsweep("show", *flags, cwd=home).stdout for flags in ([], ["--full"]))
    assert brief.splitlines()[:3] == full.splitlines()[:3]
    assert ("\nRounding" in brief, "\nRounding" in full) == (False, True)


@pytest.mark.parametrize("flags", [["--json", "--format", "csv"], ["--full", "--json"]])
def test_two_formats_at_once_are_refused(home, flags):
    done = bitsweep("show", *flags, cwd=home)
    assert (done.returncode, done.stdout) == (2, "")
