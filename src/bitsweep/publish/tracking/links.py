"""Links to a sweep's pages in the MLflow UI at the address `server`."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from bitsweep.publish import terminal
from bitsweep.publish.tracking import mlflow_internals, stores, view
from bitsweep.publish.tracking.stores import LoggedSweep
from bitsweep.store import folders


def experiments(server: str) -> str:
    return mlflow_internals.experiments_page(server)


def runs(server: str, logged: LoggedSweep) -> str:
    return mlflow_internals.view_page(server, logged.experiment, view.name(logged.sweep))


def charts(server: str, logged: LoggedSweep) -> str:
    # An earlier release saved one view for both pages.
    name = view.charts_name(logged.sweep) if logged.label else view.name(logged.sweep)
    return mlflow_internals.view_page(server, logged.experiment, name, charts=True)


def report(server: str, logged: LoggedSweep) -> str:
    return mlflow_internals.artifact_page(server, logged.experiment, logged.parent, folders.REPORT)


def compare(server: str, run_ids: Sequence[str], sweeps: Sequence[LoggedSweep]) -> str:
    return mlflow_internals.compare_page(server, run_ids, [logged.experiment for logged in sweeps])


def directions(folder: Path, logged: LoggedSweep) -> str:
    """Tell the user where a sweep's runs are: by a link if they are on a server, and else by a command."""
    store = stores.last_used(folder)
    if store and store.is_server:
        return f"MLflow: {runs(store.address, logged)}"
    if store and not store.is_sql:
        return f"MLflow: the runs are in {logged.uri}"
    where = logged.uri or os.path.relpath(folder.resolve() / (logged.database or ""))
    return f"MLflow: the runs are in {where}; open them with `{terminal.program()} ui {shlex.quote(str(folder))}`"
