"""Getting nodes that a cluster lacks, and keeping those that it has.

A node is asked for with a task that does nothing and fits on no node that is there. An autoscaler sees it as
demand, and Ray drops it when the driver ends, however that happens. (`request_resources` would outlive a killed
driver, and replace the requests of other users.) A class is kept by an idle actor on one of its nodes, since an
autoscaler removes only nodes on which nothing runs.
"""

from __future__ import annotations

import logging
import time
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import ray

from bitsweep.schedule import autoscaler_internals
from bitsweep.schedule.autoscaler_internals import Report
from bitsweep.schedule.executor import Need, Prospect, Watcher
from bitsweep.schedule.inventory import NODE_LABEL, Inventory

logger = logging.getLogger(__name__)

# An autoscaler that has started nothing for this many seconds, and this many of its rounds, is not going to.
_IDLE_SECONDS, _IDLE_ROUNDS = 15.0, 3
# At one a second at most, these span more than `_IDLE_SECONDS`.
_ROUNDS_KEPT = 60
# The actor reserves these bytes, so that its node also counts as used where only resources are looked at.
_HELD_MEMORY = 2**20


@dataclass
class _Order:
    """A need that has been asked for."""

    since: float
    tasks: list[Any] = field(default_factory=list)
    is_announced: bool = False


class _Holder(NamedTuple):
    node: str
    actor: Any


class Supply:
    """`tend` belongs to the thread that keeps the inventory, and the rest to the one that runs the passes."""

    def __init__(self, inventory: Inventory, wait: float, is_fixed: bool) -> None:
        """`wait` is how long a node is waited for. No node ever joins a cluster that `is_fixed`."""
        self.wait = wait
        self._inventory = inventory
        self._is_fixed = is_fixed
        self._orders: dict[Need, _Order] = {}
        self._held: frozenset[str] = frozenset()
        self._holders: dict[str, _Holder] = {}
        self._report: Report | None = None
        # When each of the autoscaler's rounds was seen, since the last in which it was busy.
        self._idle_rounds: list[float] = []
        self.tend()

    @property
    def can_grow(self) -> bool:
        return self._report is not None

    @property
    def is_empty(self) -> bool:
        """Tell whether the cluster has no usable node, and is of a kind that nodes can join."""
        return not (self._is_fixed or self._inventory.nodes)

    def tend(self) -> None:
        """Follow the autoscaler, and replace the holders whose nodes are gone."""
        if self._is_fixed:
            return
        try:
            report = autoscaler_internals.read()
        except Exception:
            logger.debug("the autoscaler's report could not be read", exc_info=True)
            return
        if report is None:
            return
        if report.is_busy or self._inventory.arriving:
            self._idle_rounds = []
        elif report != self._report:
            self._idle_rounds = [*self._idle_rounds[-_ROUNDS_KEPT:], time.monotonic()]
        self._report = report
        for name in self._held:
            self._place_holder(name)

    def hold(self, name: str) -> None:
        """Keep one node of a hardware class from being removed as idle, until the driver ends."""
        self._held |= {name}

    def _place_holder(self, name: str) -> None:
        nodes, holder = self._inventory.of_class(name), self._holders.get(name)
        if nodes and not (holder and holder.node in self._inventory.alive):
            node = max(nodes, key=lambda each: (each.gpus, each.cpus))
            logger.info("holding node %.8s, of the class %s", node.id, name)
            options = {"num_cpus": 0, "memory": _HELD_MEMORY, "label_selector": {NODE_LABEL: node.id}}
            self._holders[name] = _Holder(node.id, ray.remote(**options)(type("Holder", (), {})).remote())

    def ask_for(self, need: Need) -> Prospect:
        """Ask for nodes, unless they have been asked for, and tell what can be expected now."""
        now = time.monotonic()
        order = self._orders.setdefault(need, _Order(now))
        if self.can_grow and not order.tasks and now - order.since <= self.wait:
            order.since, order.tasks = now, self._demand(need)
        idle = [seen for seen in self._idle_rounds if seen > order.since]
        has_declined = len(idle) >= _IDLE_ROUNDS and idle[-1] - idle[0] >= _IDLE_SECONDS
        may_come = (self.can_grow and not has_declined) or (need.is_any_node and self.is_empty)
        if not (may_come or self._inventory.arriving):
            return "none"
        return "late" if now - order.since > self.wait else "coming"

    def _demand(self, need: Need) -> list[Any]:
        logger.info("asking the autoscaler for %s: %d of %s", need.what, need.count, need.resources)
        resources = dict(need.resources)
        options = {"num_cpus": resources.pop("CPU", 1), "num_gpus": resources.pop("GPU", 0)}
        others = ",".join(sorted(self._inventory.alive - self._inventory.arriving))
        task = ray.remote(**options, resources=resources, label_selector={NODE_LABEL: f"!in({others})"})
        nothing = task(lambda: None)
        return [nothing.remote() for _ in range(need.count)]

    def announce(self, need: Need, watcher: Watcher) -> None:
        """Say, once, that the sweep waits for what has been asked for."""
        order = self._orders[need]
        if not order.is_announced:
            order.is_announced = True
            asked = "; the autoscaler has been asked for one" if order.tasks else ""
            watcher.note(f"Waiting up to {self.wait:g} s (cluster.wait) for {need.what}{asked}.")

    def withdraw(self, need: Need) -> None:
        """Stop asking. If the need comes again, it is waited for anew."""
        if order := self._orders.pop(need, None):
            for task in order.tasks:
                ray.cancel(task)
