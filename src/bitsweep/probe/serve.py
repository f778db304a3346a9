"""A probe's main loop: one job a line in, and one outcome out for each.

This module must load without NumPy, so that an interpreter which lacks it can still answer that it does.
"""

from __future__ import annotations

import faulthandler
import json
import logging
import os
import signal
import sys
from typing import TYPE_CHECKING, Any

from bitsweep.core import bundled, records
from bitsweep.core.redaction import redact
from bitsweep.probe import failures
from bitsweep.probe.channel import Channel, LogHandler
from bitsweep.protocol import outcomes
from bitsweep.protocol.jobs import Job
from bitsweep.workload import Unsupported

if TYPE_CHECKING:
    from bitsweep.probe.process import Probe

logger = logging.getLogger(__name__)


def _open(channel: Channel, job: Job) -> Probe:
    # Helpers that travel with bitsweep come last, behind any that this interpreter has itself.
    sys.path.append(str(bundled.PACKAGE.parent / "helpers"))
    try:
        from bitsweep.probe.process import Probe
    except ModuleNotFoundError as error:
        raise Unsupported(f"{sys.executable} lacks {error.name}: pip install {error.name}") from None
    return Probe(channel, job.settings)


def main(requests: str, answers: str, refusal: str | None = None) -> None:
    """Serve jobs between two file descriptors. With a `refusal`, answer each with that."""
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    os.set_inheritable(int(requests), False)
    channel = Channel(int(answers))
    own_logger = logging.getLogger("bitsweep")
    own_logger.addHandler(LogHandler(channel))
    own_logger.propagate = False
    probe = None
    for line in os.fdopen(int(requests)):
        message = json.loads(line)
        job = records.decode(Job, message["job"])
        own_logger.setLevel(logging.DEBUG if job.verbose else logging.ERROR)
        outcome: outcomes.Outcome[Any]
        try:
            if refusal:
                raise Unsupported(refusal)
            probe = probe or _open(channel, job)
            probe.begin(job, message["files"])
            from bitsweep.probe import handlers

            outcome = outcomes.Ok(handlers.reply(job, probe))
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
