"""The nodes of a Ray cluster as they come and go, grouped into hardware classes."""

from __future__ import annotations

import logging
import time
from dataclasses import replace
from typing import Any, NamedTuple

import ray

from bitsweep.axes import catalog
from bitsweep.core import nvidia, redaction
from bitsweep.schedule import bundle, classes, machine, supervisor, worker
from bitsweep.schedule.placement import Node

logger = logging.getLogger(__name__)

NODE_LABEL = "ray.io/node-id"
# What Ray adds to a node's resources by itself, and an autoscaler may not know its node types to have.
_RAYS_OWN = ("node:", "accelerator_type:", "memory", "object_store_memory")

for _module in (machine, nvidia, redaction, supervisor, worker):
    ray.cloudpickle.register_pickle_by_value(_module)


class _Question(NamedTuple):
    # The node as `ray.nodes` lists it.
    listed: dict[str, Any]
    deadline: float


class Inventory:
    """The usable nodes, and what is sent to them to run jobs.

    One thread keeps it current, with `refresh` and `collect`. Others may read its attributes, which are replaced
    and never changed in place.
    """

    def __init__(self, answer_within: float) -> None:
        """A new node has `answer_within` seconds to say what it is. It may have to build a `runtime_env` first."""
        self.nodes: list[Node] = []
        # Why a node that offers a CPU is not used, by its address.
        self.left_out: dict[str, str] = {}
        # The ids of the living nodes, and of those among them that have yet to say what they are.
        self.alive: set[str] = set()
        self.arriving: set[str] = set()
        # When the head was last asked which those are, by the monotonic clock.
        self.listed_at = 0.0
        self._answer_within = answer_within
        self._driver_node = ray.get_runtime_context().get_node_id()
        self._describe = ray.remote(num_cpus=0, max_retries=1)(worker.describe)
        self._asked: dict[Any, _Question] = {}
        self.refresh()
        self.bundle = ray.put(bundle.pack())
        self.task = ray.remote(max_retries=0)(worker.make_task())

    def of_class(self, name: str) -> list[Node]:
        return [node for node in self.nodes if node.hardware.id == name]

    def refresh(self) -> bool:
        """Drop dead nodes and question new ones. Return False if the head cannot say, or the driver's node is dead."""
        now = time.monotonic()
        try:
            listed = {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}
            for name in listed.keys() - self.alive:
                if listed[name]["Resources"].get("CPU", 0) >= 1:
                    self._ask(listed[name])
        except Exception:
            logger.debug("the head did not list its nodes", exc_info=True)
            return False
        self.alive = set(listed)
        self.nodes = [node for node in self.nodes if node.id in listed]
        self.listed_at = now
        for reference, (node, deadline) in list(self._asked.items()):
            if node["NodeID"] not in listed or now > deadline:
                ray.cancel(reference, force=True)
                self._settle(reference, "it did not answer")
        return self._driver_node in listed

    def _ask(self, node: dict[str, Any]) -> None:
        reference = self._describe.options(label_selector={NODE_LABEL: node["NodeID"]}).remote(
            catalog.recorded_variables(), catalog.distributions()
        )
        self._asked[reference] = _Question(node, time.monotonic() + self._answer_within)
        self.arriving = self.arriving | {node["NodeID"]}

    def collect(self, until: float) -> None:
        """Take in the answers of new nodes, until all have answered or the monotonic clock reads `until`."""
        while self._asked and (left := until - time.monotonic()) > 0:
            for reference in ray.wait(list(self._asked), timeout=left)[0]:
                self._take(reference)

    def _take(self, reference: Any) -> None:
        listed = self._asked[reference].listed
        try:
            node = _node(listed, ray.get(reference))
        except ray.exceptions.RayError as error:
            logger.debug("the node at %s failed", listed["NodeManagerAddress"], exc_info=True)
            self._settle(reference, f"its worker failed ({type(error).__name__})")
            return
        offers = f"{node.cpus} CPU, {node.gpus} GPU"
        logger.info("node %.8s at %s: %s, class %s", node.id, node.address, offers, node.hardware.id)
        self.nodes = sorted([*self.nodes, node], key=lambda each: (each.hardware.id, each.id))
        self._settle(reference)

    def _settle(self, reference: Any, fault: str | None = None) -> None:
        listed = self._asked.pop(reference).listed
        if fault:
            self.left_out = self.left_out | {listed["NodeManagerAddress"]: fault}
        self.arriving = self.arriving - {listed["NodeID"]}


def _node(listed: dict[str, Any], description: dict[str, Any]) -> Node:
    cpus, gpus = (int(listed["Resources"].get(name, 0)) for name in ("CPU", "GPU"))
    description["gpu"] = description["gpu"] or ("unnamed GPU" if gpus else None)
    # Names with "_group_" belong to placement groups, which other users of the cluster may have made.
    offers = {
        name: amount
        for name, amount in listed["Resources"].items()
        if not name.startswith(_RAYS_OWN) and "_group_" not in name
    }
    hardware = replace(classes.classify(description), offers=offers)
    return Node(listed["NodeID"], listed["NodeManagerAddress"], cpus, gpus, hardware)
