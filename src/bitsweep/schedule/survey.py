"""What each hardware class can run, found by running it in real probes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from bitsweep.axes.frameworks import FRAMEWORKS
from bitsweep.protocol.jobs import Job
from bitsweep.protocol.plan import TaskRef
from bitsweep.protocol.settings import Settings
from bitsweep.results import Hardware
from bitsweep.schedule.cluster import Cluster
from bitsweep.schedule.executor import Watcher

_READY = TaskRef(name="ready", module="bitsweep.probe.ready", function="ready", root="/", path=None, files={})
_SWAPPED_BLAS = ("openblas", "blis", "reference")
_STAGE = "trying the frameworks"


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


def _checks() -> Iterator[tuple[str, dict[str, Any]]]:
    for name, framework in FRAMEWORKS.items():
        for device in dict.fromkeys(framework.devices.values()):
            settings = {"framework": name, "device": device, "dtype": "float32", "threads": 1}
            yield f"{name} on {device}", settings
            for blas in _SWAPPED_BLAS if (name, device) == ("torch", "cpu") else ():
                yield f"torch with blas={blas}", settings | {"blas": blas}


def take(cluster: Cluster, watcher: Watcher) -> Iterator[Survey]:
    checks, classes = dict(_checks()), cluster.classes()
    jobs = [
        Job(
            kind="measure",
            series=name,
            hardware=seen.id,
            task=_READY,
            settings=Settings(settings),
            sizes=((2, 2),),
            search="exhaustive",
            trials=1,
            seed=0,
            timeout=60,
        )
        for seen in classes
        for name, settings in checks.items()
        if seen.hardware.gpu or settings["device"] == "cpu"
    ]
    reasons: dict[str, dict[str, str]] = {seen.id: dict.fromkeys(checks, "needs a GPU") for seen in classes}
    watcher.stage(_STAGE, jobs)
    for job, answer in cluster.run(jobs, {}, watcher):
        if answer.status == "ok":
            del reasons[job.hardware][job.series]
        else:
            reasons[job.hardware][job.series] = answer.reason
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
