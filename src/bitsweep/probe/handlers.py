"""Which function serves each request. mypy checks that none is left out, and that each gives its own reply."""

from __future__ import annotations

from bitsweep.core.errors import unhandled
from bitsweep.probe.explain import crossings, thresholds, variation
from bitsweep.probe.fix import attempts
from bitsweep.probe.measure import sample, series
from bitsweep.probe.process import Probe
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
        case _:
            raise unhandled(request)
