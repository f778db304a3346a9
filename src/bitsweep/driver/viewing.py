"""Choosing what `bitsweep ui` shows: the MLflow store, the sweeps in it, and the runs to compare."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from bitsweep.core.errors import UserError
from bitsweep.publish.tracking import examples, links, server, stores
from bitsweep.publish.tracking.stores import LoggedSweep, Store
from bitsweep.results import Results
from bitsweep.store import folders, reading
from bitsweep.text import phrases
from bitsweep.text.names import Namer

# More runs than this make the compare page too wide to read.
MOST_COMPARED = 8
# Of two sweeps, so many pairs of series get a link.
MOST_PAIRS = 4
# The compare page plots only two differences, so the link's heading names this many.
MOST_DIFFERENCES = 8


class Comparison(NamedTuple):
    """A compare page: what it shows of two sweeps, and the ids of its runs."""

    subject: str
    runs: list[str]


@dataclass(frozen=True)
class Selection:
    store: Store
    sweeps: list[LoggedSweep] = field(default_factory=list)
    # The most telling comes first.
    compared: list[Comparison] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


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
    if not selection.sweeps:
        return f"Experiments: {links.experiments(address)}"
    lines = list(selection.notes)
    for sweep in selection.sweeps:
        lines += [
            f"Sweep {sweep.sweep}" + (f" ({sweep.label})" if sweep.label else ""),
            f"  Runs:    {links.runs(address, sweep)}",
            f"  Charts:  {links.charts(address, sweep)}",
            f"  Report:  {links.report(address, sweep)}",
        ]
    # The most telling comes last, where a terminal leaves the eye.
    for subject, runs in reversed(selection.compared):
        if len(set(runs)) > 1:
            lines += [f"Both sweeps: {subject}."] if subject else []
            lines.append(f"  Compare: {links.compare(address, runs, selection.sweeps)}")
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
    if len(paths) == 1:
        return Selection(store, sweeps, [Comparison("", _varied_runs(reading.load(paths[0]), sweeps[0]))])
    first, second = map(reading.load, paths)
    notes = [
        f"An earlier release logged {path}, so the Compare page gives its environment as unknown: "
        f"`bitsweep resume {shlex.quote(str(path))}` adds it."
        for path, sweep in zip(paths, sweeps, strict=True)
        if not sweep.label
    ]
    return Selection(store, sweeps, _paired_runs(first, second, sweeps), notes)


def _varied_runs(results: Results, sweep: LoggedSweep) -> list[str]:
    """List the runs of a sweep's series: first those that differ, then the others."""
    ran = [series for series in results.series if series.status == "ok"]
    ids = dict.fromkeys(series.id for series in (*examples.varied(results), *ran))
    return [sweep.runs[series] for series in ids if series in sweep.runs][:MOST_COMPARED]


def _paired_runs(first: Results, second: Results, sweeps: list[LoggedSweep]) -> list[Comparison]:
    """Give each pair of series a page of its own, where all that differs is a difference between the sweeps."""
    namer = Namer((series.task, series.settings) for series in second.series)
    old, new = sweeps
    pages = []
    for pair in examples.paired(first, second)[:MOST_PAIRS]:
        if pair.first.id in old.runs and pair.second.id in new.runs:
            name = namer(pair.second, with_hardware=len(second.hardware) > 1)
            differences = phrases.listed(examples.differences(first, second, pair), MOST_DIFFERENCES)
            heading = f"{name}, which changed" if pair.changed else name
            heading += f". Its two runs differ in {differences}" if differences else ""
            heading += "" if pair.changed else ". No change was found in any series that matches"
            pages.append(Comparison(heading, [old.runs[pair.first.id], new.runs[pair.second.id]]))
    return pages or [
        Comparison("their totals, since MLflow holds no series that match", [old.parent, new.parent])
    ]
