"""What runs in a Ray worker. It is sent by value, with the modules it uses, so nodes need no bitsweep."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from bitsweep.schedule import machine, supervisor


def describe(recorded: Sequence[str]) -> dict[str, Any]:
    return machine.describe(machine.node_environment(), recorded)


def run(
    bundle: bytes,
    files: dict[str, str],
    key: str,
    jobs: list[dict[str, Any]],
    scratch: str | None,
    report_every: float,
) -> Iterator[supervisor.Event]:
    context = sys.modules["ray"].get_runtime_context()
    yield "started", context.get_node_id()
    environment = machine.node_environment()
    gpus = context.get_accelerator_ids().get("GPU")
    if gpus:
        environment["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(gpus))
    elif jobs[0]["settings"]["device"] == "cpu":
        environment["CUDA_VISIBLE_DEVICES"] = ""
    # This function's globals are rebuilt when it is unpickled, so what must last is kept on a real module.
    kept = vars(sys.modules["__main__"])
    if "bitsweep_supervisor" not in kept:
        kept["bitsweep_supervisor"] = supervisor.Supervisor(bundle, scratch, report_every)
    # A probe on a GPU holds its memory, so it must not outlast the reservation.
    yield from kept["bitsweep_supervisor"].run(key, jobs, files, environment, keep_warm=not gpus)
