"""Ray as an executor. It is started or joined when first needed, so work with nothing to run does without."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from bitsweep.core.errors import UserError
from bitsweep.protocol.jobs import Job
from bitsweep.protocol.journal import HardwareClass
from bitsweep.schedule.connection import Connection
from bitsweep.schedule.executor import Executor, MoreJobs, Need, Outcomes, Prospect, Watcher
from bitsweep.schedule.placement import Node
from bitsweep.text import phrases

if TYPE_CHECKING:
    from bitsweep.schedule.inventory import Inventory
    from bitsweep.schedule.supply import Supply

logger = logging.getLogger(__name__)

# Ray ends a driver that has been without its head for 60 s, and the results must be written before that.
LONGEST_SILENCE = 20.0
_HEARTBEAT_EVERY = 1.0
_LOOK_EVERY = 0.02
# Seconds after which work starts without the nodes that are slow to answer. They are used when they do.
_START_WITHOUT_AFTER = 15.0
# Seconds that a node has to answer, however short `cluster.wait` is.
_LEAST_TIME_TO_ANSWER = 90.0
_FIRST_NODE = Need("a node that offers a CPU", {"CPU": 1}, is_any_node=True)


class ClusterLost(Exception):
    """The head, or the node beside the driver, is gone."""


class _Live(NamedTuple):
    inventory: Inventory
    supply: Supply


class Cluster(Executor):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._opened: _Live | None = None
        # Seconds since the head last answered. None until there is a head.
        self._silence: float | None = None
        self._closed = threading.Event()
        self._follower: threading.Thread | None = None
        # The classes that jobs may be sent to, with or without a node, by id.
        self._known: dict[str, HardwareClass] = {}

    @property
    def is_embedded(self) -> bool:
        return self._connection.address is None

    @property
    def left_out(self) -> dict[str, str]:
        """Say why a node that offers a CPU is not used, by its address."""
        return self._opened.inventory.left_out if self._opened else {}

    @property
    def _live(self) -> _Live:
        return self._opened or self._open()

    def _open(self) -> _Live:
        """Connect, and give the nodes that are there a while to say what they are."""
        self._connection.open()
        from bitsweep.schedule.inventory import Inventory
        from bitsweep.schedule.supply import Supply

        wait = self._connection.config.wait
        inventory = Inventory(answer_within=max(wait, _LEAST_TIME_TO_ANSWER))
        self._silence = 0.0
        self._opened = live = _Live(inventory, Supply(inventory, wait, is_fixed=self.is_embedded))
        self._follower = threading.Thread(target=self._follow, args=live, daemon=True)
        self._follower.start()
        deadline = time.monotonic() + (math.inf if self.is_embedded else _START_WITHOUT_AFTER)
        while inventory.arriving and time.monotonic() < deadline:
            time.sleep(_LOOK_EVERY)
        return live

    def nodes(self) -> list[Node]:
        return self._live.inventory.nodes

    def classes(self) -> list[HardwareClass]:
        present = {node.hardware.id: node.hardware for node in self.nodes()}
        self._known |= present
        return list(present.values())

    def reaches(self, hardware: HardwareClass) -> bool:
        inventory, supply = self._live
        self._known.setdefault(hardware.id, hardware)
        return (
            bool(inventory.arriving or inventory.of_class(hardware.id)) or supply.can_grow or supply.is_empty
        )

    def run(
        self, jobs: Sequence[Job], files: dict[str, str], watcher: Watcher, more: MoreJobs = tuple
    ) -> Outcomes:
        inventory, supply = self._live
        from bitsweep.schedule.dispatch import Dispatch

        scratch = self._connection.scratch if self.is_embedded else None
        return Dispatch(inventory, supply, self._known, files, watcher, scratch).run(jobs, more)

    def ask_for(self, need: Need) -> Prospect:
        return self._live.supply.ask_for(need)

    def withdraw(self, need: Need) -> None:
        self._live.supply.withdraw(need)

    def wait_for(
        self, needs: Sequence[Need], until: Callable[[], object], watcher: Watcher
    ) -> Prospect | None:
        supply = self._live.supply
        while not until():
            prospects = {need: supply.ask_for(need) for need in needs}
            # A node may have finished arriving since the condition was checked.
            if "coming" not in prospects.values() and not until():
                return "late" if "late" in prospects.values() else "none"
            for need in (need for need in needs if prospects[need] == "coming"):
                supply.announce(need, watcher)
            time.sleep(_LOOK_EVERY)
        for need in needs:
            supply.withdraw(need)
        return None

    def wait_for_arrivals(self, watcher: Watcher) -> None:
        inventory = self._live.inventory
        late, deadline = inventory.arriving, time.monotonic() + _START_WITHOUT_AFTER
        while still := late & inventory.arriving:
            if time.monotonic() > deadline:
                deadline = math.inf
                watcher.note(f"Waiting for {phrases.counted(len(still), 'new node')} to answer.")
            time.sleep(_LOOK_EVERY)

    def wait_for_first_node(self, watcher: Watcher) -> None:
        if self.wait_for([_FIRST_NODE], self.nodes, watcher):
            why = "; ".join(f"{address}: {reason}" for address, reason in self.left_out.items())
            waited = f"none that offers a CPU joined within {self._connection.config.wait:g} s (cluster.wait)"
            raise UserError(f"no node of the Ray cluster can run a series: {why or waited}")

    def _follow(self, inventory: Inventory, supply: Supply) -> None:
        """Ask the head again and again. This needs a thread, since a call to one that is gone does not return."""
        while not self._closed.is_set():
            due = time.monotonic() + _HEARTBEAT_EVERY
            try:
                inventory.collect(until=due)
                if not self._closed.wait(due - time.monotonic()) and inventory.refresh():
                    self._silence = 0.0
                    supply.tend()
            except Exception:
                logger.debug("the nodes could not be followed", exc_info=True)
                self._closed.wait(_HEARTBEAT_EVERY)

    def check_alive(self, waited: float) -> None:
        """Raise `ClusterLost` if the head has been silent for too long. Call it from a thread that is not in Ray.

        It adds up the seconds that the caller waited, so that a driver which was suspended raises no alarm.
        """
        if self._silence is not None and not self._closed.is_set():
            self._silence += waited
            if self._silence > LONGEST_SILENCE:
                raise ClusterLost(f"the Ray cluster has not answered for {LONGEST_SILENCE:g} s")

    def close(self) -> None:
        """Give the workers back."""
        self._closed.set()
        if self._follower:
            # It must not be inside Ray while that shuts down.
            self._follower.join(2 * _HEARTBEAT_EVERY)
        if self._silence is not None:
            self._connection.close()
