"""Which function serves each request. mypy checks that none is left out, and that each gives its own reply."""

from __future__ import annotations

from bitsweep.core.errors import unhandled
from bitsweep.probe.channel import Channel
from bitsweep.probe.explain import crossings, thresholds, variation
from bitsweep.probe.fix import attempts
from bitsweep.probe.measure import sample, series
from bitsweep.probe.process import Probe
from bitsweep.protocol.commands import LookRequest
from bitsweep.protocol.explaining import SideRequest, ThresholdRequest, TraceRequest
from bitsweep.protocol.fixing import SettingsRequest, WrapperRequest
from bitsweep.protocol.jobs import Job
from bitsweep.protocol.measuring import MeasureRequest, SampleRequest
from bitsweep.protocol.request import Reply, Request
from bitsweep.protocol.variation import StudyRequest


def _as_reply(request: Request[Reply], reply: Reply) -> Reply:
    return reply


def reply(job: Job, probe: Probe) -> object:
    match request := job.request:
        case MeasureRequest():
            return _as_reply(request, series.observe(request, job, probe))
        case SampleRequest():
            return _as_reply(request, sample.take(request, job, probe))
        case ThresholdRequest():
            return _as_reply(request, thresholds.examine(request, job, probe))
        case TraceRequest():
            return _as_reply(request, crossings.trace(request, job, probe))
        case SideRequest():
            return _as_reply(request, crossings.examine(request, job, probe))
        case StudyRequest():
            return _as_reply(request, variation.study(request, job, probe))
        case WrapperRequest():
            return _as_reply(request, attempts.try_wrappers(request, job, probe))
        case SettingsRequest():
            return _as_reply(request, attempts.try_settings(request, job, probe))
        case LookRequest():
            raise TypeError("only a command has steps to look at")
        case _:
            raise unhandled(request)


def reply_of_command(job: Job, files: dict[str, str], channel: Channel) -> object:
    """Serve a job whose task is a command. That runs in processes of its own, so the probe needs no backend."""
    from bitsweep.probe.command import looks, measuring, runs

    launcher = runs.Launcher(job, files, channel.setting_up)
    match request := job.request:
        case MeasureRequest():
            return _as_reply(request, measuring.observe(launcher))
        case LookRequest():
            return _as_reply(request, looks.take(request, launcher))
        case _:
            raise TypeError(f"a command cannot be asked for {request.kind}")
