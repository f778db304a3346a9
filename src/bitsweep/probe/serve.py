"""A probe's main loop: one job a line in, and one outcome out for each.

This module must load without NumPy, so that an interpreter which lacks it can still answer that it does.
"""

from __future__ import annotations

import faulthandler
import gc
import importlib
import json
import logging
import os
import pkgutil
import signal
import sys
from typing import TYPE_CHECKING, Any

from bitsweep.axes import catalog
from bitsweep.core import bundled, records
from bitsweep.core.redaction import redact
from bitsweep.probe import failures, forks
from bitsweep.probe.channel import Channel, LogHandler
from bitsweep.protocol import outcomes
from bitsweep.protocol.jobs import Job
from bitsweep.workload import Unsupported

if TYPE_CHECKING:
    from bitsweep.probe.process import Probe

logger = logging.getLogger(__name__)

_EVERY_PROBE_NEEDS = "numpy"


def _load(framework: str) -> Any:
    """Import all that a series needs, and give its backend's class."""
    declared = catalog.frameworks().get(framework)
    if declared is None:
        raise Unsupported(f"this bitsweep has no framework {framework}")
    # A framework's import makes a great many lasting objects, which every collection would walk again.
    gc.disable()
    try:
        importlib.import_module("bitsweep.probe.handlers")
        return pkgutil.resolve_name(declared.backend)
    except ModuleNotFoundError as error:
        if error.name == _EVERY_PROBE_NEEDS:
            raise Unsupported(f"{sys.executable} lacks {error.name}: pip install {error.name}") from None
        if error.name == declared.module:
            raise Unsupported(f"{declared.module} is not installed: {declared.install}") from None
        raise
    finally:
        gc.freeze()
        gc.enable()


def main(framework: str, requests: str, answers: str, refusal: str | None = None) -> None:
    """Serve jobs between two file descriptors. With a `refusal`, answer each with that."""
    forks.this_is_the_probe()
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    os.set_inheritable(int(requests), False)
    channel = Channel(int(answers))
    own_logger = logging.getLogger("bitsweep")
    own_logger.addHandler(LogHandler(channel))
    own_logger.propagate = False
    # Helpers that travel with bitsweep come last, behind any that this interpreter has itself.
    sys.path.append(str(bundled.PACKAGE.parent / "helpers"))
    probe: Probe | None = None
    backend: Any
    try:  # It may have been started ahead of its first job.
        backend = Unsupported(refusal) if refusal else _load(framework)
    except Exception as error:
        backend = error
    for line in os.fdopen(int(requests)):
        message = json.loads(line)
        job = records.decode(Job, message["job"])
        own_logger.setLevel(logging.DEBUG if job.verbose else logging.ERROR)
        sys.argv = [job.task.path or job.task.module]  # A task may parse it, as the script that it once was.
        outcome: outcomes.Outcome[Any]
        try:
            if isinstance(backend, Exception) and job.task.command and not refusal:
                _load(_EVERY_PROBE_NEEDS)  # A command may well do without the framework.
            elif isinstance(backend, Exception):
                raise backend
            from bitsweep.probe import handlers, process

            if job.task.command:
                outcome = outcomes.Ok(handlers.reply_of_command(job, message["files"], channel))
            else:
                probe = probe or process.Probe(channel, backend(job.settings))
                probe.begin(job, message["files"])
                outcome = outcomes.Ok(forks.contained(handlers.reply, job, probe))
        except Unsupported as error:
            outcome = outcomes.Unsupported(redact(str(error)))
        except failures.Poisoned as error:
            where = error.setback
            reason = f"at size {where.size}, an error left the device unusable: {where.message}"
            outcome = outcomes.Failed(reason, failures.own_traceback(error.__cause__ or error), where)
        except BaseException as error:  # A task's sys.exit() is its failure, not the probe's end.
            logger.debug("the job failed", exc_info=True)
            outcome = outcomes.Failed(failures.describe(error), failures.own_traceback(error))
        reusable = not isinstance(outcome, outcomes.Failed) and (probe is None or probe.unchanged())
        channel.send(answer=records.encode(outcome), reusable=reusable)
    os._exit(0)  # A framework's own shutdown takes long, and a task's threads could hold it up.
