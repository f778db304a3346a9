"""Choosing what `bitsweep ui` shows: the MLflow store, the sweeps in it, and the runs to compare."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from bitsweep.core.errors import UserError
from bitsweep.method import compare
from bitsweep.publish.tracking import links, server, stores
from bitsweep.publish.tracking.stores import LoggedSweep, Store
from bitsweep.results import Series
from bitsweep.store import folders, reading
from bitsweep.text import findings, phrases

# More runs than this make the compare page too wide to read.
MOST_COMPARED = 8


@dataclass(frozen=True)
class Selection:
    store: Store
    sweeps: list[LoggedSweep] = field(default_factory=list)
    # The ids of the runs on the compare page.
    compared: list[str] = field(default_factory=list)


def select(folder: Path | None, other: Path | None) -> Selection:
    """Select one sweep or two. With no folder, select the latest, or else the default store as a whole."""
    try:
        return _select([folders.find(folder), *([folders.find(other)] if other else [])])
    except UserError:
        # The runs of earlier sweeps outlive their folders.
        if folder or not stores.default_database().is_file():
            raise
        return Selection(stores.local(stores.default_database()))


def server_address(selection: Selection) -> str | None:
    """Return the store's address if it is a server already."""
    return selection.store.address if selection.store.is_server else None


def local_server(selection: Selection, port: int | None, environment: Mapping[str, str]) -> server.Server:
    """Prepare a server for the store, without starting it. `environment` is the user's own."""
    return server.Server(
        stores.with_password(selection.store, environment), server.choose_port(port), environment
    )


def links_text(selection: Selection, address: str) -> str:
    """List the pages worth opening on the server at `address`."""
    lines = [] if selection.sweeps else [f"Experiments: {links.experiments(address)}"]
    for sweep in selection.sweeps:
        lines += [
            f"Sweep {sweep.sweep}",
            f"  Runs:    {links.runs(address, sweep)}",
            f"  Charts:  {links.charts(address, sweep)}",
            f"  Report:  {links.report(address, sweep)}",
        ]
    if len(selection.compared) > 1:
        lines.append(f"  Compare: {links.compare(address, selection.compared, selection.sweeps)}")
    return "\n".join(lines)


class _Location(NamedTuple):
    store: Store
    logged: LoggedSweep


def _locate(folder: Path) -> _Location:
    store, logged = stores.last_used(folder), stores.read_logged(folder)
    if not (store and logged):
        remedy = f"`bitsweep resume {shlex.quote(str(folder))}` logs it"
        raise UserError(f"{folder} is in no MLflow store that can be found from here: {remedy}")
    return _Location(store, logged)


def _select(paths: list[Path]) -> Selection:
    locations = [_locate(path) for path in paths]
    store, sweeps = locations[0].store, [location.logged for location in locations]
    if locations[-1].store != store:
        raise UserError(f"{phrases.listed(paths)} are in different MLflow stores: use `bitsweep compare`")
    runs = _paired_runs(paths, sweeps) if len(paths) > 1 else _varied_runs(paths[0], sweeps[0])
    return Selection(store, sweeps, list(dict.fromkeys(runs))[:MOST_COMPARED])


def _varied_runs(folder: Path, sweep: LoggedSweep) -> Iterator[str]:
    """Yield the runs of a sweep's series: first one for each finding, then the others."""
    ran = [series for series in reading.load(folder).series if series.status == "ok"]
    examples = {(series.task, series.verdict, findings.changes(series)): series for series in reversed(ran)}
    for series in (*reversed(examples.values()), *ran):
        if series.id in sweep.runs:
            yield sweep.runs[series.id]


def _paired_runs(paths: list[Path], sweeps: list[LoggedSweep]) -> Iterator[str]:
    """Yield the runs of matching series side by side, first those whose bits differ. With none, the parents."""

    def rank(pair: tuple[Series, Series]) -> tuple[bool, bool]:
        return pair[0].thresholds == pair[1].thresholds, pair[0].digests == pair[1].digests

    pairs = [(a, b) for a, b in compare.match(*map(reading.load, paths)) if "ok" in (a.status, b.status)]
    for pair in sorted(pairs, key=rank):
        if all(series.id in sweep.runs for series, sweep in zip(pair, sweeps, strict=True)):
            yield from (sweep.runs[series.id] for series, sweep in zip(pair, sweeps, strict=True))
    if not pairs:
        yield from (sweep.parent for sweep in sweeps)
