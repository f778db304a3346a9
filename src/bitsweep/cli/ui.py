"""`bitsweep ui`: the MLflow UI, on loopback, with links to a sweep's runs."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from bitsweep.cli import options
from bitsweep.core.errors import UserError
from bitsweep.method import compare
from bitsweep.publish.terminal import say
from bitsweep.publish.tracking import places
from bitsweep.results import Series
from bitsweep.store import folders, reading
from bitsweep.text import phrases

# More runs than this make the compare page too wide to read.
MOST_COMPARED = 8


def command(
    folder: options.Folder = None,
    other: Annotated[
        Path | None, typer.Argument(metavar="[OTHER]", help="A sweep to compare it with.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="By default 5000, or any free one if that is taken.")
    ] = None,
) -> None:
    """Serve the MLflow UI on loopback, and print links to a sweep's runs."""
    from bitsweep.publish.tracking import server

    try:
        store, receipts, runs = _gather([folders.find(folder), *([folders.find(other)] if other else [])])
    except UserError:
        # The runs of earlier sweeps outlive their folders.
        if folder or not places.default_database().is_file():
            raise
        store, receipts, runs = places.local(places.default_database()), [], []
    if store.is_server:
        say(_links(places.address(store), receipts, runs))
        return
    store, port = places.with_password(store), server.choose_port(port)
    say("Starting MLflow...", error=True)
    with server.serve(store, port) as running:
        say(f"{_links(running.address, receipts, runs)}\n\nPress Ctrl-C to stop.")
        running.process.wait()
        raise running.failure("stopped")


def _gather(sweeps: list[Path]) -> tuple[places.Store, list[places.Receipt], list[str]]:
    """The sweeps' store, their receipts, and the runs to compare."""
    found = [_logged(sweep) for sweep in sweeps]
    store, receipts = found[0][0], [receipt for _, receipt in found]
    if found[-1][0] != store:
        raise UserError(f"{phrases.listed(sweeps)} are in different MLflow stores: use `bitsweep compare`")
    runs = _differing(sweeps, receipts) if len(sweeps) > 1 else _distinct(sweeps[0], receipts[0])
    return store, receipts, list(dict.fromkeys(runs))[:MOST_COMPARED]


def _logged(folder: Path) -> tuple[places.Store, places.Receipt]:
    store, receipt = places.recorded(folder), places.receipt(folder)
    if not (store and receipt):
        remedy = f"`bitsweep resume {shlex.quote(str(folder))}` logs it"
        raise UserError(f"{folder} is in no MLflow store that can be found from here: {remedy}")
    return store, receipt


def _distinct(folder: Path, receipt: places.Receipt) -> Iterator[str]:
    """The runs of a sweep's series: first one for each finding, then the others."""
    ran = [series for series in reading.load(folder).series if series.status == "ok"]
    examples = {(series.task, phrases.finding(series)): series for series in reversed(ran)}
    for series in (*reversed(examples.values()), *ran):
        if series.id in receipt.runs:
            yield receipt.runs[series.id]


def _differing(sweeps: list[Path], receipts: list[places.Receipt]) -> Iterator[str]:
    """The runs of matching series side by side, first those whose bits differ. With none, the parents."""

    def rank(pair: tuple[Series, Series]) -> tuple[bool, bool]:
        return pair[0].thresholds == pair[1].thresholds, pair[0].digests == pair[1].digests

    pairs = [p for p in compare.match(*map(reading.load, sweeps)) if "ok" in (p[0].status, p[1].status)]
    for pair in sorted(pairs, key=rank):
        if all(series.id in receipt.runs for series, receipt in zip(pair, receipts, strict=True)):
            yield from (receipt.runs[series.id] for series, receipt in zip(pair, receipts, strict=True))
    if not pairs:
        yield from (receipt.parent for receipt in receipts)


def _links(address: str, receipts: list[places.Receipt], runs: list[str]) -> str:
    lines = [] if receipts else [f"Experiments: {places.experiments_link(address)}"]
    for receipt in receipts:
        lines += [
            f"Sweep {receipt.sweep}",
            f"  Runs:    {places.runs_link(address, receipt)}",
            f"  Charts:  {places.charts_link(address, receipt)}",
            f"  Report:  {places.report_link(address, receipt)}",
        ]
    if len(runs) > 1:
        experiments = (receipt.experiment for receipt in receipts)
        lines.append(f"  Compare: {places.compare_link(address, runs, experiments)}")
    return "\n".join(lines)
