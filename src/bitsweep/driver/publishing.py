"""Writing the files that are derived from a sweep's journal."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from bitsweep.core import records
from bitsweep.publish import terminal
from bitsweep.results import Results
from bitsweep.store import folders

if TYPE_CHECKING:
    from bitsweep.publish.summary import Part

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Findings:
    """A sweep's results, ready to print."""

    json: str
    summary: str


def publish(
    results: Results, folder: Path, config: str, show: Callable[[Findings], None], new: Part | None = None
) -> None:
    """Write the files, and hand the findings to `show` even if that fails. It gets only the `new` part, if there is one."""
    # Imported late, so that they do not delay Ray's start.
    from bitsweep.publish import report, summary

    logger.info("writing the results to %s", folder)
    document = json.dumps(records.encode(results))
    text = summary.text(results, folder)
    try:
        folders.write_aside(folder / folders.RESULTS, document + "\n")
        folders.write_aside(folder / folders.CONFIG, config)
        folders.write_aside(folder / folders.SUMMARY, terminal.plain(text) + "\n")
        folders.write_aside(folder / folders.REPORT, report.render(results, folder))
        text = summary.added(results, folder, new) if new else text
    except folders.CannotWrite:
        text = summary.text(results)  # It must not point to files that are not there.
        raise
    finally:
        show(Findings(document, text))
