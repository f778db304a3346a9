"""A command's series: what is compared, what is reported of its settings, and how it fails."""

import subprocess
import sys

import psutil
import pytest

from bitsweep.driver import offline
from bitsweep.store import journal
from bitsweep.sweep import explaining, fixing
from support import probing
from support.probing import only, sweep

NUMPY = "framework=numpy"
ARRAYS = """
    import json, sys, time
    import numpy as np
    out, last = sys.argv[1], sys.argv[2]
    values = np.arange(4.0)
    values[-1] = time.time() if last == "now" else float(last)
    np.save(f"{out}/x.npy", values)
    json.dump({"seconds": time.time(), "folder": out}, open(f"{out}/log.json", "w"))
"""
# It has no optimizer, whose making imports the compiler and takes a second.
CALLS = """
    import os, sys, torch
    if "unseeded" not in sys.argv:
        torch.manual_seed(0)
    if "threads" in sys.argv:
        torch.set_num_threads(1)
    model = torch.nn.Linear(8, 8)
    scale = 2 if "THERE" in os.environ else 1
    outputs = [model(torch.randn(4, 8) * scale) for _ in range(3)]
"""


def test_files_are_compared_as_arrays_and_a_timing_is_left_out(write, tmp_path):
    write("arrays.py", ARRAYS)
    plan = probing.plan_of(
        NUMPY, "variant.last=3,3.0,3.5,now", "--", "python", "arrays.py", "{out}", "{last}"
    )
    with probing.running(plan) as done:
        explaining.explain(done)
        fixing.fix(done)
        results = done.state.results()
    statuses = {
        crossing.values[1]: crossing for crossing in results.crossings if str(crossing.values[0]) == "3"
    }
    same, differs, varies = statuses.values()
    assert (same.status, varies.status) == ("same", "nondeterministic")
    assert (differs.fields, differs.max_abs, differs.verdict) == (("x.npy",), 0.5, "undetermined")
    assert results.series[0].command.unsteady == ("log.json:seconds",)
    assert results.series[0].effective["threads"] == 1
    assert "remedies are tried on functions" in results.series[0].failed_remedies[0].summary


