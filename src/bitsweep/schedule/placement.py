"""Which jobs to hand to Ray next, and with what reservation. Ray picks the node within the class.

Only as much is handed over as the class has room for. That bounds the work in flight, keeps CPU work from
queueing ahead of GPU work, and lets a free core go on with the group whose probe is warm.
"""

from __future__ import annotations

import math
from collections import OrderedDict, deque
from dataclasses import dataclass, field
from itertools import islice

from bitsweep.axes import catalog
from bitsweep.protocol.jobs import Job
from bitsweep.protocol.journal import HardwareClass
from bitsweep.schedule.machine import GPU_SEPARATOR

LARGEST_UNIT = 32
# Seconds that starting a probe costs. Less work than this is left to the probe that is already at it.
_PROBE_START = 2.0
# Groups that are looked through for one that fits, beyond those that are running.
_LOOK_AHEAD = 64


@dataclass(frozen=True)
class Node:
    id: str
    address: str
    cpus: int
    gpus: int
    hardware: HardwareClass


@dataclass(eq=False)
class Group:
    """Jobs that may share a probe."""

    key: str
    cpus: int
    on_gpu: bool
    framework: str | None = None
    jobs: deque[Job] = field(default_factory=deque)
    running: int = 0
    # A probe has been started for it.
    is_started: bool = False
    # The group that follows it on its cores, since its worker has that group's probe too.
    successor: Group | None = None
    seconds_a_job: float | None = None


@dataclass(eq=False)
class Unit:
    """One Ray task: some jobs of a group. Answered ones are taken off the front."""

    group: Group
    jobs: deque[Job]
    cpus: int
    gpus: int
    nodes: frozenset[str]
    # The group whose probe it starts beside its own.
    starts_too: Group | None = None


class Pool:
    """One hardware class: its living nodes, and the work that waits for them."""

    def __init__(self, nodes: list[Node], is_shared: bool = True) -> None:
        """On nodes that may be shared, nothing runs on a core that was not reserved."""
        self._is_shared = is_shared
        self.set_nodes(nodes)
        self.units: set[Unit] = set()
        # Groups with jobs left, by whether they need a GPU. The first is the next to be served.
        self._waiting: dict[bool, OrderedDict[str, Group]] = {True: OrderedDict(), False: OrderedDict()}
        self._left = self._used_cpus = self._used_gpus = 0

    def set_nodes(self, nodes: list[Node]) -> None:
        """Place further work on these nodes."""
        self.nodes = nodes
        self._cpus = sum(node.cpus for node in nodes)
        with_gpus = [node for node in nodes if node.gpus]
        # Unlike GPUs in one node give unlike bits, so a series reserves them all and always runs on the first.
        unlike = any(GPU_SEPARATOR in (node.hardware.hardware.gpu or "") for node in with_gpus)
        self._gpus_a_unit = min(node.gpus for node in with_gpus) if unlike else int(bool(with_gpus))
        # A GPU that Ray does not count, such as an integrated one, takes one series at a time.
        self._gpus = sum(node.gpus // self._gpus_a_unit for node in with_gpus) or 1
        self._eligible = {True: with_gpus or nodes, False: nodes}
        self._largest = {
            on_gpu: max((node.cpus for node in some), default=0) for on_gpu, some in self._eligible.items()
        }

    @property
    def waiting(self) -> int:
        """Count the jobs that have not been handed out."""
        return self._left

    @property
    def busy(self) -> bool:
        return bool(self.units or self._left)

    def add(self, key: str, job: Job) -> None:
        needs = catalog.resources(job.settings)
        group = self._waiting[needs.gpu].setdefault(
            key, Group(key, needs.cpus, needs.gpu, job.settings.get("framework"))
        )
        group.jobs.append(job)
        self._left += 1

    def finish(self, unit: Unit) -> None:
        """Take back a unit's unanswered jobs. Its group goes first, since the worker that came free has its probe."""
        self.units.remove(unit)
        group = unit.group
        group.running -= 1
        self._used_cpus -= unit.cpus
        self._used_gpus -= group.on_gpu
        group.jobs.extendleft(reversed(unit.jobs))
        self._left += len(unit.jobs)
        for following in (group.successor, group):
            if following and following.jobs:
                self._waiting[group.on_gpu][following.key] = following
                self._waiting[group.on_gpu].move_to_end(following.key, last=False)

    def drain(self) -> list[Job]:
        """Give up on the jobs that wait."""
        jobs: list[Job] = []
        for groups in self._waiting.values():
            while groups:
                group = groups.popitem()[1]
                jobs += group.jobs
                group.jobs.clear()
        self._left = 0
        return jobs

    def next_unit(self) -> Unit | None:
        if not self.nodes:
            return None
        free_cpus, free_gpus = self._cpus - self._used_cpus, self._gpus - self._used_gpus
        on_gpu = bool(self._waiting[True]) and free_gpus > 0
        group = self._choose(self._waiting[on_gpu], free_cpus) or (
            self._choose(self._waiting[False], free_cpus - free_gpus) if on_gpu else None
        )
        if group is None:
            return None
        # Units shrink as the work runs out, so that all cores finish together.
        count = min(len(group.jobs), LARGEST_UNIT, math.ceil(self._left / (2 * self._cpus)))
        if (
            group.on_gpu
        ):  # Its probe ends with the unit, so a group is split only to fill GPUs that would idle.
            spare = max(free_gpus - len(self._waiting[True]), 0)
            count = min(LARGEST_UNIT, math.ceil(len(group.jobs) / (spare + 1)))
        nodes, cpus = self._eligible[group.on_gpu], self._reservation(group)
        unit = Unit(
            group,
            deque(group.jobs.popleft() for _ in range(count)),
            cpus=cpus,
            gpus=self._gpus_a_unit if group.on_gpu else 0,
            nodes=frozenset(node.id for node in nodes if node.cpus >= cpus),
        )
        group.is_started = True
        if not (group.on_gpu or group.successor):
            unit.starts_too = group.successor = self._to_start_beside(group)
        self._left -= count
        self._used_cpus += cpus
        self._used_gpus += group.on_gpu
        group.running += 1
        self.units.add(unit)
        del self._waiting[group.on_gpu][group.key]
        if group.jobs:
            self._waiting[group.on_gpu][group.key] = group
        return unit

    def _to_start_beside(self, group: Group) -> Group | None:
        """Pick a group that needs several cores. Its probe starts on one, so it starts early, on a core that would wait.

        One does while a probe that has several starts, and after the last group that needs just one.
        """
        waiting = [g for g in islice(self._waiting[False].values(), _LOOK_AHEAD) if not g.is_started]
        if group.cpus == 1 and (self._is_shared or any(g.cpus == 1 for g in waiting)):
            return None
        wide = [g for g in waiting if self._reservation(g) > 1 and group.cpus in (1, g.cpus)]
        # One of the same framework takes as long to start as this one leaves it.
        chosen = min(wide, key=lambda other: other.framework != group.framework, default=None)
        if chosen:
            chosen.is_started = True
        return chosen

    def _reservation(self, group: Group) -> int:
        """Count the cores to reserve. A need for more than any node has takes a whole node."""
        return min(group.cpus, self._largest[group.on_gpu])

    def _choose(self, groups: dict[str, Group], free_cpus: int) -> Group | None:
        for group in islice(groups.values(), len(self.units) + _LOOK_AHEAD) if free_cpus > 0 else ():
            quick = group.seconds_a_job is not None and group.seconds_a_job * len(group.jobs) < _PROBE_START
            if self._reservation(group) <= free_cpus and not (group.running and quick):
                return group
        return None
