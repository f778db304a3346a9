"""`bitsweep run` as a user types it: Hydra, an embedded Ray and MLflow."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import bitsweep as api
from support import brute
from support.sweeps import bitsweep, environment

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    """The default sweep, in a folder with a space in its name."""
    folder = tmp_path_factory.mktemp("my runs")
    finished = bitsweep("run", cwd=folder)
    assert finished.returncode == 0, finished.stderr
    [path] = folder.glob("bitsweep-runs/*/results.json")
    return finished, api.load(path.parent), folder


def test_the_default_sweep_finds_what_a_brute_force_loop_finds(default):
    finished, results, _ = default
    plain = {"framework": "torch", "device": "cpu", "dtype": "float32", "threads": 1}
    [series] = [member for member in results.series if (member.task, member.settings) == ("linear", plain)]
    assert [threshold.size for threshold in series.thresholds] == brute.thresholds("linear")
    assert results.complete
    assert {member.libraries.get("openblas") for member in results.series if member.status == "ok"} > {None}
    assert finished.stdout.splitlines()[1].startswith("Bits change with the batch size")


def test_the_summary_fits_a_screen_and_has_no_noise(default):
    finished, results, _ = default
    lines = finished.stdout.splitlines()
    assert len(lines) <= 50
    for axis in ("threads", "framework"):
        assert any(line.startswith(f"{axis} ") for line in lines)
    if not any(hardware.gpu for hardware in results.hardware.values()):
        assert sum("need a GPU" in line for line in lines) == 1
    assert results.id in "".join(lines[-4:])
    assert all(line.startswith(("measuring:", "repeating:")) for line in finished.stderr.splitlines())


def test_show_prints_the_latest_sweep_again(default):
    finished, results, folder = default
    assert bitsweep("show", cwd=folder).stdout.splitlines()[:20] == finished.stdout.splitlines()[:20]
    assert json.loads(bitsweep("show", "--json", cwd=folder).stdout)["id"] == results.id


def test_out_refuses_a_folder_that_holds_a_sweep(default):
    _, results, folder = default
    out = folder / "bitsweep-runs" / results.id
    before = (out / "results.json").read_bytes()
    refused = bitsweep("run", "task=linear", "--out", out, cwd=folder)
    assert (refused.returncode, (out / "results.json").read_bytes()) == (2, before)
    assert "already holds a sweep" in refused.stderr


@pytest.mark.parametrize(
    "arguments", [["task=liner"], ["nothing.yaml"], ["task=linear", "size=5..1", "--json"]]
)
def test_bad_input_exits_2_with_one_line_and_leaves_nothing(tmp_path, arguments):
    refused = bitsweep("run", *arguments, cwd=tmp_path)
    assert (refused.returncode, refused.stdout, len(refused.stderr.splitlines())) == (2, "", 1)
    assert not list(tmp_path.iterdir())


def test_a_dry_run_counts_and_runs_nothing(tmp_path):
    arguments = ["run", "-m", "task=linear", "threads=1,2", "dtype=fp32,fp64", "tf32=false,true", "--dry-run"]
    text = bitsweep(*arguments, cwd=tmp_path).stdout
    assert "4 series" in text
    assert "256 cells, 2 probes" in text
    assert "folded: tf32 for torch on cpu" in text
    assert json.loads(bitsweep(*arguments, "--json", cwd=tmp_path).stdout)["counts"]["folded"] == 4
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("arguments", [["--help"], ["list"], ["run", "--dry-run"], ["show"]])
def test_quick_commands_load_no_heavy_library(default, arguments):
    command = [sys.executable, "-X", "importtime", "-m", "bitsweep", *arguments]
    finished = subprocess.run(command, cwd=default[2], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert "bitsweep.cli.app" in imported
    assert not imported & {"ray", "mlflow", "torch"}


def test_list_names_sweeps_tasks_and_axes(tmp_path):
    listed = json.loads(bitsweep("list", "--json", cwd=tmp_path).stdout)
    names = {title: {entry["name"] for entry in entries} for title, entries in listed.items()}
    assert "default" in names["sweeps"]
    assert names["tasks"] >= {"linear", "conv2d", "bmm", "sum", "dot", "softmax", "layer_norm", "attention"}
    assert names["axes"] >= {"threads", "cudnn.benchmark", "env.NAME"}


@pytest.mark.slow
def test_an_installed_wheel_runs_a_users_task_and_a_failure_exits_3(tmp_path):
    site = tmp_path / "site"
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, ROOT]
    subprocess.run(install, check=True, capture_output=True)
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"bin", "bitsweep"}
    (tmp_path / "mine.py").write_text("def head(case):\n    raise OSError('no weights')\n")
    arguments = [
        "run",
        "task=linear,mine.py:head",
        "framework=numpy",
        "axes=dtypes",
        "size=1..4",
        "--json",
        "--out",
        "o",
    ]
    finished = subprocess.run(
        [site / "bin/bitsweep", *arguments],
        cwd=tmp_path,
        env=environment(PYTHONPATH=str(site)),
        capture_output=True,
    )
    results = json.loads(finished.stdout)
    assert (finished.returncode, results["complete"]) == (3, False)
    assert results == json.loads((tmp_path / "o/results.json").read_text())
    assert {(s["task"], s["status"]) for s in results["series"]} >= {("linear", "ok"), ("head", "failed")}
    assert str(site) in (tmp_path / "o/journal.jsonl").read_text()
    assert "line 2, in head" in (tmp_path / "o/summary.txt").read_text()
