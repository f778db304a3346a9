"""Keeping one hardware class supplied with nodes while a stage has jobs for it."""

from __future__ import annotations

import math
import time

from bitsweep.protocol.journal import HardwareClass
from bitsweep.schedule.executor import Need, Watcher
from bitsweep.schedule.inventory import Inventory
from bitsweep.schedule.placement import Pool
from bitsweep.schedule.supply import Supply

# A class is given more nodes, at most this often, if its waiting jobs would take this many seconds at its pace.
_GROW_EVERY, _WORTH_GROWING = 30.0, 60.0


class StaffedClass:
    def __init__(self, hardware: HardwareClass, pool: Pool, inventory: Inventory, supply: Supply) -> None:
        self.id = hardware.id
        self.pool = pool
        # When it last had a task running, by the monotonic clock.
        self.last_active = time.monotonic()
        # The jobs that it has answered since its pace was last looked at.
        self.answered = 0
        self._paced_at = self.last_active
        self._inventory, self._supply = inventory, supply
        self._one_node = Need.of_class(hardware)
        # Nodes that are of no use, and what was wrong with the last of them.
        self._shunned: set[str] = set()
        self._fault: str | None = None
        self._last_loss = 0.0
        supply.hold(hardware.id)

    def follow_nodes(self) -> None:
        nodes = [node for node in self._inventory.of_class(self.id) if node.id not in self._shunned]
        if nodes and not self.pool.nodes:
            self.last_active = self._paced_at = time.monotonic()
            self._supply.withdraw(self._one_node)
        self.pool.set_nodes(nodes)

    def shun(self, nodes: frozenset[str], fault: str | None = None) -> None:
        """Do without nodes that are gone or, with a `fault`, that cannot start a probe."""
        self._shunned |= nodes
        self._fault = fault or self._fault
        self._last_loss = time.monotonic()
        self.follow_nodes()

    def why_stalled(self) -> str | None:
        """If its nodes have started nothing for too long, finish the sentence "no node of the class ..."."""
        is_stalled = self.pool.nodes and time.monotonic() - self.last_active > self._supply.wait
        return f"came free {self._within()}" if is_stalled else None

    def why_absent(self, watcher: Watcher) -> str | None:
        """Ask for a node if it has jobs and none. If none is to be expected, finish "no node of the class ..."."""
        # Tasks learn of a node's end before the inventory does.
        if self.pool.nodes or not self.pool.waiting or self._inventory.listed_at < self._last_loss:
            return None
        prospect = self._supply.ask_for(self._one_node)
        if prospect == "coming":
            self._supply.announce(self._one_node, watcher)
            return None
        self.follow_nodes()  # One may have finished arriving just now.
        if self.pool.nodes:
            return None
        if self._fault:
            return f"can start a probe ({self._fault})"
        return f"joined {self._within()}" if prospect == "late" else "is in the cluster"

    def _within(self) -> str:
        return f"within {self._supply.wait:g} s (cluster.wait)"

    def grow(self) -> None:
        """Ask for up to as many nodes again if its jobs would otherwise wait long, and stop asking if none waits."""
        pool, elapsed = self.pool, time.monotonic() - self._paced_at
        if not pool.waiting:
            self._supply.withdraw(self._more_nodes())
        elif self._supply.can_grow and pool.nodes and elapsed > _GROW_EVERY:
            self._supply.withdraw(self._more_nodes())
            if pool.waiting * elapsed > _WORTH_GROWING * max(self.answered, 1):
                enough = math.ceil(pool.waiting / pool.nodes[0].cpus)
                self._supply.ask_for(self._more_nodes(min(len(pool.nodes), enough)))
            self._paced_at, self.answered = time.monotonic(), 0

    def _more_nodes(self, count: int = 1) -> Need:
        return Need(f"more nodes of the class {self.id}", self._one_node.resources, count)
