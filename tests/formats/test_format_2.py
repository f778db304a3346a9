"""Sweeps that bitsweep 0.2.0 stored open whole, and can be shown."""

import json
import shutil

import pytest

import bitsweep
from support import stored

STORED = stored.STORED.with_name("format-2")
FACTS = {
    "task": ["addmm in Linear", "bitsweep.invariant().enable()", "does not cover atan"],
    "command": ["step 1", "mm in Linear", "train.py:10"],
}


@pytest.mark.parametrize("name", FACTS)
def test_the_results_and_the_journal_alone_each_give_every_field(name, tmp_path):
    then = json.loads((STORED / name / "results.json").read_bytes())
    assert stored.losses(then, stored.plain(bitsweep.load(STORED / name / "results.json"))) == []
    shutil.copy(STORED / name / "journal.jsonl", tmp_path)
    assert stored.losses(then, stored.plain(bitsweep.load(tmp_path)), but=stored.WORDING) == []


@pytest.mark.parametrize("name", FACTS)
def test_show_gives_the_stored_causes_and_remedies(name, tmp_path):
    shown = stored.succeed("show", shutil.copytree(STORED / name, tmp_path / name), "--full", cwd=tmp_path)
    assert [fact for fact in FACTS[name] if fact not in " ".join(shown.split())] == []
