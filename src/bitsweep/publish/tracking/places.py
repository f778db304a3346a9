"""Where a sweep's runs are stored, and links to them. Nothing here imports MLflow."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote, urlencode

from bitsweep.core import records, redaction
from bitsweep.core.errors import UserError
from bitsweep.store import folders

NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}
RECEIPT = "mlflow.json"

_SQLITE = "sqlite:///"
# Without this the UI opens an empty page about traces.
_RUNS_PAGE = {"workflowType": "machine_learning"}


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


@dataclass(frozen=True, kw_only=True)
class Receipt:
    """Where a sweep was logged. It is a convenience: the runs' tags are what makes logging idempotent."""

    # A URI less its password, or a SQLite file's path from the sweep's folder, so that both can move.
    uri: str | None = None
    database: str | None = None
    sweep: str = ""
    experiment: str = ""
    parent: str = ""
    # Run ids by series id.
    runs: dict[str, str] = field(default_factory=dict)


def receipt(folder: Path) -> Receipt | None:
    try:
        return records.decode(Receipt, json.loads((folder / RECEIPT).read_bytes()))
    except (OSError, ValueError):
        return None


def blank_receipt(folder: Path, store: Store) -> Receipt:
    if store.database:
        return Receipt(database=os.path.relpath(store.database, folder.resolve()))
    return Receipt(uri=redaction.redact(store.uri))


def keep(folder: Path, logged: Receipt) -> None:
    folders.write_aside(folder / RECEIPT, json.dumps(records.encode(logged)))


def default_database() -> Path:
    return Path(folders.RUNS, "mlflow.db").resolve()


def local(database: Path) -> Store:
    """Whoever opens it works in its folder, since a URI cannot hold every path."""
    return Store(_SQLITE + database.resolve().name, database.resolve())


def parse(uri: str) -> Store:
    if uri.startswith(_SQLITE):
        return local(Path(unquote(uri.removeprefix(_SQLITE).partition("?")[0])).expanduser())
    return Store(uri)


def recorded(folder: Path) -> Store | None:
    """The store that a sweep was last logged to, if it is still there."""
    logged = receipt(folder)
    if logged and logged.database and (folder.resolve() / logged.database).is_file():
        return local(folder.resolve() / logged.database)
    return Store(logged.uri) if logged and logged.uri else None


def choose(folder: Path, configured: str | None) -> Store:
    """The environment's store, the one that the sweep went to before, the config's, or the default."""
    if given := os.environ.get("MLFLOW_TRACKING_URI"):
        return parse(given)
    return recorded(folder) or (parse(configured) if configured else local(default_database()))


def with_password(store: Store) -> Store:
    if redaction.HIDDEN not in store.uri:
        return store
    given = os.environ.get("MLFLOW_TRACKING_URI", "")
    if redaction.redact(given) != store.uri:
        raise UserError(
            f"the password of {store.uri} is not stored: put the whole URI in MLFLOW_TRACKING_URI"
        )
    return Store(given)


def address(store: Store) -> str:
    """A server's address for a browser, which asks for the name and password itself."""
    scheme, _, rest = store.uri.partition("://")
    return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0].rstrip('/')}"


def directions(folder: Path, logged: Receipt) -> str:
    store = recorded(folder)
    if store and store.is_server:
        return f"MLflow: {runs_link(address(store), logged)}"
    if store and not store.is_sql:
        return f"MLflow: the runs are in {logged.uri}"
    where = logged.uri or os.path.relpath(folder.resolve() / (logged.database or ""))
    return f"MLflow: the runs are in {where}; open them with `bitsweep ui {shlex.quote(str(folder))}`"


def view_key(sweep: str) -> str:
    return f"bitsweep-{sweep}"


def _link(server: str, page: str, **query: str) -> str:
    return f"{server}/#/{page}?{urlencode({**query, **_RUNS_PAGE}, quote_via=quote)}"


def experiments_link(server: str) -> str:
    return _link(server, "experiments")


def runs_link(server: str, logged: Receipt, **query: str) -> str:
    page = f"experiments/{logged.experiment}/runs"
    return _link(server, page, viewStateShareKey=view_key(logged.sweep), **query)


def charts_link(server: str, logged: Receipt) -> str:
    return runs_link(server, logged, compareRunsMode="CHART")


def report_link(server: str, logged: Receipt) -> str:
    return _link(server, f"experiments/{logged.experiment}/runs/{logged.parent}/artifacts/report.html")


def compare_link(server: str, runs: Iterable[str], experiments: Iterable[str]) -> str:
    def listed(ids: Iterable[str]) -> str:
        return json.dumps(list(dict.fromkeys(ids)), separators=(",", ":"))

    # The page finds its runs only if they come first.
    return _link(server, "compare-runs", runs=listed(runs), experiments=listed(experiments))
