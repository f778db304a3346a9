"""In a command's own process: putting the settings in force, reading them back, and writing down each step."""

from __future__ import annotations

import contextlib
import json
import os
import pkgutil
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from bitsweep.axes import catalog, snippets
from bitsweep.core import records, values
from bitsweep.method import hashing
from bitsweep.probe.backend import settings
from bitsweep.probe.backend.base import Backend
from bitsweep.probe.command import instructions as files
from bitsweep.probe.command.instructions import Instructions, Report
from bitsweep.protocol.settings import KEYWORDS, VARIABLE
from bitsweep.workload import Unsupported

_WATCHERS = {"torch": "bitsweep.frameworks.torch.script.watcher:start"}
# A script chooses these itself, and they are read off its weights.
_OF_THE_WEIGHTS = ("device", "dtype")
_WAIT_FOR_RANKS = 30


def start(path: str, given: dict[str, Any], framework: str) -> None:
    """Begin to watch, once torch is imported. A process that used only NumPy is at its exit, and is just read."""
    log = Log(Path(path).parent, records.decode(Instructions, given), framework)
    if framework in _WATCHERS:
        pkgutil.resolve_name(_WATCHERS[framework])(log)
    elif log.instructions.watch:
        asked = log.instructions.settings.changed({"framework": framework, "dtype": values.KEEP})
        log.open(pkgutil.resolve_name(catalog.frameworks()[framework].backend)(asked), apply=False)
        log.read_back({}, at_end=True)


class Log:
    """One process's files. A forked child gets files of its own."""

    def __init__(self, folder: Path, instructions: Instructions, framework: str) -> None:
        self.instructions = instructions
        self._folder = folder
        self._held = contextlib.ExitStack()
        self.report = Report(watchable=framework in _WATCHERS, hashes_slowly=hashing.IS_SLOW)
        self._begin()
        os.register_at_fork(after_in_child=self._begin)

    def _begin(self) -> None:
        self.report = replace(self.report, began=time.time_ns())
        self._stem = f"{os.getpid()}-{self.report.began}"

    def path(self, suffix: str) -> Path:
        return self._folder / (self._stem + suffix)

    def append(self, suffix: str, line: str) -> None:
        with self.path(suffix).open("a", encoding="ascii") as stream:
            stream.write(line + "\n")

    def write(self, suffix: str, record: object) -> None:
        aside = self.path(".partial")
        aside.write_text(json.dumps(records.encode(record)), "ascii")
        aside.replace(self.path(suffix))

    def tell(self, **news: Any) -> None:
        self.report = replace(self.report, **news)
        self.write(files.REPORT, self.report)

    def steps_before(self, rank: int, steps_by: str) -> int:
        """Count the steps that earlier processes took in this one's place, as when one script follows another."""
        return sum(
            files.count_steps(path)
            for path, report in files.reports(self._folder).items()
            if (report.rank, report.steps_by) == (rank, steps_by) and report.began < self.report.began
        )

    def end(self, ranks: int = 1) -> NoReturn:
        """End the process at the last step that was asked for. An exception could be caught, or save a checkpoint.

        It waits for the other ranks, since they would fail without it.
        """
        self.tell(stopped=True)
        latest = time.monotonic() + _WAIT_FOR_RANKS
        while (
            sum(r.stopped for r in files.reports(self._folder).values()) < ranks and time.monotonic() < latest
        ):
            time.sleep(0.02)
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        os._exit(0)

    # Settings

    def _changed_variables(self) -> list[str]:
        """List the settings that rest on a variable which the command has changed."""
        given = self.instructions.variables
        changed = {name for name, text in given.items() if os.environ.get(name) != text}
        return [
            name
            for name, control, value in snippets.requested(self.instructions.settings)
            if control.environment and changed.intersection(control.environment(value))
        ]

    def refuse(self, why: str, end: bool = True) -> None:
        """Make the series unsupported."""
        self.tell(refusal=why)
        if end:
            self.end()

    def open(self, backend: Backend, apply: bool = True) -> None:
        """Put the settings in force for good, but for those that the command has set itself already."""
        self._backend, own = backend, self._changed_variables()
        asked = backend.settings
        backend.settings = type(asked)({n: v for n, v in asked.items() if n not in own})
        try:
            if apply:
                settings.apply(backend)
                for _, control, value in snippets.requested(asked):
                    if control.context:
                        self._held.enter_context(control.context(backend, value))
            if self.instructions.watch:
                settings.verify(backend, settings.read(backend, computing=False))
        except Unsupported as error:
            self.refuse(str(error), end=apply)
        backend.settings = asked

    def read_back(self, of_weights: dict[str, str], at_end: bool = False) -> None:
        """Note what is in force. The first reading stands, and any reading can show that a setting was changed.

        Settings that are read by computing are left until the end, so that reading cannot touch the run.
        """
        backend, report, asked = self._backend, self.report, self.instructions.settings
        now = settings.read(backend, computing=at_end)
        now = {
            name: value for name, value in now.items() if name not in (*_OF_THE_WEIGHTS, "grad")
        } | of_weights
        if at_end and report.effective:  # What a script sets after its last step overrides nothing.
            now = {name: value for name, value in now.items() if name not in report.effective}
        effective = now | report.effective
        overridden, unverified = list(report.overridden), []
        changed = [] if at_end and report.effective else self._changed_variables()
        for name, value in asked.items():
            control = catalog.control(name, backend.name, backend.device)
            if name.startswith(KEYWORDS) or name == "framework" or (name, value) == ("dtype", values.KEEP):
                continue
            if name == "python":
                is_same = _is_same_python(value, effective[name])
                effective[name] = values.interpreter(value) if is_same else effective[name]
                overridden += [] if is_same else [name]
            elif control and name in now and value is not None and not control.holds(value, now[name]):
                overridden.append(name)
            elif name in changed and name.startswith(VARIABLE):
                overridden.append(name)
                effective.setdefault(name, os.environ.get(name.removeprefix(VARIABLE)))
            # A script may hold a context of its own around its forward pass, where no reading sees it.
            elif not (control and name in effective and control.reached(backend)) or control.context:
                unverified += [name] * ((name, value) != ("device", "cpu"))
        self.tell(
            effective=effective,
            overridden=tuple(dict.fromkeys(overridden)),
            unverified=tuple(unverified),
            libraries=backend.libraries(),
            gpu=backend.gpu() if effective.get("device") == backend.device else None,
        )


def _is_same_python(asked: str, in_force: str) -> bool:
    """An environment has several names for its interpreter, and launchers such as torchrun use any of them."""
    path = values.interpreter(asked)
    return os.path.dirname(path) == os.path.dirname(in_force) and os.path.samefile(path, in_force)
