"""Windows and macOS, as far as Linux can pass for them."""

import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import planted
from support.sweeps import environment

ELSEWHERE = Path(__file__).with_name("support") / "elsewhere.py"
# Python's default encoding is then ASCII.
NOT_UTF_8 = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
MAIN = "from bitsweep.cli.app import main; main()"


def on(system, code, *arguments, cwd, **variables):
    command = [sys.executable, ELSEWHERE, system, code, *arguments]
    return subprocess.run(
        command, cwd=cwd, env=environment(**NOT_UTF_8, **variables), capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    planted.sweep(folder / "bitsweep-runs/1", "variant.nudge=0,1")
    planted.save(dataclasses.replace(planted.results(planted.series(4)), name="größe"), folder / "saved.json")
    saved = json.loads((folder / "saved.json").read_text())
    (folder / "saved.json").write_bytes(json.dumps(saved, ensure_ascii=False).encode())
    return folder


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("show", "Bits change"),
        ("compare bitsweep-runs/1 bitsweep-runs/1/results.json", "No difference"),
        ("run task=linear --dry-run", "1 series"),
        ("run task=linear --cfg job", "task: linear"),
        ("--help", "resume"),
    ],
)
def test_reading_commands_work_on_windows(home, arguments, words):
    done = on("win32", MAIN, *arguments.split(), cwd=home)
    assert (done.returncode, done.stderr, words in done.stdout) == (0, "", True), done.stdout


@pytest.mark.parametrize("command", ["run", "run --plan file.py", "resume", "explain", "fix", "nodes", "ui"])
def test_the_others_say_what_they_need_before_they_do_anything(tmp_path, command):
    done = on("win32", MAIN, *command.split(), cwd=tmp_path)
    assert (done.returncode, done.stdout, os.listdir(tmp_path)) == (2, "", [])
    assert done.stderr.startswith(
        f"bitsweep: `bitsweep {command.split()[0]}` needs Linux: run it under WSL 2"
    )


CHECK = """
import bitsweep, numpy as np, torch
assert bitsweep.load("saved.json").name == "gr\\xf6\\xdfe"
def step(x):
    return x * (1 + 2.0**-23 * (len(x) >= 4))
rows = np.random.default_rng(0).standard_normal((6, 2048), np.float32)
heavy = torch.nn.Linear(2048, 1100)
for fn, x in ((step, rows), (step, torch.tensor(rows)), (heavy, torch.tensor(rows[:2]))):
    series = bitsweep.check(fn, x)
    assert (series.status, series.errors) == ("ok", ()), series
    assert fn is heavy or [threshold.size for threshold in series.thresholds] == [4], series
"""


@pytest.mark.slow
def test_load_and_check_work_on_windows(home):
    done = on("win32", CHECK, cwd=home)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.slow
def test_a_mac_writes_a_plan_file_and_is_warned_of_what_starts_ray(tmp_path):
    planned = on("darwin", MAIN, "run", "task=linear", "device=mps", "--plan", "file.py", cwd=tmp_path)
    assert (planned.returncode, planned.stderr, (tmp_path / "file.py").exists()) == (0, "", True)
    first, second = on("darwin", MAIN, "explain", "absent", cwd=tmp_path).stderr.splitlines()
    assert ("needs Linux" in first, second) == (True, "bitsweep: absent does not exist")


APPLE = """
import json, bitsweep, numpy as np, torch
from bitsweep.axes import blas, catalog
from bitsweep.frameworks.torch import devices
from bitsweep.schedule import classes, machine
advice = [framework.install for framework in catalog.frameworks().values()]
for ask in (lambda: blas.preload("blis"), lambda: devices.require("cuda")):
    try:
        ask()
    except bitsweep.Unsupported as error:
        advice.append(str(error))
seen = classes.classify(machine.describe({}, (), ()))
verdict = bitsweep.check(lambda x: x + 1, np.ones((3, 2), np.float32)).verdict
print(json.dumps([seen.id, seen.hardware.cpu, seen.hardware.gpu, verdict, advice]))
"""


@pytest.mark.slow
def test_apple_silicon_is_named_by_its_chip_and_gets_its_own_advice(write, tmp_path):
    write("sysctl", "#!/bin/sh\necho Apple M3 Pro").chmod(0o755)
    done = on("darwin", APPLE, cwd=tmp_path, PATH=str(tmp_path))
    assert not done.stderr
    name, cpu, gpu, verdict, advice = json.loads(done.stdout)
    assert (name[:-6], cpu, gpu, verdict) == ("apple-m3-pro-", "Apple M3 Pro", "Apple M3 Pro", "no_change")
    assert ("needs Linux" in advice[-2], "device=mps" in advice[-1]) == (True, True)
    assert not [text for text in advice if "apt " in text or "cuda" in text.lower()]
