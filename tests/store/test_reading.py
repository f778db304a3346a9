import json
import os
import shutil

import pytest

import bitsweep
from bitsweep.core import records
from bitsweep.core.errors import UserError
from support import planted


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reading") / "sweep"
    return folder, planted.sweep(folder, "variant.nudge=0,1")


@pytest.fixture
def folder(swept, tmp_path):
    return shutil.copytree(swept[0], tmp_path / "copy")


def test_a_folder_and_its_results_file_load_as_what_was_measured(swept):
    folder, measured = swept
    assert bitsweep.load(str(folder)) == bitsweep.load(folder / "results.json") == measured
    assert [[t.size for t in series.thresholds] for series in measured.series] == [[4], [4, 10]]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_by_windows_tools_loads(swept, tmp_path, encoding):
    text = json.dumps(records.encode(swept[1]), indent=1).replace("\n", "\r\n")
    (tmp_path / "saved.json").write_bytes(text.encode(encoding))
    assert bitsweep.load(tmp_path / "saved.json") == swept[1]


def test_a_killed_sweep_loads_from_its_journal(swept, folder):
    (folder / "results.json").unlink()
    lines = (folder / "journal.jsonl").read_bytes().splitlines(keepends=True)
    (folder / "journal.jsonl").write_bytes(b"".join(lines[:3]) + lines[3][:50])
    found = bitsweep.load(folder)
    assert (found.complete, found.pending, found.series) == (False, 1, swept[1].series[:1])


@pytest.mark.parametrize(("pending", "age"), [(0, 60), (2, -60)])
def test_a_journal_that_is_ahead_of_the_results_wins(swept, folder, pending, age):
    stale = planted.save(planted.results(pending=pending), folder / "results.json")
    os.utime(stale, (0, (folder / "journal.jsonl").stat().st_mtime - age))
    assert bitsweep.load(folder) == swept[1]


def test_fields_of_a_later_release_are_passed_over(swept, tmp_path):
    data = records.encode(swept[1])
    data["later"] = data["series"][0]["later"] = 1
    (tmp_path / "later.json").write_text(json.dumps(data))
    assert bitsweep.load(tmp_path / "later.json") == swept[1]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda d: d.update(format=2), "format 2, which is newer .* upgrade bitsweep"),
        (lambda d: d.update(format="1"), "not a results file"),
        (lambda d: d.pop("series"), '"series" is missing'),
        (lambda d: d["series"][0].update(thresholds=7), "series: thresholds: expected list"),
        (lambda d: d["series"][0].update(measured=[]), "lacks its sizes"),
        (lambda d: d["series"][0].update(measured=[[9, 1]]), "out of order"),
        (lambda d: d["series"][0].update(verdict="fine"), 'unknown verdict "fine"'),
        (lambda d: d["series"][1]["thresholds"].reverse(), "thresholds .* out of order"),
        (lambda d: d["series"].pop(), "names a series that is not there"),
        (lambda d: d["series"].append(d["series"][0]), "two series have one id"),
        (lambda d: d["crossings"][0].update(differs=[]), "differs at no size"),
    ],
)
def test_a_newer_or_damaged_file_gets_a_clear_error(swept, tmp_path, damage, words):
    data = records.encode(swept[1])
    damage(data)
    (tmp_path / "bad.json").write_text(json.dumps(data))
    with pytest.raises(UserError, match=f"bad.json.*{words}"):
        bitsweep.load(tmp_path / "bad.json")


@pytest.mark.parametrize(
    "content", [b"", b'{"format": 1, "id": "x', b"[]", b"\xff\xfe\xfd", b"[" * 100_000], ids=range(5)
)
def test_a_file_that_is_not_results_names_the_repair(folder, content):
    (folder / "results.json").write_bytes(content)
    with pytest.raises(UserError, match=r"not a results file.*bitsweep resume"):
        bitsweep.load(folder)


def test_a_missing_path_is_a_value_error(tmp_path):
    with pytest.raises(ValueError, match="does not exist"):
        bitsweep.load(tmp_path / "nothing")
