"""Choosing the MLflow store for a sweep, and remembering it in the sweep's folder. Nothing here imports MLflow."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

from bitsweep.core import records, redaction
from bitsweep.core.errors import UserError
from bitsweep.store import folders

NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}
URI_VARIABLE = "MLFLOW_TRACKING_URI"

_LOGGED_FILE = "mlflow.json"
_SQLITE = "sqlite:///"
_DATABRICKS_HOSTS = (".databricks.com", ".azuredatabricks.net")


@dataclass(frozen=True, kw_only=True)
class MlflowConfig:
    """The `mlflow.*` keys of a config. The URI's password is hidden."""

    uri: str | None = None
    experiment: str | None = None


@dataclass(frozen=True)
class Store:
    """A tracking store: the SQLite file `database`, or else whatever `uri` names."""

    uri: str
    database: Path | None = None

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(("http://", "https://"))

    @property
    def is_sql(self) -> bool:
        return "sql" in self.uri.partition(":")[0]

    @property
    def is_databricks(self) -> bool:
        host = self.address.partition("://")[2].partition("/")[0].partition(":")[0] if self.is_server else ""
        return self.uri.partition(":")[0] == "databricks" or host.endswith(_DATABRICKS_HOSTS)

    @property
    def address(self) -> str:
        """A server's address for a browser, which asks for the name and password itself."""
        scheme, _, rest = self.uri.partition("://")
        return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0].rstrip('/')}"


@dataclass(frozen=True, kw_only=True)
class LoggedSweep:
    """Where a sweep was logged, as mlflow.json holds it. Without it, runs are found again by their tags."""

    # A URI less its password, or a SQLite file's path from the sweep's folder, so that both can move.
    uri: str | None = None
    database: str | None = None
    # The ids of the sweep, its experiment and its parent run.
    sweep: str = ""
    experiment: str = ""
    parent: str = ""
    # The name that the sweep first asked for. It is noted before any store has answered.
    experiment_name: str | None = None
    # What its runs call the sweep. None if an earlier release logged it last.
    label: str | None = None
    # Run ids by series id.
    runs: dict[str, str] = field(default_factory=dict)


def read_logged(folder: Path) -> LoggedSweep | None:
    try:
        return records.decode(LoggedSweep, json.loads((folder / _LOGGED_FILE).read_bytes()))
    except (OSError, ValueError):
        return None


def write_logged(folder: Path, store: Store, ids: LoggedSweep) -> None:
    """Note in a sweep's folder which store it went to, and its ids there."""
    if store.database:
        logged = replace(ids, uri=None, database=os.path.relpath(store.database, folder.resolve()))
    else:
        logged = replace(ids, uri=redaction.redact(store.uri), database=None)
    write(folder, logged)


def write(folder: Path, logged: LoggedSweep) -> None:
    folders.write_aside(folder / _LOGGED_FILE, json.dumps(records.encode(logged)))


def default_database() -> Path:
    return (folders.runs() / "mlflow.db").resolve()


def local(database: Path) -> Store:
    """Name a SQLite file as a store. Open it from its own folder, since a URI cannot hold every path."""
    return Store(_SQLITE + database.resolve().name, database.resolve())


def parse(uri: str) -> Store:
    if uri.startswith(_SQLITE):
        return local(folders.lasting(Path(unquote(uri.removeprefix(_SQLITE).partition("?")[0])).expanduser()))
    return Store(uri)


def last_used(folder: Path) -> Store | None:
    """Find the store that a sweep was last logged to, if it is still there."""
    logged = read_logged(folder)
    if logged and logged.database and (folder.resolve() / logged.database).is_file():
        return local(folder.resolve() / logged.database)
    return Store(logged.uri) if logged and logged.uri else None


def choose(folder: Path, config: MlflowConfig, environment: Mapping[str, str]) -> Store:
    """Choose the environment's store, the one that the sweep went to before, the config's, or the default."""
    if given := environment.get(URI_VARIABLE):
        return parse(given)
    return last_used(folder) or (parse(config.uri) if config.uri else local(default_database()))


def with_password(store: Store, environment: Mapping[str, str]) -> Store:
    """Put back a password that was hidden when the URI was stored, from the same URI in the environment."""
    if redaction.HIDDEN not in store.uri:
        return store
    given = environment.get(URI_VARIABLE, "")
    if redaction.redact(given) != store.uri:
        raise UserError(
            f"the password of {store.uri} is not stored: put the whole URI in MLFLOW_TRACKING_URI"
        )
    return Store(given)
