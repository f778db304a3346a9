"""Ray as an executor. It is started or joined when first needed, so work with nothing to run does without."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from bitsweep.protocol.jobs import Job
from bitsweep.protocol.journal import HardwareClass
from bitsweep.schedule import connection
from bitsweep.schedule.executor import Outcomes, Watcher
from bitsweep.schedule.placement import Node

if TYPE_CHECKING:
    from bitsweep.schedule.inventory import Inventory

# Ray ends a driver that has been without its head for 60 s, and the results must be written before that.
SILENCE = 20.0
_PULSE_EVERY = 1.0


class ClusterLost(Exception):
    """The head, or the node beside the driver, is gone."""


class Cluster:
    def __init__(self, config: dict[str, Any], scratch: str) -> None:
        self._config = config
        self._scratch = scratch
        # How long the head has been silent. None until there is one.
        self._silent: float | None = None
        self._closed = False
        # Why a node that offers a CPU is not used, by its address.
        self.left_out: dict[str, str] = {}

    @functools.cached_property
    def _connected(self) -> Inventory:
        connection.connect(self._config, self._scratch)
        from bitsweep.schedule.inventory import Inventory

        found = Inventory()
        self._silent = 0.0
        threading.Thread(target=self._pulse, args=[found], daemon=True).start()
        found.take()
        self.left_out = found.left_out
        return found

    def nodes(self) -> list[Node]:
        return self._connected.nodes

    def classes(self) -> list[HardwareClass]:
        return list({node.hardware.id: node.hardware for node in self.nodes()}.values())

    def run(self, jobs: Sequence[Job], files: dict[str, str], watcher: Watcher) -> Outcomes:
        inventory = self._connected
        from bitsweep.schedule.dispatch import Dispatch

        scratch = None if connection.address(self._config) else self._scratch
        return Dispatch(inventory, files, watcher, self._config["wait"], scratch).run(jobs)

    def _pulse(self, inventory: Inventory) -> None:
        """Has a thread of its own, since a call to a head that is gone does not return."""
        while not self._closed:
            if inventory.refresh():
                self._silent = 0.0
            time.sleep(_PULSE_EVERY)

    def check(self, waited: float) -> None:
        """To be called from another thread. It counts seconds waited, so a suspended driver raises no alarm."""
        if self._silent is not None and not self._closed:
            self._silent += waited
            if self._silent > SILENCE:
                raise ClusterLost(f"the Ray cluster has not answered for {SILENCE:g} s")

    def close(self) -> None:
        """Give the workers back."""
        self._closed = True
        if self._silent is not None:
            connection.disconnect()
