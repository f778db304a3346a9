"""Reading what Ray's autoscaler is doing, for which Ray has no public call. tests/cluster/test_autoscaling.py runs both.

There are two autoscalers, v1 and v2. Neither publishes its node types, so whether it can add some node shows
only in what it does once it has been asked. A cluster that was started by hand runs one too, which only reports.
"""

from __future__ import annotations

import json
from typing import Any, NamedTuple

import ray

_V1_STATUS = b"__autoscaling_status"
# The start of the node types that v1 makes up when it only reports.
_V1_MADE_UP = "node_"
_ANSWER_WITHIN = 10


class Report(NamedTuple):
    # It changes with each of the autoscaler's rounds.
    stamp: float
    # A node is being launched or is starting, or a launch has failed and may be tried again.
    is_busy: bool


def read() -> Report | None:
    """Read the autoscaler's last report. None if the cluster has no autoscaler that can add nodes."""
    from ray.autoscaler.v2.utils import is_autoscaler_v2

    head = ray._private.worker.global_worker.gcs_client
    return _read_v2(head) if is_autoscaler_v2() else _read_v1(head)


def _read_v1(head: Any) -> Report | None:
    status = json.loads(head.internal_kv_get(_V1_STATUS, None, _ANSWER_WITHIN) or "{}")
    report = status.get("autoscaler_report")
    if not report or all(kind.startswith(_V1_MADE_UP) for kind in report["node_type_mapping"].values()):
        return None
    launches = report["node_availability_summary"]["node_availabilities"].values()
    is_busy = any(report[name] for name in ("pending_nodes", "pending_launches", "failed_nodes"))
    return Report(status["time"], is_busy or not all(launch["is_available"] for launch in launches))


def _read_v2(head: Any) -> Report | None:
    from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply

    status = GetClusterStatusReply.FromString(head.get_cluster_status(timeout_s=_ANSWER_WITHIN))
    # Only nodes that a provider manages have the id of an instance, and then the head has one.
    if not any(node.instance_id for node in status.cluster_resource_state.node_states):
        return None
    state = status.autoscaling_state
    is_busy = any((state.pending_instance_requests, state.pending_instances, state.failed_instance_requests))
    return Report(state.last_seen_cluster_resource_state_version, is_busy)
