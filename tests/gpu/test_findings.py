"""Thresholds, verdicts, causes and remedies, on either device."""

import json
import subprocess
import sys

import pytest

from bitsweep.driver import offline
from bitsweep.store.journal import Journal
from bitsweep.sweep import explaining, fixing
from support import frameworks
from support.frameworks import measure, ran

OWN = {"file": "device_tasks.py"}
LOOP = """
import json, sys, torch
torch.set_num_threads(1)
found = set()
for _ in range(24):
    x, weight, bias = (torch.randn(shape, device=sys.argv[1]) for shape in ((96, 512), (256, 512), (256,)))
    rows = [torch.nn.functional.linear(x[:size].clone(), weight, bias) for size in range(1, 97)]
    found |= {len(b) for a, b in zip(rows, rows[1:]) if not torch.equal(a, b[:-1])}
print(json.dumps(sorted(found)))
"""


def sizes(series):
    return [threshold.size for threshold in series.thresholds]


def test_thresholds_are_those_of_a_plain_loop(device, torch_on, record_property):
    points = [
        ("linear", torch_on | {"params.inputs": 512, "dtype": dtype}) for dtype in ("float32", "bfloat16")
    ]
    single, half = measure(*points, last=96, trials=8)
    ran(single, half)
    record_property("thresholds", {"float32": sizes(single), "bfloat16": sizes(half)})
    record_property("gpu", single.gpu)
    assert sizes(single) == json.loads(subprocess.check_output([sys.executable, "-c", LOOP, device]))
    assert {single.verdict, half.verdict} <= {"rounding", "no_change"}
    assert (single.gpu is None) == (device == "cpu")


def test_rounding_and_a_fault_get_their_verdicts(torch_on):
    sound, faulty = measure(("planted", torch_on), ("planted", torch_on | {"params.fault": True}), **OWN)
    ran(sound, faulty)
    assert [(t.size, t.verdict) for t in sound.thresholds] == [(5, "rounding")]
    assert [(t.size, t.verdict) for t in faulty.thresholds] == [(5, "rounding"), (7, "not_rounding")]


def test_explain_names_the_product_and_fix_finds_remedies(device, torch_on, record_property):
    [series] = measure(
        ("linear", torch_on | {"params.inputs": 512}), last=24, then=[explaining.explain, fixing.fix]
    )
    ran(series)
    if not series.thresholds:
        pytest.fail("this device gives a product the same bits at 24 sizes: choose another for this test")
    cause = series.thresholds[0].cause.summary
    held = {remedy.details["name"]: round(remedy.slowdown, 2) for remedy in series.remedies}
    record_property("cause", cause)
    record_property("remedies", held)
    assert "addmm gives other bits from equal inputs" in cause
    assert ("[grid " in cause) == (device == "cuda")
    assert "row by row" in held
    tried = {remedy.details["name"] for remedy in (*series.remedies, *series.failed_remedies)}
    assert any("cublas.workspace" in name for name in tried) == (device == "cuda")


def test_the_offline_file_measures_and_later_fixes(torch_on, tmp_path):
    home, far = tmp_path / "home", tmp_path / "far"
    far.mkdir()
    offline.write_plan(frameworks.plan_for(("planted", torch_on), **OWN), home, far / "plan.py")
    journal = Journal(home)

    def there_and_back(*arguments):
        done = subprocess.run(
            [sys.executable, "plan.py", *arguments], cwd=far, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        [file] = far.glob("*.jsonl.gz")
        assert offline.take_in(journal, file)
        assert not offline.take_in(journal, file)
        [series] = journal.state.results().series
        return series, done.stderr

    measured, _ = there_and_back()
    assert (sizes(measured), measured.remedies) == ([5], ())
    fixed, said = there_and_back("--fix")
    assert "measuring" not in said
    assert "while others are tried" in said
    assert "row by row" in [remedy.details["name"] for remedy in fixed.remedies]
    assert (home / fixed.thresholds[0].cause.details["script"]).is_file()
    journal.close()
