"""A SQLite store that a real older MLflow made."""

import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from bitsweep.core.errors import UserError
from bitsweep.publish.tracking import database
from support import mlflow_servers, planted
from support.tracking import assert_whole, runs, tracker, working_in

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return mlflow_servers.old_database(tmp_path_factory.mktemp("old"))


@pytest.fixture
def store(original, tmp_path):
    (tmp_path / "bitsweep-runs").mkdir()
    return shutil.copy(original, tmp_path / "bitsweep-runs/mlflow.db")


def content(path):
    with closing(sqlite3.connect(path)) as connection:
        return list(connection.iterdump())


def backups(store):
    return sorted(store.parent.glob("mlflow.db.backup-*"))


def has_the_old_run(store):
    [run], _ = runs(store, "attributes.run_name = 'kept'")
    return run.data.metrics == {"loss": 0.5}


def test_two_sweeps_at_once_back_it_up_and_upgrade_it_once(original, store, tmp_path, capsys):
    store.chmod(0o600)
    first, second = tmp_path / "first", tmp_path / "second"
    planted.sweep(first)
    planted.sweep(second)
    with working_in(tmp_path), tracker(first) as one, tracker(second) as other:
        assert all("the runs are in" in running.finish() for running in (one, other))
    [backup] = backups(store)
    assert content(backup) == content(original)
    assert [path.stat().st_mode & 0o777 for path in (store, backup)] == [0o600, 0o600]
    assert capsys.readouterr().err.count(f"its backup, {backup.name}") == 1
    assert has_the_old_run(store)
    assert_whole(store, first)
    assert_whole(store, second)


KILLED = """
import itertools, os, signal, sqlite3, sys, sqlalchemy
from pathlib import Path
from bitsweep.publish.tracking import database

def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)

tables = itertools.count(1)

@sqlalchemy.event.listens_for(sqlalchemy.Engine, "after_cursor_execute")
def while_migrating(connection, cursor, statement, *_):
    if sys.argv[2] == "migrating" and "CREATE TABLE" in statement and next(tables) == 5:
        die()

class WhileWritingBack(sqlite3.Connection):
    def backup(self, target):
        if target.execute("PRAGMA database_list").fetchone()[2] != sys.argv[1]:
            return super().backup(target)
        target.execute("PRAGMA cache_size = 1")  # So that pages reach the file at once.
        super().backup(target, pages=100, progress=die)

connect = sqlite3.connect
sqlite3.connect = lambda *arguments, **options: connect(*arguments, **options, factory=WhileWritingBack)
database.upgrade(Path(sys.argv[1]), print)
"""


def test_a_kill_part_way_leaves_the_old_store_and_the_next_upgrade_works(original, store):
    for moment, is_touched in (("migrating", False), ("writing back", True)):
        killed = subprocess.run([sys.executable, "-c", KILLED, store, moment], capture_output=True, text=True)
        assert killed.returncode == -signal.SIGKILL, killed.stderr
        assert (store.read_bytes() != original.read_bytes()) == is_touched
        assert content(store) == content(original)
    database.upgrade(store, print)
    assert [content(backup) for backup in backups(store)] == [content(original)]
    assert not list(store.parent.glob(".*.upgrading"))
    assert has_the_old_run(store)


def test_nobody_writes_during_an_upgrade_and_no_backup_is_overwritten(store, monkeypatch):
    earlier = store.with_name("mlflow.db.backup-1")
    earlier.write_text("an earlier backup")
    migrate, writers = database.schema_internals.migrate, []

    def migrate_beside_a_writer(copy):
        script = (
            f"import sqlite3; sqlite3.connect({str(store)!r}, timeout=0).executescript('DELETE FROM metrics')"
        )
        writers.append(subprocess.run([sys.executable, "-c", script], capture_output=True, text=True))
        migrate(copy)

    monkeypatch.setattr(database.schema_internals, "migrate", migrate_beside_a_writer)
    database.upgrade(store, print)
    assert "database is locked" in writers[0].stderr
    assert (earlier.read_text(), len(backups(store))) == ("an earlier backup", 2)


def test_a_store_from_a_newer_mlflow_is_refused_and_left_alone(store):
    with closing(sqlite3.connect(store)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'yet-to-come'")
    before = store.read_bytes()
    with pytest.raises(UserError, match=r"newer MLflow.*pip install --upgrade mlflow"):
        database.upgrade(store, print)
    assert (store.read_bytes(), backups(store)) == (before, [])
