"""The nodes of a Ray cluster, grouped into hardware classes."""

from __future__ import annotations

from dataclasses import dataclass

import ray

from bitsweep.axes import variables
from bitsweep.observations import ClassSeen
from bitsweep.schedule import classes, worker

NODE_LABEL = "ray.io/node-id"
_ANSWER_WITHIN = 120


@dataclass(frozen=True)
class Node:
    id: str
    address: str
    cpus: int
    gpus: int
    hardware: ClassSeen


def alive() -> set[str]:
    return {node["NodeID"] for node in ray.nodes() if node["Alive"]}


def take() -> list[Node]:
    """Every node that offers a CPU and answers."""
    describe = ray.remote(num_cpus=0)(worker.describe)
    asked = {
        describe.options(label_selector={NODE_LABEL: node["NodeID"]}).remote(variables.NUMERIC): node
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("CPU", 0) >= 1
    }
    answered, _ = ray.wait(list(asked), num_returns=len(asked), timeout=_ANSWER_WITHIN) if asked else ([], [])
    nodes = []
    for reference in answered:
        try:
            description = ray.get(reference)
        except ray.exceptions.RayError:
            continue
        node = asked[reference]
        cpus, gpus = (int(node["Resources"].get(name, 0)) for name in ("CPU", "GPU"))
        description["gpu"] = description["gpu"] or ("unnamed GPU" if gpus else None)
        nodes.append(
            Node(node["NodeID"], node["NodeManagerAddress"], cpus, gpus, classes.classify(description))
        )
    return sorted(nodes, key=lambda node: (node.hardware.id, node.id))
