"""One run of a command under a series' settings: its environment, its folders, and when it has taken too long."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from bitsweep.axes import snippets
from bitsweep.core import bundled, records
from bitsweep.probe import tasks
from bitsweep.probe.command import instructions, process, startup, turns
from bitsweep.probe.command.instructions import Instructions
from bitsweep.probe.command.leavings import Run, read_run
from bitsweep.probe.compiled_code import compiled_apart
from bitsweep.protocol import placeholders
from bitsweep.protocol.commands import Look
from bitsweep.protocol.jobs import Job
from bitsweep.protocol.settings import KEYWORDS
from bitsweep.workload import Unsupported

_TELL_EVERY = 1.0
# A rank that exits without `destroy_process_group` aborts now and then, with these words. It gets this many more tries.
_ABORTED_AT_EXIT, _ABORTS = "terminate called without an active exception", 2
# An unwatched run shows no steps, so it has this many times as long as a watched one took, and then the timeout.
_UNWATCHED_SLACK = 4


class Launcher:
    def __init__(self, job: Job, files: dict[str, str], still_working: Callable[[], None]) -> None:
        self.job, self._still_working = job, still_working
        self._told = self._longest = 0.0
        loader = tasks.Loader()
        loader.enter(job.task, files, job.started_in)
        self._paths = loader.paths(job.task)
        xxhash = importlib.util.find_spec("xxhash")
        chosen = snippets.requested(job.settings)
        variables = [
            name for _, control, value in chosen if control.environment for name in control.environment(value)
        ]
        self._instructions = Instructions(
            settings=job.settings,
            variables={name: os.environ.get(name) for name in variables},
            code=str(bundled.PACKAGE.parent),
            xxhash=str(Path(xxhash.origin).parents[1]) if xxhash and xxhash.origin else None,
            root=os.getcwd(),
            last_step=job.sizes[-1][1],
        )

    def run(
        self,
        steps_by: str | None = None,
        last_step: int | None = None,
        look: Look | None = None,
        watch: bool = True,
        seeded: bool = False,
    ) -> Run:
        """Run the command, by default as far as the sweep goes. Raises `CommandFailed` or `Unsupported`."""
        given = replace(self._instructions, steps_by=steps_by, look=look, watch=watch, seeded=seeded)
        given = replace(given, last_step=last_step or given.last_step)
        for _ in range(_ABORTS):
            try:
                return self._run_once(given)
            except process.CommandFailed as error:
                if _ABORTED_AT_EXIT not in error.output:
                    raise
        return self._run_once(given)

    def _run_once(self, given: Instructions) -> Run:
        watch = given.watch
        has_out = placeholders.OUT in placeholders.names(self.job.task.command)
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(self.scratch()))
            (out := folder / "out").mkdir()
            (notes := folder / "notes").mkdir()
            (notes / "instructions.json").write_text(json.dumps(records.encode(given)), "ascii")
            (folder / "start").mkdir()
            shutil.copyfile(startup.__file__, folder / "start" / "sitecustomize.py")
            if not has_out:
                stack.enter_context(turns.alone(self._tell))
            began = time.monotonic()
            limit = self.job.timeout + (0 if watch else _UNWATCHED_SLACK * self._longest)
            ended = process.run(self._arguments(out), self._environment(folder), self._patience(notes, limit))
            self._longest = max(self._longest, time.monotonic() - began)
            run = read_run(notes, out, given.steps_by, given.last_step)
        if refusal := next((report.refusal for report in run.reports if report.refusal), None):
            raise Unsupported(refusal)
        # A launcher, or the next line of a shell script, may take it amiss that bitsweep ended a process.
        if ended.status != 0 and not run.stopped:
            where = f"after step {len(run.digests):,}" if run.digests else "before any step"
            raise process.failure(ended, where if watch else "in the run that was not watched", limit)
        return run

    def scratch(self) -> tempfile.TemporaryDirectory[str]:
        """Make a folder that goes with the probe, even if that is killed."""
        return tempfile.TemporaryDirectory(dir=os.environ.get("BITSWEEP_SCRATCH"), ignore_cleanup_errors=True)

    def patience(self) -> Callable[[], bool]:
        """Give `process.run` its `keep_waiting` for a program that shows no steps."""
        return self._patience(None, self.job.timeout)

    def _patience(self, notes: Path | None, limit: float) -> Callable[[], bool]:
        written, moved = 0, time.monotonic()

        def keep_waiting() -> bool:
            nonlocal written, moved
            self._tell()
            with contextlib.suppress(FileNotFoundError):
                now = (
                    sum(path.stat().st_size for path in notes.glob(f"*{instructions.DIGESTS}"))
                    if notes
                    else 0
                )
                if now != written:
                    written, moved = now, time.monotonic()
            return time.monotonic() - moved <= limit

        return keep_waiting

    def _tell(self) -> None:
        if time.monotonic() - self._told > _TELL_EVERY:
            self._told = time.monotonic()
            self._still_working()

    def _arguments(self, out: Path) -> list[str]:
        settings = self.job.settings
        filled = placeholders.fill(
            self.job.task.command, {**settings, **settings.keywords, placeholders.OUT: str(out)}
        )
        return [self._with_path(argument) for argument in filled]

    def _with_path(self, argument: str) -> str:
        flag, sign, value = argument.partition("=")
        return self._paths.get(argument) or flag + sign + self._paths.get(value, value)

    def _environment(self, folder: Path) -> dict[str, str]:
        """The probe's own environment is that of the settings already."""
        own = {name: text for name, text in os.environ.items() if name != "BITSWEEP_SCRATCH"}
        python_path = [str(folder / "start"), *filter(None, [own.get("PYTHONPATH")])]
        variables = _on_loopback() | own | {"PYTHONPATH": os.pathsep.join(python_path)}
        variables[instructions.VARIABLE] = str(folder / "notes" / "instructions.json")
        of_process = {
            name: value for name, value in self.job.settings.items() if not name.startswith(KEYWORDS)
        }
        variables |= compiled_apart(self.job.settings, own, records.identify([self.job.hardware, of_process]))
        # `python` is the one that was asked for, or else that of the environment which is active, or else bitsweep's.
        if "python" in self.job.settings or not (own.get("VIRTUAL_ENV") or own.get("CONDA_PREFIX")):
            variables["PATH"] = os.path.dirname(sys.executable) + os.pathsep + own.get("PATH", os.defpath)
        if self.job.settings.device == "cpu":
            variables["CUDA_VISIBLE_DEVICES"] = ""
        return variables


def _on_loopback() -> dict[str, str]:
    """Keep torchrun's ranks on this machine, and on a port of their own, since two sweeps' runs may be under way."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    interface = "lo0" if sys.platform == "darwin" else "lo"
    return {"GLOO_SOCKET_IFNAME": interface, "PET_MASTER_ADDR": "127.0.0.1", "PET_MASTER_PORT": str(port)}
