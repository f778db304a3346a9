"""`resume` with a new timeout or from another folder, and what `fix` keeps and says when it is cut short."""

import json
import os
import signal

import pytest

from bitsweep.core.errors import UserError
from bitsweep.plan import amendments
from bitsweep.protocol.journal import Amendment
from bitsweep.store import journal
from support import faulty, probing, scripted
from support.faulty import Running
from support.sweeps import bitsweep

# It reads its data from the current folder, by a name that no search of its source finds.
TASK = """
import time
from pathlib import Path
import numpy as np
from bitsweep import Workload

def slow(case, n=0):
    step = int(Path("step" + ".text").read_text())

    def planted(x):
        if n and Path("slow").exists():
            Path("reached").touch()
            time.sleep(600)
        return np.nextafter(x, np.float32(9)) if len(x) >= step else x

    return Workload(planted, case.randn(case.max_size, 4))
"""


@pytest.mark.slow
def test_a_sweep_survives_a_closed_terminal_a_short_timeout_and_a_fix_that_cannot_run(tmp_path):
    project, out = tmp_path / "project", tmp_path / "project/out"
    project.mkdir()
    for name, text in {"mine.py": TASK, "step.text": "3", "slow": ""}.items():
        (project / name).write_text(text)
    arguments = ["task=mine.py:slow", "framework=numpy", "size=1..5", "params.n=0,1", "cluster.cpus=1"]
    with Running("run", *arguments, "--out=out", cwd=project) as sweep:
        sweep.until((project / "reached").exists)
        os.killpg(sweep.process.pid, signal.SIGHUP)
        assert (sweep.end().returncode, sweep.survivors()) == (130, [])
    assert faulty.thresholds(json.loads((out / "results.json").read_text())) == [(0, [3])]

    hasty = bitsweep("resume", out, "timeout=2", cwd=tmp_path)
    assert hasty.returncode == 3
    assert "timed out at size 1 after 2 s" in " ".join(hasty.stdout.split())
    assert f"bitsweep resume {out} --retry" in hasty.stdout

    (project / "slow").unlink()
    patient = bitsweep("resume", "timeout=200", out, "--json", cwd=tmp_path)
    assert patient.returncode == 0, patient.stderr
    assert faulty.thresholds(json.loads(patient.stdout)) == [(0, [3]), (1, [3])]
    assert faulty.mlflow_runs(project / "bitsweep-runs/mlflow.db") == [2]

    (project / "step.text").unlink()
    unable = bitsweep("fix", out, cwd=tmp_path)
    assert unable.returncode == 3
    assert "2 series got no answer" in unable.stderr
    assert f"bitsweep fix {out}` asks again" in unable.stderr


def test_what_resume_may_change():
    given = ["timeout=1e3", "+cluster.address=head:6379", "cluster.cpus=null"]
    assert amendments.parse(given) == Amendment(timeout=1000, cluster={"address": "head:6379", "cpus": None})


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("threads=2", 'and not "threads=2": to measure something else, start a new sweep'),
        ("timeout=soon", 'timeout: "soon" is not a positive number'),
        ("timeout=", 'timeout: "" is not a positive number'),
        ("cluster.wait=-1", "cluster.wait: "),
    ],
)
def test_what_resume_may_not(override, message):
    with pytest.raises(UserError, match=message):
        amendments.parse([override])


def test_a_folder_that_is_named_like_an_override_is_a_folder(tmp_path):
    (tmp_path / "threads=2").mkdir()
    (tmp_path / "threads=2/journal.jsonl").touch()
    run = bitsweep("resume", "threads=2", cwd=tmp_path)
    assert (run.returncode, "threads=2/journal.jsonl" in run.stderr) == (2, True)


@pytest.mark.parametrize("first_line", [[b'{"plan": {"for\n'], []], ids=["damaged", "deleted"])
def test_a_lost_plan_is_not_to_be_deleted_and_is_not_taken_for_an_empty_sweep(tmp_path, first_line):
    scripted.run(tmp_path, probing.plan_of("task=linear", "size=1..4"), scripted.probe())
    path = tmp_path / "journal.jsonl"
    path.write_bytes(b"".join([*first_line, *path.read_bytes().splitlines(keepends=True)[1:]]))
    (tmp_path / "results.json").touch()
    with pytest.raises(UserError, match=r"restore it from a copy; `bitsweep show \S+results.json`") as raised:
        journal.read(tmp_path)
    assert not any(words in str(raised.value) for words in ("delete that", "nothing was measured"))
