"""Running jobs one after another on this machine, for one that has no Ray."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bitsweep import records
from bitsweep.axes import variables
from bitsweep.observations import Answer, ClassSeen, Job
from bitsweep.schedule import bundle, classes, executor, machine
from bitsweep.schedule.executor import Watcher
from bitsweep.schedule.supervisor import Supervisor


class SerialExecutor:
    def __init__(self, suffix: str = "") -> None:
        """`suffix` ends the id of this machine's hardware class."""
        self._supervisor = Supervisor(bundle.pack())
        seen = classes.classify(machine.describe(dict(os.environ), variables.NUMERIC))
        self.here = replace(seen, id=seen.id + suffix)

    def classes(self) -> list[ClassSeen]:
        return [self.here]

    def run(
        self, jobs: Sequence[Job], stage: str, files: dict[str, str], watcher: Watcher
    ) -> Iterator[tuple[Job, Answer]]:
        groups: dict[str, list[Job]] = defaultdict(list)
        for job in jobs:
            if job.hardware == self.here.id:
                groups[stage + executor.probe_key(job.task, job.settings)].append(job)
            else:
                yield (
                    job,
                    Answer(status="lost", reason=f"this machine is not of the hardware class {job.hardware}"),
                )
        for key, group in groups.items():
            for job in group:
                for kind, value in self._supervisor.run(key, [records.encode(job)], files, dict(os.environ)):
                    if kind == "answer":
                        yield job, executor.answer(value)
                    else:
                        watcher.progress(job, value)

    def close(self) -> None:
        self._supervisor.close()
