"""MLflow's schema revisions and migrations, which it offers only as a command. A test upgrades a real old store."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

# The table that holds a store's revision, and the query that reads it.
REVISION_TABLE = "alembic_version"
REVISION_QUERY = f"SELECT version_num FROM {REVISION_TABLE}"

Age = Literal["empty", "older", "current", "newer"]


def age(revision: str | None) -> Age:
    """Compare a store's revision with that of the installed MLflow."""
    if revision is None:
        return "empty"

    from alembic.script import ScriptDirectory
    from mlflow.store.db.utils import _get_alembic_config

    migrations = ScriptDirectory.from_config(_get_alembic_config(""))
    if revision in migrations.get_heads():
        return "current"
    return "older" if any(step.revision == revision for step in migrations.walk_revisions()) else "newer"


def migrate(database: Path) -> None:
    """Do what `mlflow db upgrade` does. A kill or an error can leave the file half changed."""
    import sqlalchemy
    from mlflow.store.db.utils import _upgrade_db

    url = sqlalchemy.URL.create("sqlite", database=str(database))
    _upgrade_db(sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool))
