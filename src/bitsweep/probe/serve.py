"""A probe's main loop: one JSON request a line in, JSON lines out, on pipes that a task's prints never reach."""

from __future__ import annotations

import faulthandler
import json
import os
import pkgutil
import signal
import sys
import traceback
from typing import TYPE_CHECKING, Any

from bitsweep.core import bundled, records
from bitsweep.core.errors import TaskError
from bitsweep.core.redaction import redact
from bitsweep.protocol.jobs import Answer, Job
from bitsweep.workload import Unsupported

if TYPE_CHECKING:
    from bitsweep.probe.session import Probe

# Each takes (job, probe) and returns records or JSON values.
HANDLERS = {
    "measure": "bitsweep.probe.measure.handler:handle",
    "sample": "bitsweep.probe.measure.sample:handle",
    "explain": "bitsweep.probe.explain.handler:handle",
    "fix": "bitsweep.probe.fix.handler:handle",
}


class Channel:
    """Messages to the supervisor. Each one restarts its clock."""

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._stream = os.fdopen(descriptor, "w", buffering=1)

    def send(self, **message: Any) -> None:
        self._stream.write(json.dumps(message) + "\n")

    def setting_up(self) -> None:
        """What follows is slow and has the longer time limit."""
        self.send(at=None, done=0)

    def at(self, size: int, done: int = 0) -> None:
        """What follows is work at one size. `done` counts cells for the progress bar."""
        self.send(at=size, done=done)


def describe(error: BaseException) -> str:
    """An error in one line."""
    text = str(error).strip().partition("\n")[0][:400]
    return redact(
        text if isinstance(error, TaskError) else f"{type(error).__name__}: {text}".removesuffix(": ")
    )


def own_traceback(error: BaseException) -> str | None:
    """The traceback from the first frame that is the task's; all of it if none is."""
    if isinstance(error, TaskError):
        return None
    frame = error.__traceback__
    while frame and frame.tb_frame.f_code.co_filename.startswith(
        (str(bundled.PACKAGE), "<frozen", os.__file__[:-5])
    ):
        frame = frame.tb_next
    start = frame if frame or isinstance(error, SyntaxError) else error.__traceback__
    return redact("".join(traceback.format_exception(type(error), error, start))[-8000:])


def _open(channel: Channel, job: Job) -> Probe:
    # Helpers that travel with bitsweep come last, behind any that this interpreter has itself.
    sys.path.append(str(bundled.PACKAGE.parent / "helpers"))
    try:
        from bitsweep.probe.session import Probe
    except ModuleNotFoundError as error:
        raise Unsupported(f"{sys.executable} lacks {error.name}: pip install {error.name}") from None
    return Probe(channel, job.settings)


def main(requests: str, answers: str, refusal: str | None = None) -> None:
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    os.set_inheritable(int(requests), False)
    channel = Channel(int(answers))
    probe = None
    for line in os.fdopen(int(requests)):
        request = json.loads(line)
        job = records.decode(Job, request["job"])
        try:
            if refusal:
                raise Unsupported(refusal)
            probe = probe or _open(channel, job)
            probe.begin(job, request["files"])
            answer = Answer(status="ok", value=pkgutil.resolve_name(HANDLERS[job.kind])(job, probe))
        except Unsupported as error:
            answer = Answer(status="unsupported", reason=redact(str(error)))
        except BaseException as error:  # A task's sys.exit() is its failure, not the probe's end.
            answer = Answer(status="failed", reason=describe(error), traceback=own_traceback(error))
        reusable = answer.status != "failed" and (probe is None or probe.unchanged())
        channel.send(answer=records.encode(answer), reusable=reusable)
    os._exit(0)  # A framework's own shutdown takes long, and a task's threads could hold it up.
