"""Running one stage's jobs on Ray: each answer streams back as it comes, and lost work is tried again."""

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
from bitsweep.schedule import executor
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
class _Flight:
    pool: Pool
    unit: Unit
    # None until Ray has started the task.
    node: str | None = None
    heard: float = 0.0
    answered: float | None = None


class Dispatch:
    def __init__(
        self, inventory: Inventory, files: dict[str, str], watcher: Watcher, wait: float, scratch: str | None
    ) -> None:
        """`wait` is how long a class may stay too busy to start anything. `scratch` is a folder on every node."""
        self._inventory = inventory
        self._files = ray.put(files)
        self._watcher = watcher
        self._wait = wait
        self._scratch = scratch
        self._report_every = min(max(0.5, sum(node.cpus for node in inventory.nodes) / _MOST_REPORTS), 30)
        self._pools: dict[str, Pool] = {}
        self._flights: dict[Any, _Flight] = {}
        self._losses: Counter[int] = Counter()
        self._last_active: dict[Pool, float] = {}
        # What was wrong with the node that a class gave up on last.
        self._faults: dict[Pool, str] = {}

    def run(self, jobs: Sequence[Job]) -> Outcomes:
        for name in dict.fromkeys(job.hardware for job in jobs):
            self._pools[name] = Pool([node for node in self._inventory.nodes if node.hardware.id == name])
        for job in jobs:
            self._pools[job.hardware].add(executor.probe_key(job), job)
        checked = 0.0
        while any(pool.busy for pool in self._pools.values()):
            if not self._flights or time.monotonic() - checked > _HEALTH_EVERY:
                yield from self._check_health()
                checked = time.monotonic()
            for pool in self._pools.values():
                while unit := pool.next_unit():
                    self._submit(pool, unit)
            streams = list(self._flights)
            if streams and (ready := ray.wait(streams, timeout=0.5)[0]):
                for stream in ray.wait(streams, num_returns=len(streams), timeout=0)[0] or ready:
                    yield from self._receive(stream)

    def _submit(self, pool: Pool, unit: Unit) -> None:
        task = self._inventory.remote.options(
            num_cpus=unit.cpus,
            num_gpus=unit.gpus,
            label_selector={NODE_LABEL: f"in({','.join(sorted(unit.nodes))})"},
        )
        jobs = records.encode(list(unit.jobs))
        stream = task.remote(
            self._inventory.bundle, self._files, unit.group.key, jobs, self._scratch, self._report_every
        )
        self._flights[stream] = _Flight(pool, unit)

    def _receive(self, stream: Any) -> Outcomes:
        flight = self._flights[stream]
        unit = flight.unit
        try:
            kind, value = ray.get(next(stream))
        except (StopIteration, ray.exceptions.RayError) as error:
            yield from self._end(stream, error)
            return
        flight.heard = self._last_active[flight.pool] = now = time.monotonic()
        if kind == "started":
            flight.node = value
        elif kind == "progress":
            self._watcher.progress(unit.jobs[0], value)
        elif kind == "log":
            logger.debug("probe of %s: %s", unit.jobs[0].series, value)
        else:
            # A unit's first job is not timed, since it may include the start of a probe.
            if flight.answered:
                unit.group.seconds_a_job = now - flight.answered
            flight.answered = now
            job = unit.jobs.popleft()
            yield job, executor.read_outcome(job, value)

    def _land(self, stream: Any) -> None:
        flight = self._flights.pop(stream)
        flight.pool.finish(flight.unit)

    def _end(self, stream: Any, error: BaseException) -> Outcomes:
        flight = self._flights[stream]
        if flight.unit.jobs:
            yield from self._blame(flight, error)
        self._land(stream)

    def _blame(self, flight: _Flight, error: BaseException) -> Outcomes:
        """Count a unit's early end against its node or against the job that was running."""
        pool, jobs = flight.pool, flight.unit.jobs
        cause = getattr(error, "cause", error)
        what = redact(f"{type(cause).__name__}: {cause}".partition("\n")[0][:200]).removesuffix(": ")
        usable = {node.id for node in pool.nodes}
        if isinstance(error, ray.exceptions.TaskUnschedulableError):
            pool.keep(usable - flight.unit.nodes)
        elif isinstance(cause, OSError) and flight.node:
            # A node that cannot start a probe, for a full disk say, would take job after job and fail each.
            pool.keep(usable - {flight.node})
            self._faults[pool] = what
        else:
            self._losses[id(jobs[0])] += 1
        if self._losses[id(jobs[0])] >= ATTEMPTS:
            if isinstance(error, ray.exceptions.OutOfMemoryError):
                yield jobs.popleft(), Failed(f"its node ran out of memory {ATTEMPTS} times as it ran")
            else:
                yield jobs.popleft(), Lost(f"its Ray worker was lost {ATTEMPTS} times ({what})")

    def _check_health(self) -> Outcomes:
        """Ray waits without end for a node that is gone, busy or frozen, so each is looked for here."""
        now = time.monotonic()
        for pool in self._pools.values():
            pool.keep(self._inventory.alive)
        for stream, flight in list(self._flights.items()):
            if flight.node:
                self._last_active[flight.pool] = now
                if now - flight.heard > _FROZEN_AFTER and not ray.wait([stream], timeout=1)[0]:
                    ray.cancel(stream, force=True)
                    yield from self._end(stream, RuntimeError(f"silent for {_FROZEN_AFTER:g} s"))
        for name, pool in self._pools.items():
            stalled = now - self._last_active.setdefault(pool, now) > self._wait
            usable = {node.id for node in pool.nodes}
            for stream, flight in list(self._flights.items()):
                if (
                    flight.pool is pool
                    and not flight.node
                    and (stalled or usable.isdisjoint(flight.unit.nodes))
                ):
                    ray.cancel(stream, force=True)
                    self._land(stream)
            if stalled or not usable:
                reason = f"no node of the hardware class {name} {self._why_not(pool)}"
                for job in pool.drain():
                    yield job, Lost(reason)

    def _why_not(self, pool: Pool) -> str:
        if pool.nodes:
            return f"came free within {self._wait:g} s (cluster.wait)"
        return f"can start a probe ({self._faults[pool]})" if pool in self._faults else "is in the cluster"