@pytest.mark.parametrize(
    ("script", "words", "output"),
    [
        ("echo so far; exit 3", "exited with status 3 before any step", "so far"),
        ("true", "nothing to compare", None),
        ("sleep 777.5 & echo waiting; wait", "timed out before any step", "waiting"),
    ],
)
def test_a_failure_has_the_end_of_the_output_and_leaves_no_process(write, script, words, output):
    timeout = 3 if "sleep" in script else 60
    [series] = sweep(NUMPY, f"timeout={timeout}", "--", "sh", "-c", script).series
    assert (series.status, series.traceback) == ("failed", output)
    assert words in series.reason
    assert not [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", "777.5"]]


def test_the_users_sitecustomize_runs_and_nothing_heavy_is_imported(write, tmp_path):
    write("site/sitecustomize.py", "import sys; sys.marked = 7")
    write(
        "plain.py",
        """
        import sys
        assert not {"torch", "numpy", "bitsweep"} & sys.modules.keys()
        print(sys.marked, file=open(sys.argv[1], "w"))
        """,
    )
    results = sweep(
        NUMPY, f"env.PYTHONPATH={tmp_path}/site", "threads=1,2", "--", "python", "plain.py", "{out}/n.txt"
    )
    [crossing] = results.crossings
    assert (crossing.status, crossing.unverified) == ("same", True)


@pytest.mark.slow
def test_an_override_is_reported_and_size_ends_the_second_of_two_scripts(write):
    write("calls.py", CALLS)
    results = sweep(
        "threads=1,2",
        "size=5",
        "--",
        "sh",
        "-c",
        "python calls.py threads && python calls.py threads && touch ended",
    )
    series = only(results, threads=2)
    assert (series.command.overridden, series.effective["threads"]) == (("threads",), 1)
    assert (series.command.step, series.command.stopped, series.measured) == ("module", True, ((1, 5),))
    assert [series.digests[step] for step in (4, 5)] == [series.digests[step] for step in (1, 2)]
    assert results.crossings[0].status == "not_compared"


@pytest.mark.slow
def test_a_missing_seed_is_named_with_the_first_draw(write):
    write("calls.py", CALLS)
    [series] = sweep("--", "python", "calls.py", "unseeded").series
    assert (series.nondeterministic_from, series.variation.seed_missing) == (1, True)
    assert (
        "uniform_ in Linear draws from a random generator that is in another state, at calls.py:6"
        in series.evidence
    )


@pytest.mark.slow
def test_a_machine_that_cannot_join_sends_enough_for_a_cause_and_a_verdict(write, tmp_path, monkeypatch):
    write("calls.py", CALLS)
    plan = probing.plan_of("--", "python", "calls.py")
    (far := tmp_path / "far").mkdir()
    offline.write_plan(plan, tmp_path / "out", far / "plan.py")
    with monkeypatch.context() as there:
        there.setenv("THERE", "1")
        (tmp_path / "calls.py").rename("away")
        subprocess.run([sys.executable, "plan.py"], cwd=far, check=True, capture_output=True)
        (tmp_path / "away").rename("calls.py")
    with probing.running(journal.read(tmp_path / "out").plan) as home:
        for record in offline.read(next(far.glob("*.gz")), home.state):
            home.record(record)
        explaining.explain(home)
        [crossing] = home.state.results().crossings
    assert (crossing.axis, crossing.verdict) == ("hardware", "not_rounding")
    assert "mul takes other=1" in crossing.cause.summary and "calls.py:8" in crossing.cause.summary


@pytest.mark.slow
def test_python_chooses_the_interpreter_that_the_command_finds(write, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "other"], check=True)
    [packages] = (tmp_path / "other/lib").glob("*/site-packages")
    (packages / "ours.pth").write_text("\n".join(path for path in sys.path if path.endswith("-packages")))
    write("which.py", "import sys, numpy\nnumpy.save(sys.argv[1], [1.0, len(sys.prefix)])")
    results = sweep(NUMPY, f"python=default,{tmp_path}/other", "--", "python", "which.py", "{out}/x.npy")
    assert results.crossings[0].max_abs == abs(len(sys.prefix) - len(f"{tmp_path}/other"))
    assert results.series[1].effective["python"] == f"{tmp_path}/other/bin/python"


@pytest.mark.slow
def test_only_the_main_threads_calls_that_return_values_are_steps(write):
    write(
        "calls.py",
        """
        import threading, torch
        torch.manual_seed(0)
        class Policy(torch.nn.Linear):
            def forward(self, x):
                return torch.distributions.Normal(super().forward(x), 1.0)
        model, x = torch.nn.Linear(2, 2), torch.ones(3, 2)
        torch.vmap(model)(x)
        other = threading.Thread(target=model, args=(x,))
        other.start(), other.join()
        Policy(2, 2)(x), Policy(2, 2)(x)
        """,
    )
    [series] = sweep("--", "python", "calls.py").series
    assert len(series.digests) == len(set(series.digests.values())) == 2


def test_a_run_that_aborts_as_gloo_does_at_exit_is_tried_again(write):
    abort = "touch tried; echo terminate called without an active exception; exit 1"
    [series] = sweep(NUMPY, "--", "sh", "-c", f"[ -e tried ] || ({abort}) && echo 1 > {{out}}/n.txt").series
    assert series.status == "ok"


def test_settings_share_no_compiled_code_and_a_series_keeps_its_own(write):
    results = sweep(NUMPY, "env.MARK=a,b", "--", "sh", "-c", "echo $TORCHINDUCTOR_CACHE_DIR > {out}/where")
    assert results.crossings[0].status == "differs"
