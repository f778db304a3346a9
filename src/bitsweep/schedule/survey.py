"""What each hardware class can run, found by running it in real probes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from bitsweep.axes import catalog
from bitsweep.core import ranges
from bitsweep.protocol.jobs import Job
from bitsweep.protocol.measuring import MeasureRequest
from bitsweep.protocol.outcomes import Ok
from bitsweep.protocol.plan import TaskRef
from bitsweep.protocol.settings import Settings
from bitsweep.results import Hardware
from bitsweep.schedule.cluster import Cluster
from bitsweep.schedule.executor import Watcher
from bitsweep.text import phrases

_READY = TaskRef(name="ready", module="bitsweep.probe.ready", function="ready", root="/", path=None, files={})
_CAPTION = "trying the frameworks"


@dataclass(frozen=True, kw_only=True)
class Survey:
    """One hardware class. `cannot_run` holds each reason, with its remedy."""

    id: str
    hardware: Hardware
    nodes: tuple[str, ...]
    cpus: int
    gpus: int
    can_run: tuple[str, ...]
    cannot_run: dict[str, str]


def _checks() -> Iterator[tuple[str, Settings]]:
    defaults = Settings(
        {name: axis.default for name, axis in catalog.axes().items() if axis.default is not None}
    )
    for name, framework in catalog.frameworks().items():
        for device in dict.fromkeys(map(framework.device, ("cpu", "gpu"))):
            settings = defaults.changed({"framework": name, "device": device})
            yield f"{name} on {device}", settings
            for changes in framework.surveyed if device == "cpu" else ():
                yield f"{name} with {phrases.settings(changes)}", settings.changed(changes)


def take(cluster: Cluster, watcher: Watcher) -> Iterator[Survey]:
    cluster.wait_for_first_node(watcher)
    cluster.wait_for_arrivals(watcher)
    checks, classes = dict(_checks()), cluster.classes()
    jobs = [
        Job(
            request=MeasureRequest(series=name),
            hardware=seen.id,
            task=_READY,
            settings=settings,
            sizes=ranges.span(2, 2),
            search="exhaustive",
            trials=1,
            seed=0,
            timeout=60,
        )
        for seen in classes
        for name, settings in checks.items()
        if seen.hardware.gpu or not catalog.resources(settings).gpu
    ]
    reasons: dict[str, dict[str, str]] = {seen.id: dict.fromkeys(checks, "needs a GPU") for seen in classes}
    watcher.stage(_CAPTION, jobs)
    for job, outcome in cluster.run(jobs, {}, watcher):
        if isinstance(outcome, Ok):
            del reasons[job.hardware][job.series]
        else:
            reasons[job.hardware][job.series] = outcome.reason
        watcher.done(job)
    for seen in classes:
        nodes = [node for node in cluster.nodes() if node.hardware == seen]
        yield Survey(
            id=seen.id,
            hardware=seen.hardware,
            nodes=tuple(node.address for node in nodes),
            cpus=sum(node.cpus for node in nodes),
            gpus=sum(node.gpus for node in nodes),
            can_run=tuple(name for name in checks if name not in reasons[seen.id]),
            cannot_run=reasons[seen.id],
        )
