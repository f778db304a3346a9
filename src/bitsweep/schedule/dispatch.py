"""Running one stage's jobs on Ray: each answer streams back as it comes, and lost work is tried again.

`placement` hands out units, each a few jobs that may share a probe. A unit becomes one Ray task, whose events
stream back. If a task ends early, its unanswered jobs go back to their pool, and the loss is counted against
its node or against the job that was running. Ray itself never gives up on a node that is gone, busy or frozen,
so those are looked for once a second.
"""

from __future__ import annotations

import logging
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ray

from bitsweep.core import records
from bitsweep.core.redaction import redact
from bitsweep.protocol.jobs import Job
from bitsweep.protocol.outcomes import Failed, Lost
from bitsweep.schedule import executor, worker
from bitsweep.schedule.executor import Outcomes, Watcher
from bitsweep.schedule.inventory import NODE_LABEL, Inventory
from bitsweep.schedule.placement import Pool, Unit

logger = logging.getLogger(__name__)

# A job that was running this often when its worker was lost is taken to be the cause.
ATTEMPTS = 3
# A worker reports while it waits on its probe, so one that is silent for this long is frozen or cut off.
_FROZEN_AFTER = 120.0
_HEALTH_EVERY = 1.0
# Reports of progress a second from all workers together, so that they cannot swamp the driver.
_MOST_REPORTS = 100


@dataclass
class _Submitted:
    """A unit that Ray has been given and has not finished."""

    pool: Pool
    unit: Unit
    # None until Ray has started the task.
    node: str | None = None
    last_event: float = 0.0
    last_answer: float | None = None


