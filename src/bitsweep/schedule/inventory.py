"""The nodes of a Ray cluster, grouped into hardware classes."""

from __future__ import annotations

import logging
import time
from typing import Any

import ray

from bitsweep.axes import catalog
from bitsweep.core import nvidia, redaction
from bitsweep.core.errors import UserError
from bitsweep.schedule import bundle, classes, machine, supervisor, worker
from bitsweep.schedule.placement import Node

logger = logging.getLogger(__name__)

NODE_LABEL = "ray.io/node-id"
_ANSWER_WITHIN = 90

for _module in (machine, nvidia, redaction, supervisor, worker):
    ray.cloudpickle.register_pickle_by_value(_module)


class Inventory:
    """The nodes that were alive when the driver connected, and what is sent to them to run jobs."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        # Why a node that offers a CPU is not used, by its address.
        self.left_out: dict[str, str] = {}
        self._driver_node = ray.get_runtime_context().get_node_id()
        self._listed = [node for node in ray.nodes() if node["Alive"]]
        self.alive = {node["NodeID"] for node in self._listed}

    def refresh(self) -> bool:
        """Learn which nodes are alive. Return False if the head cannot say, or the driver's own node is not."""
        try:
            self.alive = (
                {node["NodeID"] for node in ray.nodes() if node["Alive"]} if ray.is_initialized() else set()
            )
        except Exception:
            logger.debug("the head did not list its nodes", exc_info=True)
            return False
        return self._driver_node in self.alive

    def describe_nodes(self) -> None:
        """Ask every node that offers a CPU what it is."""
        describe = ray.remote(num_cpus=0, max_retries=1)(worker.describe)
        asked = {
            describe.options(label_selector={NODE_LABEL: node["NodeID"]}).remote(
                catalog.recorded_variables(), catalog.distributions()
            ): node
            for node in self._listed
            if node["Resources"].get("CPU", 0) >= 1
        }
        self.bundle = ray.put(bundle.pack())
        self.task = ray.remote(max_retries=0)(worker.make_task())
        deadline = time.monotonic() + _ANSWER_WITHIN
        while time.monotonic() < deadline and any(node["NodeID"] in self.alive for node in asked.values()):
            for reference in ray.wait(list(asked), num_returns=len(asked), timeout=1)[0]:
                node = asked.pop(reference)
                try:
                    self.nodes.append(_node(node, ray.get(reference)))
                except ray.exceptions.RayError as error:
                    logger.debug("the node at %s failed", node["NodeManagerAddress"], exc_info=True)
                    self.left_out[node["NodeManagerAddress"]] = f"its worker failed ({type(error).__name__})"
        self.left_out |= {node["NodeManagerAddress"]: "it did not answer" for node in asked.values()}
        self.nodes.sort(key=lambda node: (node.hardware.id, node.id))
        for usable in self.nodes:
            offers = f"{usable.cpus} CPU, {usable.gpus} GPU"
            logger.info(
                "node %.8s at %s: %s, class %s", usable.id, usable.address, offers, usable.hardware.id
            )
        if not self.nodes:
            why = "; ".join(f"{address}: {reason}" for address, reason in self.left_out.items())
            raise UserError(f"no node of the Ray cluster can run a series: {why or 'none offers a CPU'}")


def _node(listed: dict[str, Any], description: dict[str, Any]) -> Node:
    cpus, gpus = (int(listed["Resources"].get(name, 0)) for name in ("CPU", "GPU"))
    description["gpu"] = description["gpu"] or ("unnamed GPU" if gpus else None)
    return Node(listed["NodeID"], listed["NodeManagerAddress"], cpus, gpus, classes.classify(description))
