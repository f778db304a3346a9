"""Running jobs on Ray: each answer streams back as it comes, and lost work is tried again."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import ray

from bitsweep.observations import Answer, ClassSeen, Job
from bitsweep.schedule import bundle, executor, inventory, machine, supervisor, worker
from bitsweep.schedule.executor import Watcher
from bitsweep.schedule.placement import Pool, Unit

# A job that was running this often when its worker or node was lost is taken to be the cause.
ATTEMPTS = 3
_HEALTH_EVERY = 2.0

Answers = Iterator[tuple[Job, Answer]]


@dataclass
class _Flight:
    pool: Pool
    unit: Unit
    # When the worker last began or answered a job; None while Ray has not started the task.
    since: float | None = None
    answered: int = 0


class RayExecutor:
    def __init__(self, wait: float, scratch: str | None) -> None:
        """`wait` is how long a class may stay too busy to start anything. `scratch` is a folder on every node."""
        for module in (machine, supervisor, worker):
            ray.cloudpickle.register_pickle_by_value(module)
        self.nodes = inventory.take()
        self.wait = wait
        self.scratch = scratch
        self.bundle = ray.put(bundle.pack())
        self.remote = ray.remote(max_retries=0)(worker.run)

    def classes(self) -> list[ClassSeen]:
        return list({node.hardware.id: node.hardware for node in self.nodes}.values())

    def run(self, jobs: Sequence[Job], stage: str, files: dict[str, str], watcher: Watcher) -> Answers:
        return _Dispatch(self, ray.put(files), watcher).run(jobs, stage)


class _Dispatch:
    def __init__(self, owner: RayExecutor, files: Any, watcher: Watcher) -> None:
        self._owner = owner
        self._files = files
        self._watcher = watcher
        self._pools: dict[str, Pool] = {}
        self._flights: dict[Any, _Flight] = {}
        self._losses: Counter[int] = Counter()
        self._last_active: dict[str, float] = {}

    def run(self, jobs: Sequence[Job], stage: str) -> Answers:
        for job in jobs:
            if job.hardware not in self._pools:
                self._pools[job.hardware] = Pool(
                    [n for n in self._owner.nodes if n.hardware.id == job.hardware]
                )
            self._pools[job.hardware].add(stage + executor.probe_key(job.task, job.settings), job)
        checked = 0.0
        while any(pool.busy for pool in self._pools.values()):
            if time.monotonic() - checked > _HEALTH_EVERY:
                yield from self._check_health()
                checked = time.monotonic()
            for pool in self._pools.values():
                while unit := pool.next_unit():
                    self._submit(pool, unit)
            streams = list(self._flights)
            if streams and ray.wait(streams, timeout=0.5)[0]:
                for stream in ray.wait(streams, num_returns=len(streams), timeout=0)[0]:
                    yield from self._receive(stream)
            elif not streams:
                checked = 0.0

    def _submit(self, pool: Pool, unit: Unit) -> None:
        task = self._owner.remote.options(
            num_cpus=unit.cpus,
            num_gpus=unit.gpus,
            label_selector={inventory.NODE_LABEL: f"in({','.join(sorted(unit.nodes))})"},
        )
        requests = [executor.request(job) for job in unit.jobs]
        stream = task.remote(self._owner.bundle, self._files, unit.group.key, requests, self._owner.scratch)
        self._flights[stream] = _Flight(pool, unit)

    def _receive(self, stream: Any) -> Answers:
        flight = self._flights[stream]
        unit = flight.unit
        try:
            kind, value = ray.get(next(stream))
        except (StopIteration, ray.exceptions.RayError) as error:
            yield from self._end(stream, error)
            return
        now = time.monotonic()
        if kind == "progress":
            self._watcher.progress(unit.jobs[0], value)
            return
        if kind == "answer":
            # A unit's first job may include the start of a probe.
            if flight.answered and flight.since:
                unit.group.seconds_a_job = now - flight.since
            flight.answered += 1
            yield unit.jobs.popleft(), executor.answer(value)
        flight.since = now

    def _end(self, stream: Any, error: BaseException) -> Answers:
        flight = self._flights.pop(stream)
        jobs = flight.unit.jobs
        if jobs:
            self._losses[id(jobs[0])] += 1
            if self._losses[id(jobs[0])] >= ATTEMPTS:
                reason = f"its Ray worker was lost {ATTEMPTS} times while it ran ({type(error).__name__})"
                yield jobs.popleft(), Answer(status="lost", reason=reason)
        flight.pool.finish(flight.unit)

    def _check_health(self) -> Answers:
        """Ray waits without end for a node that is gone or busy, so both are looked for here."""
        alive, now = inventory.alive(), time.monotonic()
        for name, pool in self._pools.items():
            pool.nodes = [node for node in pool.nodes if node.id in alive]
            flights = {stream: flight for stream, flight in self._flights.items() if flight.pool is pool}
            if not flights or any(flight.since for flight in flights.values()):
                self._last_active[name] = now
            stalled = now - self._last_active.setdefault(name, now) > self._owner.wait
            for stream, flight in flights.items():
                if stalled or flight.unit.nodes.isdisjoint(alive):
                    ray.cancel(stream, force=True)
                    pool.finish(self._flights.pop(stream).unit)
            if stalled or not pool.nodes:
                reason = f"no node of the hardware class {name} " + (
                    f"came free within {self._owner.wait:g} s (cluster.wait)"
                    if pool.nodes
                    else "is in the cluster"
                )
                for job in pool.drain():
                    yield job, Answer(status="lost", reason=reason)
