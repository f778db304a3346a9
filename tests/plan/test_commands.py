"""Planning a command as a sweep's task. Nothing here runs one."""

import dataclasses
import json
import subprocess
import sys

import pytest

from bitsweep.cli import app, candidates
from bitsweep.core import ranges
from bitsweep.core.errors import UserError
from bitsweep.plan import build, sources
from bitsweep.protocol import placeholders
from bitsweep.publish import preview
from support import manual
from support.probing import plan_of
from support.sweeps import bitsweep

TRAIN = ("python", "train.py", "--out", "{out}/w.pt")


@pytest.fixture(autouse=True)
def script(write):
    write("train.py", "raise SystemExit('a plan must not run this')")


def task_of(*arguments):
    [task] = plan_of(*arguments).tasks.values()
    return task


def test_all_after_two_dashes_is_the_command(tmp_path):
    command = [*TRAIN, "--json", "--help", "--", "threads=3"]
    finished = bitsweep("run", "--dry-run", "threads=1,2", "--json", "--", *command, cwd=tmp_path)
    shown = json.loads(finished.stdout)
    assert (shown["name"], shown["command"], shown["files"]) == ("train.py", command, ["train.py"])
    assert (shown["counts"]["series"], shown["counts"]["crossings"], shown["trials"]) == (2, 1, 1)
    assert {series["settings"]["dtype"] for series in shown["series"]} == {"keep"}


@pytest.mark.parametrize(
    ("line", "advised"),
    [
        ("run threads=1,2 python train.py --lr 3", "run threads=1,2 -- python train.py --lr 3"),
        ("-- python train.py", "run -- python train.py"),
    ],
)
def test_a_line_that_lacks_a_word_is_put_right(monkeypatch, line, advised):
    monkeypatch.setattr(app.app, "registered_commands", [])
    with pytest.raises(UserError, match=f": bitsweep {advised}$"):
        app._dispatch(line.split())


@pytest.mark.parametrize("arguments", [("--", "task=linear"), ("task=linear", "--"), ("--", "default")])
def test_two_dashes_may_only_end_the_flags(arguments):
    assert plan_of(*arguments).tasks["linear"].command == ()


@pytest.mark.parametrize(
    "written",
    [
        "python train.py --lr {lr} 'a, b' 010",
        "|\n  python train.py \\\n    --lr {lr} 'a, b' 010",
        "[python, train.py, --lr, {lr}, 'a, b', '010']",
    ],
)
def test_a_sweep_file_has_a_line_or_a_list(write, written):
    file = write("my.yaml", f"command: {written}\nparams.lr: [0.1, 0.2]")
    assert task_of(file).command == ("python", "train.py", "--lr", "{lr}", "a, b", "010")


def test_the_command_line_replaces_a_files_task_or_command(write):
    plan = plan_of(write("a.yaml", "task: linear\nthreads: [1, 2]\ntrials: 3"), "--", *TRAIN)
    assert (list(plan.tasks), len(plan.points), plan.trials) == (["train.py"], 2, 1)
    file = write("b.yaml", "command: python train.py")
    assert task_of(file, "task=linear").name == "linear"
    assert task_of(file, "command=python other.py a,b {out}").command[1:] == ("other.py", "a,b", "{out}")


def test_a_size_is_the_last_step():
    assert plan_of("size=5..9", "--", *TRAIN).sizes == ranges.span(1, 9)
    assert plan_of("--", *TRAIN).sizes == ranges.span(1, ranges.LARGEST)


def test_only_a_name_in_braces_is_filled():
    arguments = ["{a}", "--x={a}/{b}", "{{a}}", "${HOME}", '{"a": {"b": 1}}', "{}"]
    assert placeholders.names(arguments) == {"a", "b"}
    filled = placeholders.fill(arguments, {"a": "one {b}", "b": 2})
    assert filled == ["one {b}", "--x=one {b}/2", "{a}", *arguments[3:]]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("torchrun --nproc-per-node 2 src/fit.py", "fit.py"),
        ("python -m pkg.fit --base other.py", "pkg.fit"),
        ("python -m torch.distributed.run fit.py", "fit.py"),
        ("./build/solver", "solver"),
    ],
)
def test_a_command_is_named_for_what_it_runs(command, name):
    assert task_of("--", *command.split()).name == name


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--"], "it is empty"),
        (["--", "train.py"], "write python train.py"),
        (["--", "python train.py"], "without the quotes"),
        (["--", "SEED=1", *TRAIN], "give env.SEED=... before the --"),
        (["--", "--dry-run", *TRAIN], "flags go before the --"),
        (["command=python train.py | tee log"], "no shell runs it"),
        (["command=python a.py", "--", *TRAIN], "both give the command"),
        (["task=linear", "--", *TRAIN], "this has both"),
        (["variant.ranks=1,2", "--", *TRAIN, "{rank}"], "did you mean {ranks}?"),
        (["variant.ranks=1,2", "--", *TRAIN], "the command does not use it"),
        (["params.out=a", "--", *TRAIN], "each run's own new folder"),
        (["tf32=true,false", "--", *TRAIN, "{tf32}"], "not every series has a value"),
        (["runtime=inductor", "--", *TRAIN], "sweep variant.runtime"),
        (["framework=jax", "--", *TRAIN], "and not jax"),
        (["seed=3", "--", *TRAIN], "give params.seed"),
        (["--", *TRAIN, "--api-key", "hunter2hunter2"], "cannot hold a secret"),
        (["params.k=hunter2hunter2", "--", *TRAIN, "--api-key={k}"], "cannot hold a secret"),
    ],
)
def test_a_bad_command_is_refused_with_advice(arguments, words):
    with pytest.raises(UserError) as raised:
        plan_of(*arguments)
    assert words in str(raised.value) and "hunter2" not in str(raised.value)


