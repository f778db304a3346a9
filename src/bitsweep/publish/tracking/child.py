"""The process that talks to MLflow: it follows a journal until it is told to finish or its input closes."""

from __future__ import annotations

import gc
import json
import logging
import os
import re
import sys
import threading
import time
from pathlib import Path

from bitsweep.core import records, redaction
from bitsweep.core.errors import UserError
from bitsweep.publish.tracking import stores
from bitsweep.publish.tracking.patience import DriverGone, GaveUp, Patience, answer
from bitsweep.publish.tracking.sync import FilesRefused, MlflowSync
from bitsweep.publish.tracking.tracker import GRACE

logger = logging.getLogger(__name__)


class _Redacting(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redaction.redact(super().format(record))


def _log_sweep(sync: MlflowSync, patience: Patience) -> str | None:
    """Log until the sweep is over. Return why that failed, or None once all is logged."""
    try:
        return _keep_trying(sync, patience)
    except DriverGone:
        try:
            sync.interrupt()
        except (Exception, GaveUp):
            logger.debug("the sweep could not be marked as killed", exc_info=True)
        return "it was cut short"
    except GaveUp as reason:
        return f"{sync.where}: {reason}."


def _keep_trying(sync: MlflowSync, patience: Patience) -> str | None:
    while True:
        finished_before = sync.finished_count
        try:
            if patience.begin():
                sync.finish()
                return None
            sync.follow()
            patience.succeeded()
        except Exception as error:
            logger.exception("Logging to MLflow failed")
            sync.close()
            if not patience.failed(advanced=sync.finished_count > finished_before):
                return _describe(error, sync.where)
        patience.pause()


def _describe(error: Exception, store: str) -> str:
    """Word the innermost cause, since MLflow wraps it in paragraphs."""
    if isinstance(error, UserError):
        return f"{error}."
    cause: BaseException = error
    while deeper := cause.__cause__ or cause.__context__:
        cause = deeper
    reason = re.sub(r"\s+", " ", redaction.redact(str(cause) or type(cause).__name__))
    what = f"{store} has the runs, but not {error}" if isinstance(error, FilesRefused) else store
    return f"{what}: {reason[:300]} (more in mlflow.log)."


def _set_up_logging(folder: Path, verbose: bool) -> None:
    """Send problems to mlflow.log. If `verbose`, send them and all of bitsweep's records to the driver too."""
    file = logging.FileHandler(folder / "mlflow.log", encoding="utf-8", delay=True)
    file.setFormatter(_Redacting("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    file.setLevel(logging.WARNING)
    logging.basicConfig(handlers=[file], level=logging.WARNING)
    if verbose:
        stream = logging.StreamHandler()
        stream.setFormatter(_Redacting())
        logging.getLogger().addHandler(stream)
        logging.getLogger("bitsweep").setLevel(logging.DEBUG)


def main() -> None:
    # Importing MLflow makes a million objects that all stay: collecting among them only costs time.
    gc.disable()
    request = json.loads(sys.argv[1])
    folder = Path(request["folder"])
    # Standard output is the driver's, and MLflow prints to it.
    sys.stdout = sys.stderr
    _set_up_logging(folder, request["verbose"])
    patience = Patience()
    sync = MlflowSync(folder, records.decode(stores.MlflowConfig, request["mlflow"]), os.environ, patience)

    def exit_without_driver() -> None:
        patience.listen()
        # Time to mark the sweep as killed, if there is a run to mark.
        time.sleep(GRACE if sync.is_open else 0)
        os._exit(1)  # The main thread may be stuck in MLflow.

    threading.Thread(target=exit_without_driver, daemon=True).start()
    answer(failure=_log_sweep(sync, patience))
    # Tearing MLflow's modules down takes a second, and everything is committed.
    os._exit(0)
