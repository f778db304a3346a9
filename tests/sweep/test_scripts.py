"""The script of a whole task, whatever way the user's file is written, or else the reason that there is none."""

import re
from pathlib import Path

import pytest

from bitsweep.sweep import explaining
from support import frameworks, probing, scripts

pytestmark = pytest.mark.slow

DIVIDES = """
import numpy as np

def divide(x):
    return x / 3 if len(x) < 3 else x * np.float32(1 / 3)
"""
FILES = {
    "own_keyword": """
from bitsweep import Workload

def scaled(fn, reference):
    return lambda x: fn(x * reference)

def task(case):
    return Workload(scaled(divide, reference=2), case.randn(case.max_size, 64), reference=lambda x: x * 2 / 3)
""",
    "renamed": """
from bitsweep import Workload as Job, exact

def task(case):
    return Job(divide, case.randn(case.max_size, 64), reference=exact.sum)
""",
    "package": """
import bitsweep as bs

def task(case: bs.Case) -> bs.Workload:
    return bs.Workload(lambda x, n: divide(x[:n]), case.randn(case.max_size, 64), bs.SIZE, reference=bs.exact.sum)
""",
    "imported_inside": """
def task(case):
    from bitsweep import Workload
    return Workload(divide, case.randn(case.max_size, 64))
""",
    "odd_keys": """
from bitsweep import Workload

def task(case):
    return Workload(lambda x: {"outputs": {"0.weight": {"1": [divide(x)]}}}, case.randn(case.max_size, 64))
""",
    "own_class": """
from bitsweep import Workload

class Result:
    def __init__(self, x):
        self.layers = [divide(x)]

def task(case):
    return Workload(lambda x: Result(x), case.randn(case.max_size, 64))
""",
    "optional_import": """
from bitsweep import Workload

try:
    import scipy
except ImportError:
    scipy = None

def task(case):
    return Workload(divide, case.randn(case.max_size, 64))
""",
    "has_neighbours": """
import helper_a
from bitsweep import Workload
from helper_b import SCALE

def task(case):
    return Workload(lambda x: divide(x) * helper_a.SCALE * SCALE, case.randn(case.max_size, 64))
""",
    "uses_a_remedy": """
from bitsweep import Workload, remedies

def task(case):
    return Workload(remedies.pad(divide, minimum=2), case.randn(case.max_size, 64))
""",
    "reads_its_own_path": """
from bitsweep import Workload

def task(case):
    assert __file__
    return Workload(divide, case.randn(case.max_size, 64))
""",
}


def explain(folder, *arguments):
    with probing.running(probing.plan_of(*arguments, "trials=1"), folder) as sweep:
        explaining.explain(sweep)
        return sweep.state.results()


@pytest.fixture(scope="module")
def causes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scripts")
    for name, text in FILES.items():
        (folder / f"{name}.py").write_text(DIVIDES + text.replace("def task", f"def {name}"))
    for helper in ("helper_a", "helper_b"):
        (folder / f"{helper}.py").write_text("SCALE = 2\n")
    tasks = ",".join(f"{folder / name}.py:{name}" for name in FILES)
    results = explain(folder / "sweep", f"task={tasks}", "framework=numpy", "size=2..3")
    return folder / "sweep", {series.task: series.thresholds[0].cause for series in results.series}


@pytest.mark.parametrize(
    "name",
    [
        "own_keyword",
        "renamed",
        "package",
        "imported_inside",
        "odd_keys",
        "own_class",
        "optional_import",
        "has_neighbours",
    ],
)
def test_the_script_runs_without_bitsweep(causes, name):
    assert "The bits differ" in scripts.run(causes[0], causes[1][name])


def test_only_the_workloads_own_reference_is_dropped(causes):
    assert re.findall(r"reference=\w+", scripts.text(causes[0], causes[1]["own_keyword"])) == ["reference=2"]


@pytest.mark.parametrize(
    ("name", "why"), [("uses_a_remedy", "uses bitsweep.remedies"), ("reads_its_own_path", "raised NameError")]
)
def test_where_there_is_no_script_the_cause_says_why(causes, name, why):
    assert causes[1][name].details.get("script") is None
    assert why in causes[1][name].summary


def test_a_setting_that_no_line_stands_for_is_named(write):
    write("plain.py", DIVIDES + FILES["imported_inside"])
    [series] = explain(Path("sweep"), "task=plain.py:task", "framework=numpy", "size=2..3", "offset=1").series
    assert "bitsweep itself applies offset=1" in series.thresholds[0].cause.summary


def test_an_opencl_script_sets_the_thread_count_that_its_runtime_reads(tmp_path):
    frameworks.require_on_cpu("opencl")
    arguments = "task=dot_kernel", "framework=opencl", "size=4096", "threads=2", "variant.accumulators=1,32"
    [crossing] = explain(tmp_path / "sweep", *arguments).crossings
    assert "'POCL_MAX_PTHREAD_COUNT': '2'" in scripts.text(tmp_path / "sweep", crossing.cause)
