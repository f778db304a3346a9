"""A command whose output nobody reads any more ends as it would have."""

import os
import pty
import subprocess

import pytest

from bitsweep import load
from support import planted
from support.sweeps import COMMAND, environment


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("closed")
    for name, threshold in (("a", 4), ("b", 5)):
        planted.save(planted.results(planted.series(threshold)), folder / f"{name}.json")
    return folder


@pytest.fixture(params=[os.pipe, pytest.param(pty.openpty, marks=pytest.mark.slow)], ids=["pipe", "terminal"])
def gone(request):
    reader, writer = request.param()
    os.close(reader)
    yield writer
    os.close(writer)


def bitsweep(arguments, cwd, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.run([*COMMAND, *arguments.split()], cwd=cwd, env=environment(), text=True, **streams)


@pytest.mark.parametrize(
    ("arguments", "status"), [("show a.json --json", 0), ("compare a.json b.json", 1), ("-h", 0)]
)
def test_standard_output(home, gone, arguments, status):
    done = bitsweep(arguments, home, stdout=gone)
    assert (done.returncode, done.stderr) == (status, "")


@pytest.mark.parametrize("arguments", ["show absent", "show --no-such-option"])
def test_standard_error(home, gone, arguments):
    assert bitsweep(arguments, home, stderr=gone).returncode == 2


def test_streams_that_were_closed_from_the_start(home):
    command = ["sh", "-c", '"$@" >&- 2>&-', "sh", *COMMAND, "show", "a.json"]
    assert subprocess.run(command, cwd=home, env=environment()).returncode == 0


def test_output_that_is_lost_to_a_full_disk_is_an_error(home):
    with open("/dev/full", "w") as full:
        done = bitsweep("show a.json --json", home, stdout=full)
    assert (done.returncode, done.stderr) == (
        3,
        "bitsweep: cannot write standard output: No space left on device\n",
    )


@pytest.mark.slow
def test_a_sweep_is_finished_and_published(tmp_path, gone):
    arguments = "run task=softmax framework=numpy size=1..4 trials=1 cluster.cpus=1 --out sweep --verbose"
    assert bitsweep(arguments, tmp_path, stdout=gone, stderr=gone).returncode == 0
    assert load(tmp_path / "sweep/results.json").complete
    assert (tmp_path / "sweep/report.html").exists()
