"""A script that knows nothing of bitsweep, through the command line, Ray, MLflow and the browser."""

import os
import sys
from pathlib import Path

import pytest

import bitsweep
from support import browser, sweeps, tracking
from support.made_up import words

# Threads alone change no bits on some CPUs, so the script has a fault that only two threads bring out.
SCRIPT = """\
import sys
import torch

torch.manual_seed(0)
model, inputs = torch.nn.Linear(4, 2), torch.randn(3, 4)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for step in range(1, 7):
    optimizer.zero_grad()
    scale = float(torch.get_num_threads()) if step == 3 else 1.0
    (model(inputs).square().mean() * scale).backward()
    optimizer.step()
torch.save(model.state_dict(), sys.argv[2])
"""


@pytest.mark.slow
def test_an_unedited_script_is_answered_in_the_terminal_in_mlflow_and_in_the_report(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    folder, store = tmp_path / "sweep", tmp_path / "bitsweep-runs/mlflow.db"
    command = ["python", "train.py", "--out", "{out}/weights.pt"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = sweeps.bitsweep(
        "run", "threads=1,2", "--out", folder, "--", *command, cwd=tmp_path, env={"PATH": path}
    )
    assert done.returncode == 0, done.stderr
    said = words(done.stdout)
    assert said.startswith("The runs part at step 3 of 6 (threads=1 against 2): ")
    assert "train.py:10" in said and "Worry about this." in said and "Watching changed nothing" in said

    [crossing] = bitsweep.load(folder).crossings
    assert [gap > 0 for _, gap in crossing.gaps] == [False] * 2 + [True] * 4
    parent = tracking.assert_whole(store, folder)
    for run in (parent, *tracking.runs(store)[1]):
        assert run.data.params["command"] == "python train.py --out '{out}/weights.pt'"
        assert (run.data.metrics["first_differing_step"], run.data.tags["crossing_verdict"]) == (
            3,
            "not_rounding",
        )
        assert run.data.tags["crossing_source"] == "train.py:10"
        assert tracking.history(store, run, "crossing_gap") == list(crossing.gaps)

    with browser.page() as page:
        page.goto((folder / "report.html").as_uri())
        assert page.inner_text("#drift figcaption").startswith("Largest gap in a sample of the weights")
        assert page.get_attribute("#drift path.points", "d").count("M") == 6
        assert "train.py:10" in page.inner_text("#causes")
