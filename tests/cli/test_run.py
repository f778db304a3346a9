"""`bitsweep run` as a user types it: Hydra, an embedded Ray and MLflow."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from hydra._internal.utils import get_args_parser

import bitsweep as api
from bitsweep.cli import app, run
from bitsweep.text import answer
from bitsweep.text.terms import TERMS
from support import brute, manual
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
    opening = " ".join([results.question, *answer.paragraphs(results)])
    assert finished.stdout.split()[: len(opening.split())] == opening.split()


def test_the_summary_fits_a_screen_and_has_no_noise(default):
    finished, results, _ = default
    lines = finished.stdout.splitlines()
    assert len(lines) <= 40
    for axis in ("threads", "framework"):
        assert any(line.lstrip().startswith(f"{axis}=") and " against " in line for line in lines)
    if not any(hardware.gpu for hardware in results.hardware.values()):
        assert sum("GPU" in line for line in lines) == 1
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
    assert "4 series" in text.splitlines()[0]
    assert TERMS["series"] in text.splitlines()[1]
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


def test_hydras_flags_choose_a_config_and_print_it(write, tmp_path):
    write("mine/grid.yaml", "task: dot\nhydra: {sweeper: {params: {threads: '1,2'}}}")
    printed = bitsweep("run", "-cd", "mine", "-cn=grid", "-c", "job", "-p", "threads", "--json", cwd=tmp_path)
    assert json.loads(printed.stdout) == [1, 2]
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("run --info defaults", "--cfg all"),
        ("run --experimental-rerun a.pickle", "config.yaml"),
        ("run --resolve", "--cfg"),
        ("-m task=linear", "bitsweep run -m task=linear"),
        ("run task=dot hydra.run.dir=conf", "would write over conf/config.yaml"),
    ],
)
def test_a_habit_that_cannot_be_kept_is_told_what_to_do(write, tmp_path, arguments, advice):
    write("conf/config.yaml", "task: dot")
    refused = bitsweep(*arguments.split(), cwd=tmp_path)
    assert (refused.returncode, advice in refused.stderr, len(refused.stderr.splitlines())) == (2, True, 1)


def test_every_flag_of_hydras_is_known():
    application = typer.Typer()
    application.command()(run.command)
    ours = {flag for parameter in typer.main.get_command(application).params for flag in parameter.opts}
    theirs = {flag for action in get_args_parser()._actions for flag in action.option_strings}
    assert theirs - ours == {"--help", "-h", *app._COMPLETION}


@pytest.mark.slow
def test_a_sweep_in_hydras_folder_is_the_latest_and_keeps_its_values(write, tmp_path):
    write(
        "my.yaml",
        """
        task: linear
        framework: numpy
        size: 1..3
        env.STARTED: ${now:%H%M%S%f}
        hydra:
          verbose: true
          job: {name: mine}
          sweep: {dir: "out/${hydra.job.name}/${now:%H%M%S%f}"}
          sweeper: {params: {dtype: "float32,float64"}}
        """,
    )
    finished = bitsweep("run", "my.yaml", cwd=tmp_path)
    assert (finished.returncode, " bitsweep.driver" in finished.stderr) == (0, True), finished.stderr
    [folder] = tmp_path.glob("out/mine/*")
    results = json.loads(bitsweep("resume", "--json", cwd=tmp_path).stdout)
    assert (results["name"], results["id"]) == ("mine", api.load(folder).id)
    assert [series["settings"]["env.STARTED"] for series in results["series"]] == [folder.name] * 2
    again = bitsweep("run", "my.yaml", f"hydra.run.dir={folder}", cwd=tmp_path)
    assert (again.returncode, "${now:" in again.stderr) == (2, True)


@pytest.mark.parametrize(
    ("given", "passed"),
    [("hydra.run.dir=${now:%Y}", None), ("'x=$${now:%Y}'", "'x=${now:%Y}'"), ("${PYTHON}", "python3")],
)
def test_make_drops_no_interpolation(given, passed):
    command = ["make", "--dry-run", "--no-print-directory", "sweep", "PYTHON=python3", f"ARGS={given}"]
    made = subprocess.run(command, cwd=manual.ROOT, capture_output=True, text=True)
    assert made.stdout.split()[-1] == passed if passed else "make would remove" in made.stderr
