"""Tasks that behave as scripts do: they parse arguments, fork, and quote secrets in their errors."""

import json

from bitsweep.core import records
from support import scripts
from support.probing import explained, sweep

TASK = """
import argparse, os, sys
from pathlib import Path
from bitsweep import Workload

HERE = Path(__file__).parent
parser = argparse.ArgumentParser()
parser.add_argument("--width", type=int, default=2)
WIDTH = parser.parse_args().width
sys.argv.append("--left-behind")

def fork(where, how):
    "Tell whether this is the child. The parent notes how that ended."
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        with open(HERE / f"{where} {how}", "a") as statuses:
            print(status, file=statuses)
        return False
    if how == "raise":
        raise ValueError("in the child")
    if how != "return":
        sys.exit(int(how))
    return True

def forks(case, where, how):
    if where == "task" and fork(where, how):
        return None
    def run(x):
        return x * (2 if where == "call" and fork(where, how) else 1)
    def reference(x):
        return x * (2 if where == "reference" and fork(where, how) else 1)
    return Workload(run, case.randn(case.max_size, WIDTH), reference=reference)

def leaks(case, how):
    secret = os.environ["OPENAI_KEY"]
    if how == "message":
        raise ValueError("." * 380 + secret)
    if how == "traceback":
        raise ValueError(secret + "\\n" + "." * 7980)
    os.write(2, (secret + "." * 15980 if how == "output" else secret * 20_000).encode())
    os._exit(1)
"""
NUMPY = ("framework=numpy", "size=1..3", "trials=1")


def test_a_forked_child_ends_as_a_script_would_and_the_probe_alone_answers(write, tmp_path):
    write("task.py", TASK)
    hows = {"0": "0", "5": "5", "return": "0", "raise": "1"}
    results = sweep(
        "task=task.py:forks", "params.where=task,call,reference", f"params.how={','.join(hows)}", *NUMPY
    )
    assert [(series.status, series.verdict, series.errors) for series in results.series] == [
        ("ok", "no_change", ())
    ] * 12
    for series in results.series:
        where, how = series.settings["params.where"], str(series.settings["params.how"])
        assert set((tmp_path / f"{where} {how}").read_text().split()) == {hows[how]}


def test_a_child_that_is_forked_on_import_does_not_answer(write):
    write("task.py", TASK + "\nfork('import', 'return')\n")
    [series] = sweep("task=task.py:forks", "params.where=nowhere", "params.how=0", *NUMPY).series
    assert series.verdict == "no_change"


def test_no_part_of_a_secret_is_kept_where_an_error_is_cut(write, monkeypatch):
    write("task.py", TASK)
    monkeypatch.setenv("OPENAI_KEY", "".join(f"Qz{n:02}" for n in range(20)))
    results = sweep("task=task.py:leaks", "params.how=message,traceback,output,flood", *NUMPY)
    assert [series.status for series in results.series] == ["failed"] * 4
    assert all("***" in f"{series.reason}{series.traceback}" for series in results.series)
    assert "Qz" not in json.dumps(records.encode(results))


def test_the_script_of_a_crossing_hides_its_own_argument_from_a_task_that_parses_them(write, tmp_path):
    write(
        "mine.py",
        """
        import argparse, os
        import numpy as np
        from bitsweep import Workload

        def nudged(case):
            argparse.ArgumentParser().parse_args()
            step = np.float32(9 if os.environ["WAY"] == "up" else -9)
            return Workload(lambda x: np.nextafter(x, step), case.randn(case.max_size, 4))
        """,
    )
    results = explained(
        tmp_path / "out", "task=mine.py:nudged", "framework=numpy", "size=2", "env.WAY=up,down"
    )
    assert "The bits differ." in scripts.run(tmp_path / "out", results.crossings[0].cause)
