"""The progress bar, on standard error. Where that is no terminal, a line now and then takes its place."""

from __future__ import annotations

import functools
import logging
import time
from collections.abc import Sequence

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeRemainingColumn
from rich.text import Text

from bitsweep.method import search
from bitsweep.protocol.jobs import Job
from bitsweep.publish import terminal
from bitsweep.schedule.executor import Watcher

logger = logging.getLogger(__name__)

_LINE_EVERY = 15.0


@functools.cache
def console() -> Console:
    """Return the console that the bar is drawn on. What is printed through it appears above the bar."""
    return Console(stderr=True)


class Bar(Watcher):
    def __init__(self) -> None:
        self._live = console().is_terminal
        self._progress = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}"),
            BarColumn(),
            TextColumn("{task.fields[count]}"),
            TimeRemainingColumn(),
            TextColumn("left"),
            console=console(),
            transient=True,
            disable=not self._live,
            refresh_per_second=4,
            speed_estimate_period=120,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._progress.add_task("starting Ray", total=None, count="")
        # How far each running series has come, from 0 to 1.
        self._partial: dict[str, float] = {}
        self._done = self._total = self._cells = 0
        self._last_line, self._last_completed = time.monotonic(), 0.0

    def __enter__(self) -> Bar:
        self._progress.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._live:
            self._progress.stop()

    def stage(self, caption: str, jobs: Sequence[Job]) -> None:
        logger.info("%s: %d jobs", caption, len(jobs))
        self._done, self._total = 0, len(jobs)
        job = jobs[0]
        # A command's steps are not known beforehand: its sizes only bound them.
        self._cells = 0 if job.task.command else len(search.first_sizes(job.sizes, job.search, job.seed))
        self._progress.reset(self._task, description=caption, total=len(jobs))
        self._show()

    def added(self, jobs: Sequence[Job]) -> None:
        self._total += len(jobs)
        self._progress.update(self._task, total=self._total)

    def progress(self, job: Job, cells: int) -> None:
        self._partial[job.series] = 0.9 * min(cells / self._cells, 1) if self._cells else 0
        self._show()

    def done(self, job: Job) -> None:
        self._partial.pop(job.series, None)
        self._done += 1
        self._show()

    def note(self, text: str) -> None:
        if self._live:
            console().print(Text(terminal.plain(text)), soft_wrap=True)
        else:
            terminal.say(text, error=True)

    def _show(self) -> None:
        count = f"{self._done:,} of {self._total:,} done"
        self._progress.update(self._task, completed=self._done + sum(self._partial.values()), count=count)
        if not self._live and time.monotonic() - self._last_line > _LINE_EVERY:
            self._last_line = time.monotonic()
            [task] = self._progress.tasks
            # With no progress since the last line, its estimate has proved wrong.
            has_moved, self._last_completed = task.completed != self._last_completed, task.completed
            left = f", about {task.time_remaining:.0f} s left" if task.time_remaining and has_moved else ""
            terminal.say(f"{task.description}: {count}{left}", error=True)
