"""Writing the files that are derived from a sweep's journal."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bitsweep.core import records
from bitsweep.publish import terminal
from bitsweep.results import Results
from bitsweep.store import folders

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Findings:
    """A sweep's results, ready to print."""

    json: str
    summary: str


def publish(results: Results, folder: Path, config: str, show: Callable[[Findings], None]) -> None:
    """Write the files, and hand the findings to `show` even if that fails."""
    # Imported late, so that they do not delay Ray's start.
    from bitsweep.publish import report, summary

    logger.info("writing the results to %s", folder)
    document = json.dumps(records.encode(results))
    text = summary.text(results, folder)
    try:
        folders.write_aside(folder / folders.RESULTS, document + "\n")
        folders.write_aside(folder / folders.CONFIG, config)
        folders.write_aside(folder / folders.SUMMARY, terminal.plain(text) + "\n")
        folders.write_aside(folder / folders.REPORT, report.render(results))
    except folders.CannotWrite:
        text = summary.text(results)  # It must not point to files that are not there.
        raise
    finally:
        show(Findings(document, text))
