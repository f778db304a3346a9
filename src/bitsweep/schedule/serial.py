"""Running jobs one after another on this machine, for one that has no Ray."""

from __future__ import annotations

import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from bitsweep.axes import catalog
from bitsweep.core import records
from bitsweep.protocol.jobs import Job
from bitsweep.protocol.journal import HardwareClass
from bitsweep.protocol.outcomes import Lost
from bitsweep.schedule import bundle, classes, executor, machine
from bitsweep.schedule.executor import Executor, MoreJobs, Outcomes, Watcher
from bitsweep.schedule.supervisor import Supervisor

logger = logging.getLogger(__name__)


class SerialExecutor(Executor):
    def __init__(self, suffix: str = "") -> None:
        """`suffix` ends the id of this machine's hardware class."""
        self._supervisor = Supervisor(bundle.pack())
        seen = classes.classify(
            machine.describe(dict(os.environ), catalog.recorded_variables(), catalog.distributions())
        )
        self.here = replace(seen, id=seen.id + suffix)

    def classes(self) -> list[HardwareClass]:
        return [self.here]

    def run(
        self, jobs: Sequence[Job], files: dict[str, str], watcher: Watcher, more: MoreJobs = tuple
    ) -> Outcomes:
        groups: dict[str, list[Job]] = defaultdict(list)
        for job in jobs:
            if job.hardware == self.here.id:
                groups[executor.probe_key(job)].append(job)
            else:
                yield job, Lost(f"this machine is not of the hardware class {job.hardware}")
        for key, group in groups.items():
            for job in group:
                for kind, value in self._supervisor.run(key, [records.encode(job)], files, dict(os.environ)):
                    if kind == "answer":
                        yield job, executor.read_outcome(job, value)
                    elif kind == "interim":
                        watcher.interim(job, value)
                    elif kind == "log":
                        logger.debug("probe of %s: %s", job.series, value)
                    else:
                        watcher.progress(job, value)

    def close(self) -> None:
        self._supervisor.close()
