"""`run --plan`, `python FILE` where there is only NumPy, and `resume --add`."""

import gzip
import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pytest

from bitsweep.core.errors import UserError
from bitsweep.driver import offline
from bitsweep.store import journal
from support import faulty, probing
from support.faulty import Gates, Running
from support.sweeps import bitsweep

pytestmark = pytest.mark.slow

# The far machine's bits change one size later.
THERE = {"MKL_CBWR": "COMPATIBLE", "PYTHONPATH": ""}


def only_numpy(folder):
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    for part in Path(np.__file__).parents[1].glob("numpy*"):
        (packages / part.name).symlink_to(part)
    return folder / "bin" / "python"


@pytest.fixture(scope="module")
def trip(tmp_path_factory):
    home, far = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("far")
    gates = Gates(home)
    source = gates.file.read_text().replace("n + 2", 'n + 2 + ("MKL_CBWR" in os.environ)')
    gates.file.write_text(source)
    arguments = gates.arguments(2)
    seen = {"home": home, "far": far, "gates": gates}
    seen["planned"] = bitsweep("run", *arguments, "--out=out", "--plan", far / "my plan.py", cwd=home)
    seen["visits when planned"] = gates.visits()
    seen["python"] = python = only_numpy(far / "venv")
    gates.file.unlink()
    gates.hold(1)
    with Running("my plan.py", cwd=far, env=THERE, command=[python]) as first:
        first.until(lambda: gates.visits(1))
        os.killpg(first.process.pid, signal.SIGINT)
        seen["interrupted"], seen["survivors"] = first.end(), first.survivors()
    gates.release(1)
    with Running("my plan.py", cwd=far, env=THERE, command=[python]) as second:
        seen["measured"] = second.end()
    gates.file.write_text(source)
    [seen["file"]] = far.glob("*.jsonl.gz")
    shutil.copytree(home / "out", home / "before")
    seen["added"] = bitsweep("resume", "out", "--add", seen["file"], "--json", cwd=home)
    return seen


def test_planning_measures_nothing(trip):
    assert trip["planned"].returncode == 0
    assert "python 'my plan.py'" in trip["planned"].stdout
    assert trip["visits when planned"] == []


def test_the_file_runs_with_only_numpy_and_goes_on_after_ctrl_c(trip):
    for absent in ("bitsweep", "ray", "yaml", "threadpoolctl", "xxhash"):
        assert subprocess.run(
            [trip["python"], "-I", "-c", f"import {absent}"], capture_output=True
        ).returncode
    assert (trip["interrupted"].returncode, trip["survivors"]) == (130, [])
    assert "Traceback" not in trip["interrupted"].stderr
    assert trip["measured"].returncode == 0, trip["measured"].stderr
    assert "lacks xxhash" in trip["measured"].stderr
    assert sorted(path.name for path in trip["far"].iterdir()) == [trip["file"].name, "my plan.py", "venv"]


def test_it_comes_in_as_one_more_class_and_is_crossed_and_measured(trip):
    assert trip["added"].returncode == 0, trip["added"].stderr
    document = json.loads(trip["added"].stdout)
    assert sorted(name.endswith("-offline") for name in document["hardware"]) == [False, True]
    assert faulty.thresholds(document) == [(0, [2]), (0, [3]), (1, [3]), (1, [4])]
    crossings = [(c["axis"], c["differs"], c["repeated"], c["max_ulp"]) for c in document["crossings"]]
    assert crossings == [("hardware", [[2, 2]], True, 1), ("hardware", [[3, 3]], True, 1)]
    assert [crossing["verdict"] for crossing in document["crossings"]] == ["rounding"] * 2
    assert faulty.mlflow_runs(trip["home"] / "bitsweep-runs/mlflow.db") == [4]


def test_adding_it_twice_changes_nothing(trip):
    assert offline.read(trip["file"], journal.read(trip["home"] / "out")) == []


def test_a_machine_just_like_this_one_is_still_a_class_of_its_own(tmp_path):
    bitsweep("run", "task=dot", "framework=numpy", "size=4", "--plan=plan.py", "--out=out", cwd=tmp_path)
    subprocess.run([sys.executable, "plan.py"], cwd=tmp_path, check=True, capture_output=True)
    [file] = tmp_path.glob("*.gz")
    with probing.running(journal.read(tmp_path / "out").plan) as sweep:
        [own] = sweep.state.classes
        for record in offline.read(file, sweep.state):
            sweep.record(record)
        [crossing] = sweep.state.results().crossings
    assert (crossing.values, crossing.status) == ((own, f"{own}-offline"), "same")


def repacked(change):
    return lambda data: gzip.compress(change(gzip.decompress(data)))


def without_a_series(text):
    lines = text.splitlines(keepends=True)
    return b"".join(lines[:2] + lines[3:])


@pytest.mark.parametrize(
    ("folder", "harm", "message"),
    [
        ("before", lambda data: data[:-20], "is damaged"),
        ("before", lambda data: data[:500] + bytes([data[500] ^ 1]) + data[501:], "is damaged"),
        ("before", lambda data: b"print('the plan file')", "is not the .jsonl.gz"),
        ("before", lambda data: b"", "does not start with a plan"),
        ("before", repacked(lambda text: text.replace(b'"format":', b'"format":99', 1)), "newer bitsweep"),
        (
            "before",
            repacked(lambda text: text.replace(b'"id":"2', b'"id":"1', 1)),
            "observations of the sweep 1",
        ),
        ("before", repacked(without_a_series), "does not hold this sweep's series"),
        ("before", repacked(lambda text: text + b"{]\n"), "is damaged"),
        (
            "out",
            repacked(lambda text: text.replace(b'"digests":{"1":"', b'"digests":{"1":"0')),
            "other results",
        ),
    ],
)
def test_a_file_that_does_not_belong_is_refused(trip, tmp_path, folder, harm, message):
    file = tmp_path / "observations"
    file.write_bytes(harm(trip["file"].read_bytes()))
    with pytest.raises(UserError, match=message):
        offline.read(file, journal.read(trip["home"] / folder))


def test_a_refusal_exits_2_and_leaves_the_sweep_as_it_was(trip):
    before = (trip["home"] / "before/journal.jsonl").read_bytes()
    run = bitsweep("resume", "before", "--add", "missing.gz", cwd=trip["home"])
    assert (run.returncode, run.stderr) == (2, "bitsweep: missing.gz: No such file or directory\n")
    assert (trip["home"] / "before/journal.jsonl").read_bytes() == before


@pytest.mark.parametrize(("file", "message"), [("mine.py", "exists"), ("no/plan.py", "cannot write")])
def test_a_plan_that_cannot_be_written_harms_nothing(tmp_path, file, message):
    (tmp_path / "mine.py").write_text("precious")
    run = bitsweep("run", "task=dot", "--plan", file, cwd=tmp_path)
    assert (run.returncode, message in run.stderr) == (2, True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("mine.py", "precious")]
