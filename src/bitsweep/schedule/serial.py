"""Running jobs one after another on this machine, for one that has no Ray."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence

from bitsweep.axes import variables
from bitsweep.observations import Answer, ClassSeen, Job
from bitsweep.schedule import bundle, classes, executor, machine
from bitsweep.schedule.executor import Watcher
from bitsweep.schedule.supervisor import Supervisor


class SerialExecutor:
    def __init__(self) -> None:
        self._supervisor = Supervisor(bundle.pack())

    def classes(self) -> list[ClassSeen]:
        return [classes.classify(machine.describe(dict(os.environ), variables.NUMERIC))]

    def run(
        self, jobs: Sequence[Job], stage: str, files: dict[str, str], watcher: Watcher
    ) -> Iterator[tuple[Job, Answer]]:
        here = self.classes()[0].id
        groups: dict[str, list[Job]] = defaultdict(list)
        for job in jobs:
            if job.hardware == here:
                groups[stage + executor.probe_key(job.task, job.settings)].append(job)
            else:
                yield (
                    job,
                    Answer(status="lost", reason=f"this machine is not of the hardware class {job.hardware}"),
                )
        for key, group in groups.items():
            for job in group:
                for kind, value in self._supervisor.run(
                    key, [executor.request(job)], files, dict(os.environ)
                ):
                    if kind == "answer":
                        yield job, executor.answer(value)
                    else:
                        watcher.progress(job, value)

    def close(self) -> None:
        self._supervisor.close()