def test_what_a_script_reads_travels_and_what_it_writes_does_not(write):
    write("train.py", "import helper\nx = np.load('x.npy')\nnp.save('y.npy', x)\nopen('log.txt', 'w')")
    write("go.sh", 'python "$(dirname "$0")/train.py" "$@"')
    for name in ("helper.py", "unused.py", "x.npy", "y.npy", "log.txt", "a.yaml", "b.yaml", "scores.json"):
        write(name, "1")
    command = ["bash", "go.sh", "--config", "{config}.yaml", "--out", "scores.json"]
    task = task_of("variant.config=a,b", "--", *command)
    assert set(task.files) == {"go.sh", "train.py", "helper.py", "x.npy", "a.yaml", "b.yaml"}
    assert set(sources.load([task])) == set(task.files.values())


def test_a_module_travels_with_its_package(write):
    for name, text in {"__init__": "", "__main__": "from . import model", "model": "", "unused": ""}.items():
        write(f"pkg/{name}.py", text)
    assert set(task_of("--", "python", "-m", "pkg").files) == {
        f"pkg/{name}.py" for name in ("__init__", "__main__", "model")
    }


def test_a_script_is_found_beside_its_sweep_file(write):
    script = write("exp/fit.py", "").resolve()
    task = task_of(write("exp/my.yaml", "command: python fit.py"))
    assert (list(task.files), task.keyword_files) == (["exp/fit.py"], {"fit.py": str(script)})


def test_the_saved_config_gives_the_same_plan_from_any_folder(write, monkeypatch):
    awkward = ["${HOME}", "\\${a}", "010", "1e3", "null", "???", "", "a, b", "{{n}}", "{n}", "é\n"]
    plan = plan_of("variant.n=1,2", "--", *TRAIN, *awkward)
    assert plan.tasks["train.py"].command == (*TRAIN, *awkward)
    saved = write("elsewhere/config.yaml", plan.config.encode())
    assert dataclasses.replace(plan_of(saved), id=plan.id, name=plan.name, created=plan.created) == plan
    monkeypatch.chdir(saved.parent)
    assert task_of(saved).files == plan.tasks["train.py"].files


def test_a_dry_run_says_what_is_missing_and_when_runs_take_turns():
    shown = preview.text(build.build(["size=20", "--", "no-such-program", "absent.py", "a b"]))
    for words in ("absent.py 'a b'", "after step 20", "one at a time", "no-such-program and absent.py."):
        assert words in shown
    shown = preview.text(build.build(["--", sys.executable, *TRAIN[1:]]))
    assert "machines: train.py." in shown and "one at a time" not in shown and "Not found" not in shown


def test_completion_leaves_the_command_alone():
    assert candidates.of(["run", "comm"], app._COMMANDS, app._command) == ["command="]
    assert candidates.of(["run", "--", "python", "thr"], app._COMMANDS, app._command) == []


def test_make_passes_a_placeholder_on_and_does_not_drop_a_mistyped_one():
    def make(line):
        command = ["make", "--dry-run", "--no-print-directory", "sweep", f"ARGS={line}"]
        return subprocess.run(command, cwd=manual.ROOT, capture_output=True, text=True)

    assert make(f"-- {' '.join(TRAIN)}").stdout.split()[-5:] == ["--", *TRAIN]
    assert "make would remove" in make("-- python train.py --out ${out}/w.pt").stderr


def test_the_manuals_example_plans(write):
    plan = plan_of(write("my.yaml", manual.blocks("docs/configuration.md", "yaml")[-1]))
    assert [link.axis for link in plan.links] == ["variant.ranks"]
