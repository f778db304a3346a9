"""What the tests of `make test-gpu` share, and the one file that they leave."""

import json
import platform
import shutil
import time
from importlib import metadata
from pathlib import Path

import pytest

from bitsweep.schedule import machine


@pytest.fixture(
    params=[pytest.param("cpu", marks=pytest.mark.slow), pytest.param("cuda", marks=pytest.mark.gpu)]
)
def device(request):
    """A test that takes this runs on a GPU in `make test-gpu`, and on a CPU in CI."""
    if request.param == "cuda" and shutil.which("nvidia-smi") is None:
        pytest.skip("no NVIDIA GPU")
    return request.param


@pytest.fixture
def torch_on(device):
    return {"framework": "torch", "device": device}


def pytest_addoption(parser):
    parser.addoption("--results", metavar="FILE", help="write each test's outcome and figures there, as JSON")


def pytest_configure(config):
    if config.getoption("--results", None) and not hasattr(config, "workerinput"):
        config.pluginmanager.register(Results(Path(config.getoption("--results"))))


class Results:
    """A test adds a figure with `record_property`."""

    def __init__(self, file):
        self._file, self._tests, self._start = file, {}, time.monotonic()

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            self._tests[report.nodeid.rpartition("/")[2]] = {
                "outcome": report.outcome,
                "seconds": round(report.duration, 1),
                **dict(report.user_properties),
            }

    def pytest_terminal_summary(self, terminalreporter):
        installed = [
            each.name for each in metadata.distributions() if each.name.startswith(("torch", "cupy", "jax"))
        ]
        outcomes = [test["outcome"] for test in self._tests.values()]
        results = {
            "date": time.strftime("%Y-%m-%d"),
            "system": platform.system(),
            "machine": machine.describe({}, (), [*installed, "numpy"]),
            "seconds": round(time.monotonic() - self._start),
            **{outcome: outcomes.count(outcome) for outcome in ("passed", "failed", "skipped")},
            "tests": self._tests,
        }
        self._file.write_text(json.dumps(results, indent=1) + "\n")
        terminalreporter.write_line(f"The results are in {self._file}.")
