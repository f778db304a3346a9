"""Users' own task files, through real probes."""

from pathlib import Path

import numpy as np
import pytest

from support.probing import only, sweep

NUMPY = ("framework=numpy", "size=1..6")


def test_a_task_imports_its_neighbours_and_reads_its_data(write):
    write("my project/layers/__init__.py", "from .scale import scale")
    write("my project/layers/scale.py", "def scale(x): return x * (2 if len(x) >= 4 else 1)")
    write(
        "my project/my-model.py",
        """
        from pathlib import Path
        import numpy as np
        from bitsweep import Workload
        from layers import scale
        def head(case):
            print("a task may print")
            return Workload(scale, np.load(Path(__file__).parent / "rows.npy"))
        """,
    )
    np.save("my project/rows.npy", np.ones((6, 2)))
    [series] = sweep("task=my project/my-model.py:head", *NUMPY).series
    assert [t.size for t in series.thresholds] == [4]
    assert series.output.dtypes == {"output": "float32"}
    assert series.trials == 1  # The same data every time is not measured eight times.


@pytest.mark.parametrize("name", ["shop.models.tasks:head", "shop/models/tasks.py:head"])
def test_a_task_in_a_package(write, name):
    write("shop/__init__.py", "")
    write("shop/width.py", "WIDTH = 3")
    write("shop/models/__init__.py", "")
    write(
        "shop/models/tasks.py",
        """
        from bitsweep import Workload
        from ..width import WIDTH
        def head(case):
            return Workload(abs, case.randn(case.max_size, WIDTH))
        """,
    )
    [series] = sweep(f"task={name}", *NUMPY).series
    assert (series.task, series.verdict, series.trials, series.output.values) == ("head", "no_change", 8, 18)


def test_a_model_loads_once_a_series_and_each_trial_has_its_own_parameters(write):
    write(
        "loads.py",
        """
        import torch
        from bitsweep import Workload
        def load():
            with open("loads.txt", "a") as log:
                log.write("x")
            return torch.nn.Linear(4, 4)
        def head(case):
            return Workload(case.init(case.once(lambda: load())), torch.ones(case.max_size, 4))
        """,
    )
    results = sweep("task=loads.py:head", "size=1..3", "dtype=fp32,fp64")
    assert Path("loads.txt").read_text() == "xx"
    assert [series.trials for series in results.series] == [8, 8]
    assert only(results, dtype="float64").output.dtypes == {"output": "float64"}


def test_a_change_that_only_one_trial_shows_is_found(write):
    write(
        "rare.py",
        """
        from bitsweep import Workload
        trials = []
        def rare(case):
            trials.append(case.seed)
            last = len(trials) == 8
            return Workload(lambda x: x + (last and len(x) >= 3), case.randn(case.max_size, 2))
        """,
    )
    results = sweep("task=rare.py:rare", *NUMPY, "dtype=fp32,fp64")
    assert [[t.size for t in series.thresholds] for series in results.series] == [[3], [3]]


@pytest.mark.slow
def test_a_row_that_shows_a_rare_change_finds_all_its_sizes(write):
    write(
        "rarer.py",
        """
        from bitsweep import Workload
        def tail(x):
            if len(x) % 4:
                x[-1] += x[-1] > 0.95
            return x
        def rare(case):
            return Workload(tail, case.rand(case.max_size))
        """,
    )
    results = sweep("task=rarer.py:rare", "framework=numpy", "size=1..64", "threads=1,2")
    for series in results.series:
        assert [t.size for t in series.thresholds] == [size for size in range(2, 65) if size % 4 != 1]
        assert series.trials == 8
    assert results.crossings[0].status == "same"


def test_a_broken_task_fails_its_own_series_with_its_own_traceback(write):
    write("syntax.py", "def head(case:\n")
    write(
        "broken.py",
        """
        import sys
        from bitsweep import Unsupported, Workload
        def raises(case):
            return {}["missing"]
        def exits(case):
            sys.exit(4)
        def returns(case):
            return case.randn(3)
        def needs(case, width):
            pass
        def declines(case):
            raise Unsupported("needs a camera")
        """,
    )
    names = [f"broken.py:{name}" for name in ("raises", "exits", "returns", "needs", "declines")]
    results = sweep(f"task={','.join(names)},syntax.py:head,softmax", *NUMPY)
    assert [series.status for series in results.series] == [*["failed"] * 4, "unsupported", "failed", "ok"]
    assert not results.complete
    raised = only(results, "raises")
    assert raised.reason == "KeyError: 'missing'"
    assert 'broken.py", line 4, in raises' in raised.traceback
    assert "bitsweep/probe" not in raised.traceback
    assert "return Workload(fn, *args)" in only(results, "returns").reason
    assert "params.NAME" in only(results, "needs").reason
    assert only(results, "declines").reason == "needs a camera"
    assert 'syntax.py", line 1' in only(results, "head").traceback


@pytest.mark.slow
def test_a_shared_probe_gives_the_bits_of_a_fresh_one():
    shared = sweep("task=conv2d,attention,linear", "size=1..6", "dtype=fp64,fp32")
    [fresh] = sweep("task=linear", "size=1..6").series
    assert only(shared, "linear", dtype="float32").digests == fresh.digests


@pytest.mark.slow
def test_a_training_step_covers_gradients():
    results = sweep("train-step", "size=1..10", "threads=1", "trials=2")
    [crossing] = results.crossings
    assert {series.verdict for series in results.series} <= {"rounding", "no_change"}
    assert not any(name.startswith("grad") for s in results.series for t in s.thresholds for name in t.fields)
    # One micro-batch holds all of the first eight sizes.
    assert crossing.differs == ((9, 10),)
    assert "grad.0.weight" in crossing.fields
