import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from support import planted, probing, sweeps
from support.sweeps import bitsweep

MANUAL = Path(__file__).parents[2] / "docs/viewing.md"


@pytest.mark.parametrize(
    ("after", "complete", "status", "code"),
    [(4, True, "same", 0), (8, True, "differs", 1), (4, False, "cannot_tell", 3)],
)
def test_the_exit_status_follows_the_one_json_document(tmp_path, after, complete, status, code):
    planted.save(planted.results(planted.series(4)), tmp_path / "a.json")
    planted.save(planted.results(planted.series(after), complete=complete), tmp_path / "b.json")
    done = bitsweep("compare", "a.json", "b.json", "--json", cwd=tmp_path)
    assert (done.returncode, json.loads(done.stdout)["status"], done.stderr) == (code, status, "")


def test_a_damaged_file_is_one_message_and_never_a_difference(tmp_path):
    (tmp_path / "a.json").write_text("<<<<<<< HEAD")
    done = bitsweep("compare", "a.json", "a.json", cwd=tmp_path)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert "a.json is damaged" in done.stderr


@pytest.mark.slow
def test_the_manuals_ci_recipe_catches_an_upgrade_that_moves_a_threshold(tmp_path):
    (tmp_path / "model.py").write_text(planted.TASK)
    (tmp_path / "bits.yaml").write_text("task: model.py:steps\nframework: numpy\nsize: 1..16\n")
    planted.save(probing.sweep(tmp_path / "bits.yaml"), tmp_path / "bits-baseline.json")
    (tmp_path / "model.py").write_text(planted.TASK.replace("at=4", "at=8"))
    _, recipe = re.findall(r"```sh\n(.*?)```", MANUAL.read_text().partition("### In CI")[2], re.DOTALL)
    script = f'bitsweep() {{ {shlex.join(sweeps.COMMAND)} "$@"; }}\n{recipe}'
    done = subprocess.run(
        ["sh", "-c", script], cwd=tmp_path, env=sweeps.environment(), capture_output=True, text=True
    )
    assert (done.returncode, "threshold moved from 4 to 8" in done.stdout) == (1, True), done.stderr
    (tmp_path / "bits-baseline.json").write_bytes((tmp_path / "bits-now/results.json").read_bytes())
    assert bitsweep("compare", "bits-baseline.json", "bits-now", cwd=tmp_path).returncode == 0
