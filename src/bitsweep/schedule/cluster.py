"""Ray as an executor. It is started or joined when first needed, so work with nothing to run does without."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from bitsweep.protocol.jobs import Job
from bitsweep.protocol.journal import HardwareClass
from bitsweep.schedule.connection import Connection
from bitsweep.schedule.executor import Outcomes, Watcher
from bitsweep.schedule.placement import Node

if TYPE_CHECKING:
    from bitsweep.schedule.inventory import Inventory

# Ray ends a driver that has been without its head for 60 s, and the results must be written before that.
LONGEST_SILENCE = 20.0
_HEARTBEAT_EVERY = 1.0


class ClusterLost(Exception):
    """The head, or the node beside the driver, is gone."""


class Cluster:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        # Seconds since the head last answered. None until there is a head.
        self._silence: float | None = None
        self._closed = False
        # Why a node that offers a CPU is not used, by its address.
        self.left_out: dict[str, str] = {}

    @property
    def is_embedded(self) -> bool:
        return self._connection.address is None

    @functools.cached_property
    def _inventory(self) -> Inventory:
        """Connect, and ask the nodes what they are."""
        self._connection.open()
        from bitsweep.schedule.inventory import Inventory

        inventory = Inventory()
        self._silence = 0.0
        threading.Thread(target=self._listen_for_head, args=[inventory], daemon=True).start()
        inventory.describe_nodes()
        self.left_out = inventory.left_out
        return inventory

    def nodes(self) -> list[Node]:
        return self._inventory.nodes

    def classes(self) -> list[HardwareClass]:
        return list({node.hardware.id: node.hardware for node in self.nodes()}.values())

    def run(self, jobs: Sequence[Job], files: dict[str, str], watcher: Watcher) -> Outcomes:
        inventory = self._inventory
        from bitsweep.schedule.dispatch import Dispatch

        scratch = self._connection.scratch if self.is_embedded else None
        return Dispatch(inventory, files, watcher, self._connection.config.wait, scratch).run(jobs)

    def _listen_for_head(self, inventory: Inventory) -> None:
        """Ask the head again and again. This needs a thread, since a call to one that is gone does not return."""
        while not self._closed:
            if inventory.refresh():
                self._silence = 0.0
            time.sleep(_HEARTBEAT_EVERY)

    def check_alive(self, waited: float) -> None:
        """Raise `ClusterLost` if the head has been silent for too long. Call it from a thread that is not in Ray.

        It adds up the seconds that the caller waited, so that a driver which was suspended raises no alarm.
        """
        if self._silence is not None and not self._closed:
            self._silence += waited
            if self._silence > LONGEST_SILENCE:
                raise ClusterLost(f"the Ray cluster has not answered for {LONGEST_SILENCE:g} s")

    def close(self) -> None:
        """Give the workers back."""
        self._closed = True
        if self._silence is not None:
            self._connection.close()