class Dispatch:
    def __init__(
        self, inventory: Inventory, files: dict[str, str], watcher: Watcher, wait: float, scratch: str | None
    ) -> None:
        """`wait` is how long a class may stay too busy to start anything. An embedded Ray has a `scratch` folder."""
        self._inventory = inventory
        self._files = ray.put(files)
        self._watcher = watcher
        self._wait = wait
        self._scratch = scratch
        self._report_every = min(max(0.5, sum(node.cpus for node in inventory.nodes) / _MOST_REPORTS), 30)
        # By hardware class.
        self._pools: dict[str, Pool] = {}
        # By the stream of the task's events.
        self._submitted: dict[Any, _Submitted] = {}
        # By the `id` of the job.
        self._losses: Counter[int] = Counter()
        self._last_active: dict[Pool, float] = {}
        # What was wrong with the node that a class gave up on last.
        self._faults: dict[Pool, str] = {}

    def run(self, jobs: Sequence[Job]) -> Outcomes:
        for name in dict.fromkeys(job.hardware for job in jobs):
            nodes = [node for node in self._inventory.nodes if node.hardware.id == name]
            self._pools[name] = Pool(nodes, is_shared=self._scratch is None)
        for job in jobs:
            self._pools[job.hardware].add(executor.probe_key(job), job)
        checked = 0.0
        while any(pool.busy for pool in self._pools.values()):
            if not self._submitted or time.monotonic() - checked > _HEALTH_EVERY:
                yield from self._check_health()
                checked = time.monotonic()
            for pool in self._pools.values():
                while unit := pool.next_unit():
                    self._submit(pool, unit)
            streams = list(self._submitted)
            if streams and (ready := ray.wait(streams, timeout=0.5)[0]):
                for stream in ray.wait(streams, num_returns=len(streams), timeout=0)[0] or ready:
                    yield from self._receive(stream)

    def _submit(self, pool: Pool, unit: Unit) -> None:
        task = self._inventory.task.options(
            num_cpus=unit.cpus,
            num_gpus=unit.gpus,
            label_selector={NODE_LABEL: f"in({','.join(sorted(unit.nodes))})"},
        )
        jobs = records.encode(list(unit.jobs))
        ahead = unit.starts_too and (unit.starts_too.key, dict(unit.starts_too.jobs[0].settings))
        stream = task.remote(
            self._inventory.bundle,
            self._files,
            unit.group.key,
            jobs,
            self._scratch,
            self._report_every,
            ahead,
        )
        self._submitted[stream] = _Submitted(pool, unit)

    def _receive(self, stream: Any) -> Outcomes:
        submitted = self._submitted[stream]
        unit = submitted.unit
        try:
            event: worker.Event = ray.get(next(stream))
        except (StopIteration, ray.exceptions.RayError) as error:
            yield from self._end(stream, error)
            return
        submitted.last_event = self._last_active[submitted.pool] = now = time.monotonic()
        match event:
            case "started", node:
                submitted.node = node
                logger.debug("node %.8s starts on %s", node, ", ".join(job.series for job in unit.jobs))
            case "progress", cells:
                self._watcher.progress(unit.jobs[0], cells)
            case "interim", value:
                self._watcher.interim(unit.jobs[0], value)
            case "log", text:
                logger.debug("probe of %s: %s", unit.jobs[0].series, text)
            case "answer", line:
                # A unit's first job is not timed, since it may include the start of a probe.
                if submitted.last_answer:
                    unit.group.seconds_a_job = now - submitted.last_answer
                submitted.last_answer = now
                job = unit.jobs.popleft()
                yield job, executor.read_outcome(job, line)

    def _release(self, stream: Any) -> None:
        submitted = self._submitted.pop(stream)
        submitted.pool.finish(submitted.unit)

    def _end(self, stream: Any, error: BaseException) -> Outcomes:
        submitted = self._submitted[stream]
        if submitted.unit.jobs:
            yield from self._blame(submitted, error)
        self._release(stream)

    def _blame(self, submitted: _Submitted, error: BaseException) -> Outcomes:
        """Count a unit's early end against its node or against the job that was running."""
        pool, jobs = submitted.pool, submitted.unit.jobs
        cause = getattr(error, "cause", error)
        what = redact(f"{type(cause).__name__}: {cause}".partition("\n")[0][:200]).removesuffix(": ")
        logger.info(
            "the task that ran series %s on node %.8s was lost: %s", jobs[0].series, submitted.node, what
        )
        usable = {node.id for node in pool.nodes}
        if isinstance(error, ray.exceptions.TaskUnschedulableError):
            pool.keep(usable - submitted.unit.nodes)
        elif isinstance(cause, OSError) and submitted.node:
            # A node that cannot start a probe, for a full disk say, would take job after job and fail each.
            pool.keep(usable - {submitted.node})
            self._faults[pool] = what
        else:
            self._losses[id(jobs[0])] += 1
        if self._losses[id(jobs[0])] >= ATTEMPTS:
            if isinstance(error, ray.exceptions.OutOfMemoryError):
                yield jobs.popleft(), Failed(f"its node ran out of memory {ATTEMPTS} times as it ran")
            else:
                yield jobs.popleft(), Lost(f"its Ray worker was lost {ATTEMPTS} times ({what})")
        if jobs:
            logger.info("to be tried again: %s", ", ".join(job.series for job in jobs))

    def _check_health(self) -> Outcomes:
        """Drop dead nodes, cancel frozen tasks, and give up on a class that can start nothing."""
        now = time.monotonic()
        for pool in self._pools.values():
            pool.keep(self._inventory.alive)
        for stream, submitted in list(self._submitted.items()):
            if submitted.node:
                self._last_active[submitted.pool] = now
                if now - submitted.last_event > _FROZEN_AFTER and not ray.wait([stream], timeout=1)[0]:
                    ray.cancel(stream, force=True)
                    yield from self._end(stream, RuntimeError(f"silent for {_FROZEN_AFTER:g} s"))
        for name, pool in self._pools.items():
            stalled = now - self._last_active.setdefault(pool, now) > self._wait
            usable = {node.id for node in pool.nodes}
            for stream, submitted in list(self._submitted.items()):
                if (
                    submitted.pool is pool
                    and not submitted.node
                    and (stalled or usable.isdisjoint(submitted.unit.nodes))
                ):
                    ray.cancel(stream, force=True)
                    self._release(stream)
            if stalled or not usable:
                reason = f"no node of the hardware class {name} {self._why_not(pool)}"
                for job in pool.drain():
                    logger.info("series %s is left for `resume`: %s", job.series, reason)
                    yield job, Lost(reason)

    def _why_not(self, pool: Pool) -> str:
        """Finish the sentence "no node of the class ..."."""
        if pool.nodes:
            return f"came free within {self._wait:g} s (cluster.wait)"
        return f"can start a probe ({self._faults[pool]})" if pool in self._faults else "is in the cluster"
