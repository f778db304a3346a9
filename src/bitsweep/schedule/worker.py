"""What runs in a Ray worker.

This module is sent by value, with the modules that it uses, so nodes need no bitsweep.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from bitsweep.schedule import machine, supervisor
from bitsweep.schedule.ray_internals import WORKER_FOLDERS, WORKER_VARIABLES

# Set where Ray's daemons run with a private HOME: the user's own, which holds model caches.
USER_HOME = "BITSWEEP_USER_HOME"

# NVIDIA's, AMD's and Intel's.
_GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ZE_AFFINITY_MASK")

# A task's first event holds the id of its node. The supervisor's events follow.
Event = tuple[Literal["started"], str] | supervisor.Event


def node_environment() -> dict[str, str]:
    """Recover the environment that this worker's node was given. `os.environ` also has what Ray set since."""
    try:
        entries = Path("/proc/self/environ").read_bytes().split(b"\0")
        pairs = [os.fsdecode(entry).partition("=") for entry in entries]
        given = {name: value for name, equals, value in pairs if equals}
    except OSError:
        given = dict(os.environ)
    environment = {name: value for name, value in given.items() if not name.startswith(WORKER_VARIABLES)}
    for name in ("PYTHONPATH", "LD_PRELOAD"):
        paths = environment.pop(name, "").split(":")
        if own := [path for path in paths if path and not any(part in path for part in WORKER_FOLDERS)]:
            environment[name] = ":".join(own)
    if USER_HOME in environment:
        environment["HOME"] = environment.pop(USER_HOME)
    return environment


def with_gpus(
    node: dict[str, str], worker: Mapping[str, str], gpus: Sequence[str], device: str
) -> dict[str, str]:
    """Give a probe the GPUs that Ray assigned, in whichever variable Ray set for their maker, and no others."""
    if not gpus:
        return node | dict.fromkeys(_GPU_VARIABLES[:2], "") if device == "cpu" else node
    # Ray lists them in the order of a set, and the first is the one that runs.
    ordered = ",".join(sorted(gpus, key=lambda name: (len(name), name)))
    named = [name for name in _GPU_VARIABLES if set(worker.get(name, "").split(",")) == set(gpus)]
    return node | dict.fromkeys(named or _GPU_VARIABLES[:1], ordered)


def describe(recorded: Sequence[str], distributions: Sequence[str]) -> dict[str, Any]:
    return machine.describe(node_environment(), recorded, distributions)


def make_task() -> Callable[..., Iterator[Event]]:
    """Build the Ray task that runs jobs in a probe. Each worker keeps one supervisor from call to call.

    Ray unpickles a function once in each worker, so the closure is that worker's own. An actor could hold the
    supervisor too, but its cores are reserved for its whole life: it would keep them from other users between
    passes, and be started again, with cold probes, for each other count of threads.
    """
    kept: supervisor.Supervisor | None = None

    def run(
        bundle: bytes,
        files: dict[str, str],
        key: str,
        jobs: list[dict[str, Any]],
        scratch: str | None,
        report_every: float,
        ahead: supervisor.Ahead | None,
    ) -> Iterator[Event]:
        nonlocal kept
        import ray

        context = ray.get_runtime_context()
        yield "started", context.get_node_id()
        gpus = context.get_accelerator_ids().get("GPU") or []
        environment = with_gpus(node_environment(), os.environ, gpus, jobs[0]["settings"]["device"])
        kept = kept or supervisor.Supervisor(bundle, scratch, report_every)
        # A probe on a GPU holds its memory, so it must not outlast the reservation.
        yield from kept.run(key, jobs, files, environment, keep_warm=not gpus, ahead=ahead)

    return run
