"""The process that becomes an MLflow server, for `bitsweep ui` and for cluster/mlflow-server.sh.

Its arguments are those of `mlflow server`. With a token in the environment it serves `bitsweep ui`. Without one it
is a shared server, whose folder is the current one.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from bitsweep.core import redaction
from bitsweep.core.errors import UserError
from bitsweep.publish.tracking import database, database_server, gated_app, password, server_internals, stores
from bitsweep.publish.tracking.gate import Gate

TOKEN_VARIABLE = "BITSWEEP_UI_TOKEN"
# These start the lines that are bitsweep's, among MLflow's.
NOTICE, ERROR = "MLflow: ", "bitsweep: "


def _tell(text: str) -> None:
    print(NOTICE + text, file=sys.stderr, flush=True)


def _open_store(store: stores.Store) -> bool:
    """Make a store fit for this MLflow, or raise. Tell whether it was there already."""
    if store.database:
        exists = store.database.is_file() and store.database.stat().st_size > 0
        if exists:
            database.upgrade(store.database, _tell)
        return exists
    if store.is_sql:
        return database_server.check(store.uri)
    # MLflow's file store, or a plug-in's, which cannot be shown to be new.
    return True


def _prepare(options: Mapping[str, Any]) -> Callable[[str], Mapping[str, str]]:
    store = stores.parse(options["backend_store_uri"])
    try:
        existed = _open_store(store)
    except UserError:
        raise
    except Exception as error:
        reason = redaction.first_line(error, 300)
        raise UserError(f"cannot open {store.database or redaction.redact(store.uri)}: {reason}") from None
    if token := os.environ.get(TOKEN_VARIABLE):
        gate = Gate(token=token)
    else:
        secret = password.settle(Path.cwd(), existed, options["app_name"], _tell)
        gate = Gate(password=secret, open_paths=("/health", f"{options['static_prefix'] or ''}/health"))
    return functools.partial(gated_app.variables, gate)


def main() -> None:
    os.environ.update(server_internals.NO_JOBS | stores.NO_TELEMETRY)
    try:
        server_internals.serve(sys.argv[1:], _prepare, gated_app.__name__)
    except UserError as error:
        print(f"{ERROR}{error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
