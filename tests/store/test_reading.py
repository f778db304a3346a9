import json
import os
import shutil
from dataclasses import replace

import pytest

import bitsweep
from bitsweep.core import records
from bitsweep.core.errors import UserError
from support import planted, stored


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
    loaded = bitsweep.load(folder)
    assert (loaded.complete, loaded.pending, loaded.series) == (False, 1, swept[1].series[:1])


@pytest.mark.parametrize(("pending", "age"), [(0, 60), (2, -60)])
def test_a_journal_that_is_ahead_of_the_results_wins(swept, folder, pending, age):
    stale = planted.save(planted.results(pending=pending), folder / "results.json")
    os.utime(stale, (0, (folder / "journal.jsonl").stat().st_mtime - age))
    assert bitsweep.load(folder) == swept[1]


@pytest.fixture(params=["journal.jsonl", "results.json"], ids="{} copied last".format)
def load_copied(request):
    """Loads a folder as it is after a copy that ended with one file or the other."""

    def load(folder):
        for file in folder.iterdir():
            os.utime(file, (0, 2000 if file.name == request.param else 1000))
        return bitsweep.load(folder)

    return load


@pytest.fixture
def explained(tmp_path):
    """A sweep with causes and remedies, as the release stored it."""
    return shutil.copytree(stored.STORED / "explained/planted", tmp_path / "explained")


def cut_journal(folder, before):
    """Drop the first record of this kind and all that follow. Return the journal as it was."""
    whole = (folder / "journal.jsonl").read_text()
    (folder / "journal.jsonl").write_text(whole[: whole.index(f'\n{{"{before}":') + 1])
    return whole


def assert_whole(results):
    assert stored.losses(stored.read("explained/planted/results.json"), stored.plain(results)) == []


def test_a_stored_folder_loads_whole_in_whatever_order_it_was_copied(explained, load_copied):
    assert_whole(load_copied(explained))


@pytest.mark.parametrize("killed_in", ["cause", "remedies"])
def test_results_that_lack_a_later_pass_give_way_to_the_journal(explained, load_copied, killed_in):
    whole = cut_journal(explained, before=killed_in)
    (explained / "results.json").unlink()
    behind = bitsweep.load(explained)
    assert not behind.pending
    planted.save(behind, explained / "results.json")
    (explained / "journal.jsonl").write_text(whole)
    assert load_copied(explained) != behind
    assert_whole(load_copied(explained))


@pytest.mark.parametrize("lost", ["series", "cause", "remedies"])
def test_a_journal_that_was_cut_short_gives_way_to_the_results(explained, load_copied, lost):
    cut_journal(explained, before=lost)
    assert_whole(load_copied(explained))


@pytest.mark.parametrize("content", ["", "not JSON\n"])
def test_a_damaged_journal_gives_way_to_finished_results(explained, load_copied, content):
    (explained / "journal.jsonl").write_text(content)
    assert_whole(load_copied(explained))


def test_a_damaged_journal_is_an_error_beside_unfinished_results(swept, folder, load_copied):
    planted.save(replace(swept[1], pending=1), folder / "results.json")
    with (folder / "journal.jsonl").open("a") as journal:
        journal.write("not JSON\n")
    with pytest.raises(UserError, match=r"journal.jsonl, line \d+, is damaged"):
        load_copied(folder)


def test_damaged_results_are_an_error_beside_a_good_journal(explained, load_copied):
    (explained / "results.json").write_text('{"format": 1}')
    with pytest.raises(UserError, match=r"results.json is damaged.*bitsweep resume"):
        load_copied(explained)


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
        (lambda d: d["series"][0].update(verdict="fine"), 'verdict: "fine" is unknown'),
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
