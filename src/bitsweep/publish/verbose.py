"""What `--verbose` shows: every record of the `bitsweep` logger, on standard error."""

from __future__ import annotations

import logging

from bitsweep.core.redaction import redact
from bitsweep.publish import progress, terminal


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            # Further lines are indented, so that text from a task cannot pass for a record of its own.
            text = terminal.plain(redact(self.format(record))).replace("\n", "\n    ")
            progress.console().out(text, highlight=False)
        except Exception:
            self.handleError(record)


def turn_on() -> None:
    handler = _Handler()
    handler.setFormatter(logging.Formatter("%(asctime)s.%(msecs)03d %(name)s: %(message)s", "%H:%M:%S"))
    logger = logging.getLogger("bitsweep")
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    # A handler that a library puts on the root logger would show each record again, and not redacted.
    logger.propagate = False
