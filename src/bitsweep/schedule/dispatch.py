"""Running one stage's jobs on Ray: each answer streams back as it comes, and lost work is tried again.

`placement` hands out units, each a few jobs that may share a probe. A unit becomes one Ray task, whose events
stream back. If a task ends early, its unanswered jobs go back to their pool, and the loss is counted against
its node or against the job that was running. Ray itself never gives up on a node that is gone, busy or frozen,
so those are looked for once a second, and so are nodes that have joined.
"""

from __future__ import annotations

import logging
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ray

from bitsweep.core import records
from bitsweep.core.redaction import first_line
from bitsweep.protocol.jobs import Job
from bitsweep.protocol.journal import HardwareClass
from bitsweep.protocol.outcomes import Failed, Lost
from bitsweep.schedule import executor, worker
from bitsweep.schedule.executor import MoreJobs, Outcomes, Watcher
from bitsweep.schedule.inventory import NODE_LABEL, Inventory
from bitsweep.schedule.placement import Pool, Unit
from bitsweep.schedule.staffing import StaffedClass
from bitsweep.schedule.supply import Supply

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

    owner: StaffedClass
    unit: Unit
    # None until Ray has started the task.
    node: str | None = None
    last_event: float = 0.0
    last_answer: float | None = None


class Dispatch:
    def __init__(
        self,
        inventory: Inventory,
        supply: Supply,
        known: Mapping[str, HardwareClass],
        files: dict[str, str],
        watcher: Watcher,
        scratch: str | None,
    ) -> None:
        """`known` has every class that a job may name. An embedded Ray has a `scratch` folder."""
        self._inventory = inventory
        self._supply = supply
        self._known = known
        self._files = ray.put(files)
        self._watcher = watcher
        self._scratch = scratch
        self._report_every = 0.0
        self._classes: dict[str, StaffedClass] = {}
        # By the stream of the task's events.
        self._submitted: dict[Any, _Submitted] = {}
        self._losses: Counter[Job] = Counter()

    def run(self, jobs: Sequence[Job], more: MoreJobs) -> Outcomes:
        self._add(jobs)
        checked = 0.0
        while any(each.pool.busy for each in self._classes.values()):
            if not self._submitted or time.monotonic() - checked > _HEALTH_EVERY:
                self._add(more())
                yield from self._check_health()
                checked = time.monotonic()
            for each in self._classes.values():
                while unit := each.pool.next_unit():
                    self._submit(each, unit)
            streams = list(self._submitted)
            if streams and (ready := ray.wait(streams, timeout=0.5)[0]):
                for stream in ray.wait(streams, num_returns=len(streams), timeout=0)[0] or ready:
                    yield from self._receive(stream)
            elif not streams and any(each.pool.busy for each in self._classes.values()):
                time.sleep(0.2)
        for each in self._classes.values():
            each.grow()  # With no job left, this withdraws what it has asked for.

    def _add(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            if job.hardware not in self._classes:
                pool = Pool([], is_shared=self._scratch is None)
                self._classes[job.hardware] = StaffedClass(
                    self._known[job.hardware], pool, self._inventory, self._supply
                )
            self._classes[job.hardware].pool.add(executor.probe_key(job), job)

    def _submit(self, owner: StaffedClass, unit: Unit) -> None:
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
        self._submitted[stream] = _Submitted(owner, unit)

    def _receive(self, stream: Any) -> Outcomes:
        submitted = self._submitted[stream]
        unit = submitted.unit
        try:
            event: worker.Event = ray.get(next(stream))
        except (StopIteration, ray.exceptions.RayError) as error:
            yield from self._end(stream, error)
            return
        submitted.last_event = submitted.owner.last_active = now = time.monotonic()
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
                submitted.owner.answered += 1
                job = unit.jobs.popleft()
                yield job, executor.read_outcome(job, line)

    def _release(self, stream: Any) -> None:
        submitted = self._submitted.pop(stream)
        submitted.owner.pool.finish(submitted.unit)

    def _end(self, stream: Any, error: BaseException) -> Outcomes:
        submitted = self._submitted[stream]
        if submitted.unit.jobs:
            yield from self._blame(submitted, error)
        self._release(stream)

    def _blame(self, submitted: _Submitted, error: BaseException) -> Outcomes:
        """Count a unit's early end against its node or against the job that was running."""
        owner, jobs = submitted.owner, submitted.unit.jobs
        cause = getattr(error, "cause", error)
        what = first_line(f"{type(cause).__name__}: {cause}", 200).removesuffix(": ")
        logger.info(
            "the task that ran series %s on node %.8s was lost: %s", jobs[0].series, submitted.node, what
        )
        if isinstance(error, ray.exceptions.TaskUnschedulableError):
            owner.shun(submitted.unit.nodes)
        elif isinstance(cause, OSError) and submitted.node:
            # A node that cannot start a probe, for a full disk say, would take job after job and fail each.
            owner.shun(frozenset([submitted.node]), what)
        else:
            self._losses[jobs[0]] += 1
        if self._losses[jobs[0]] >= ATTEMPTS:
            if isinstance(error, ray.exceptions.OutOfMemoryError):
                yield jobs.popleft(), Failed(f"its node ran out of memory {ATTEMPTS} times as it ran")
            else:
                yield jobs.popleft(), Lost(f"its Ray worker was lost {ATTEMPTS} times ({what})")
        if jobs:
            logger.info("to be tried again: %s", ", ".join(job.series for job in jobs))

    def _check_health(self) -> Outcomes:
        """Follow the nodes, cancel frozen tasks, and give up on a class that can start nothing."""
        now = time.monotonic()
        cpus = sum(node.cpus for node in self._inventory.nodes)
        self._report_every = min(max(0.5, cpus / _MOST_REPORTS), 30)
        for stream, submitted in list(self._submitted.items()):
            if submitted.node:
                submitted.owner.last_active = now
                if now - submitted.last_event > _FROZEN_AFTER and not ray.wait([stream], timeout=1)[0]:
                    ray.cancel(stream, force=True)
                    yield from self._end(stream, RuntimeError(f"silent for {_FROZEN_AFTER:g} s"))
        for owner in self._classes.values():
            owner.follow_nodes()
        for owner in self._classes.values():
            stalled = owner.why_stalled()
            self._take_back_unstarted(owner, every_one=bool(stalled))
            owner.grow()
            absent = owner.why_absent(self._watcher)
            # While other classes work, waiting costs nothing, and a node may be replaced by hand.
            if absent and any(other.pool.nodes and other.pool.busy for other in self._classes.values()):
                continue
            if why := stalled or absent:
                reason = f"no node of the hardware class {owner.id} {why}"
                for job in owner.pool.drain():
                    logger.info("series %s is left for `resume`: %s", job.series, reason)
                    yield job, Lost(reason)

    def _take_back_unstarted(self, owner: StaffedClass, every_one: bool) -> None:
        usable = {node.id for node in owner.pool.nodes}
        for stream, submitted in list(self._submitted.items()):
            is_hopeless = every_one or usable.isdisjoint(submitted.unit.nodes)
            if submitted.owner is owner and not submitted.node and is_hopeless:
                ray.cancel(stream, force=True)
                self._release(stream)
