"""Inputs, digests and ids are those of bitsweep 0.1.0, or no later sweep could be compared with one of its own."""

import json
import shutil

import numpy as np
import pytest

import bitsweep
from bitsweep.probe.explain.long_sums import Layout
from support import stored

DRAWS = stored.read("draws.json")


@pytest.mark.slow
@pytest.mark.parametrize("seed", DRAWS["sweeps"])
def test_each_trial_has_the_same_seed_and_draws_and_each_series_the_same_digests(seed, tmp_path):
    expected = DRAWS["sweeps"][seed]
    shutil.copy(stored.STORED / "tasks/drawn.py", tmp_path)
    dtypes = ",".join(dict.fromkeys(name.split()[1] for name in expected))
    sweep = ["task=drawn.py:drawn", "size=1..3", "trials=4", "framework=torch,numpy", f"dtype={dtypes}"]
    log = tmp_path / "seen.log"

    printed = stored.succeed("run", *sweep, f"seed={seed}", "--json", cwd=tmp_path, env={"DRAWN": str(log)})

    trials = {}
    for name, trial_seed, seen in map(json.loads, log.read_text().splitlines()):
        trials.setdefault(name, {}).setdefault(trial_seed, {"seed": trial_seed, **seen})
    drawn = {
        "{framework} {dtype}".format(**series["settings"]): series for series in json.loads(printed)["series"]
    }
    for name, by_seed in trials.items():
        drawn[name]["trials"] = list(by_seed.values())
    assert stored.losses(expected, drawn) == []


@pytest.mark.parametrize("dtype", DRAWS["check"])
def test_check_gives_the_same_digests(dtype):
    series = bitsweep.check(lambda x: (x + x, -x), (np.arange(1200).reshape(3, 400) / 7).astype(dtype))
    assert stored.losses(DRAWS["check"][dtype], stored.plain(series)) == []


def test_series_are_found_under_the_ids_that_the_release_gave_them(tmp_path):
    plan = stored.read("offline/home/journal.jsonl")["plan"] | {"points": DRAWS["points"], "links": []}
    records = [
        {"plan": plan},
        *({"class": {"id": name, "hardware": hardware}} for name, hardware in DRAWS["classes"].items()),
        *(
            {"series": {"series": series | {"status": "failed", "reason": "planted"}}}
            for series in DRAWS["series"]
        ),
    ]
    (tmp_path / "journal.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))

    results = bitsweep.load(tmp_path)

    assert results.pending == 0
    assert stored.losses(DRAWS["series"], stored.plain(results.series)) == []


def test_the_tests_own_formulas_give_the_ids_that_the_release_gave():
    for name, hardware in DRAWS["classes"].items():
        assert name.endswith(stored.class_hash(hardware))
    for series in DRAWS["series"]:
        assert series["id"] == stored.series_id(series["task"], series["settings"], series["hardware"])


@pytest.mark.slow
def test_the_id_of_this_machines_class_hashes_what_the_release_hashed(here):
    name, hardware = here
    assert name.endswith(f"-{stored.class_hash(hardware)}")


def test_a_long_sums_order_keeps_the_digest_that_the_release_gives_it():
    layout = Layout(lanes=4, starts=(0, 64), lane_joins=((1, 4),), block_joins=((1, 2),))
    assert layout.digest(fused=True) == "15f1bb0769fa"
