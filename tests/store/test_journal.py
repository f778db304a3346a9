import contextlib
import errno
import fcntl

import pytest

from bitsweep.core.errors import UserError
from bitsweep.protocol.journal import HardwareClass
from bitsweep.results import Hardware
from bitsweep.store import folders, journal
from bitsweep.store.journal import Journal
from support import probing

A, B = (HardwareClass(id=name, hardware=Hardware(cpu=name)) for name in "ab")


@pytest.fixture(scope="module")
def plan():
    return probing.plan_of("task=dot")


@pytest.fixture
def path(plan, tmp_path):
    with contextlib.closing(Journal.create(tmp_path, plan)) as made:
        made.append(A)
    return tmp_path / folders.JOURNAL


def test_a_line_torn_at_any_byte_is_passed_over_and_cut_off(path):
    whole, line = path.read_bytes(), journal.to_line(B)
    for length in range(len(line)):
        path.write_bytes(whole + line[:length])
        with contextlib.closing(Journal(path.parent)) as again:
            assert list(again.state.classes) == ["a"]
            again.append(B)
        assert path.read_bytes() == whole + line


@pytest.mark.parametrize(
    ("line", "message"), [(b"\0\0\n", "line 3, is damaged"), (b"[]\n", "damaged"), (b'{"new":1}\n', "newer")]
)
def test_a_line_that_cannot_be_read_is_named(path, line, message):
    path.write_bytes(path.read_bytes() + line)
    with pytest.raises(UserError, match=message):
        journal.read(path.parent)


def test_a_folder_is_taken_once(path, plan):
    before = path.read_bytes()
    with pytest.raises(UserError, match="already holds a sweep"):
        Journal.create(path.parent, plan)
    assert path.read_bytes() == before


def test_a_sealed_journal_takes_no_more(path):
    with contextlib.closing(Journal(path.parent)) as again:
        again.seal()
        with pytest.raises(ValueError, match="sealed"):
            again.append(B)
    assert list(journal.read(path.parent).classes) == ["a"]


def test_a_file_system_without_locks_will_do(path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "no locks")

    monkeypatch.setattr(fcntl, "flock", refuse)
    with contextlib.closing(Journal(path.parent)) as again:
        assert list(again.state.classes) == ["a"]


def test_discarding_removes_only_the_folders_that_were_made(plan, tmp_path):
    (tmp_path / "mine").mkdir()
    with contextlib.closing(Journal.create(tmp_path / "mine/a/b", plan)) as made:
        made.discard()
    assert list(tmp_path.rglob("*")) == [tmp_path / "mine"]
