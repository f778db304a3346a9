"""Starting a probe, feeding it jobs, and turning its crash or hang into one failed series.

A job goes to the probe as one line of JSON. The probe sends lines back on another pipe: progress after each
cell, logs, and at last the answer. Each line of progress restarts the job's timeout. A probe serves one job
after another, so a job that fails in a used probe is tried once more in a new one.

This module is sent to Ray workers by value, so it imports only the standard library and `redaction`.
"""

from __future__ import annotations

import contextlib
import io
import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from bitsweep.core import redaction

# ("progress", cells), ("log", text), ("interim", JSON) or ("answer", JSON text). Answers come in the order of the jobs.
Event = tuple[str, Any]

# The key and the settings of a probe that will be wanted next.
Ahead = tuple[str, dict[str, Any]]

# The two sides of a crossing are asked in turn, round after round.
_WARM_PROBES = 2
_LAUNCH = "import sys; sys.path[0] = sys.argv[1]; from bitsweep.probe.launch import main; main(*sys.argv[2:])"
_OUR_FRAME = re.compile(r"/bitsweep/(probe|frameworks|core)/")
# Waking for each cell would take time from the probe.
_LONGEST_PAUSE = 0.02
# Characters of a probe's output that a failure keeps.
_TAIL = 16_000
# Linux's limit on one variable.
_LONGEST_SECRET = 2**17
# Bytes that hold both, at up to four a character.
_WINDOW = 4 * (_LONGEST_SECRET + _TAIL)
# Removes a folder once its standard input closes. Ray may end a worker, and its children, without warning.
_CLEANER = 'exec 3<&0; (read -r _ <&3; rm -rf -- "$0") &'


def setup_limit(timeout: float) -> float:
    """Return the seconds allowed for starting a probe or building one trial, which may load a model."""
    return max(60.0, 5 * timeout)


class _JobFailed(Exception):
    """A job got no reply from its probe. `answer` is the line of JSON that says why."""

    def __init__(self, reason: str, output: str | None, retry: bool, **more: Any) -> None:
        super().__init__(reason)
        self.answer = json.dumps(
            {"answer": {"status": "failed", "reason": reason, "traceback": output or None, **more}}
        )
        self.retry = retry


def _descendants(pid: int) -> list[int]:
    children: list[int] = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            children += map(int, listing.read_text().split())
    return [member for child in children for member in (child, *_descendants(child))]


class ProbeProcess:
    """One probe, with its two pipes and a file for all that it prints."""

    def __init__(self, code: str, settings: dict[str, Any], environment: dict[str, str]) -> None:
        self.used = False
        self.reusable = True
        self._scratch = tempfile.mkdtemp(dir=code)
        self._output = tempfile.TemporaryFile(dir=code)  # noqa: SIM115
        self._buffer = bytearray()
        requests, self._requests = os.pipe()
        self._answers, answers = os.pipe()
        self._process = subprocess.Popen(
            [sys.executable, "-c", _LAUNCH, code, json.dumps(settings), str(requests), str(answers)],
            env=environment | {"BITSWEEP_SCRATCH": self._scratch},
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            pass_fds=(requests, answers),
        )
        os.close(requests)
        os.close(answers)
        os.set_blocking(self._requests, False)

    def ask(
        self, job: dict[str, Any], files: dict[str, str], report_every: float
    ) -> Generator[Event, None, str]:
        """Yield progress and logs, and return the answer. Raise `_JobFailed` if the job fails, crashes or hangs."""
        needed = {sha: files[sha] for sha in job["task"]["files"].values()}
        unsent = memoryview(json.dumps({"job": job, "files": needed}).encode() + b"\n")
        # A failure in a shared probe may be the doing of an earlier series.
        shared, self.used = self.used, True
        self._output.truncate(0)
        self._output.seek(0)
        size, during, cells = None, None, 0
        began = last_progress = last_report = time.monotonic()
        while True:
            readable, writable, _ = select.select(
                [self._answers], [self._requests] if unsent else [], [], 0.25
            )
            if writable:
                with contextlib.suppress(BrokenPipeError):
                    unsent = unsent[os.write(self._requests, unsent) :]
            chunk = os.read(self._answers, 2**20) if readable else b""
            self._buffer += chunk
            if b"\n" in chunk:
                *lines, self._buffer = self._buffer.split(b"\n")
                for message, line in ((json.loads(line), line) for line in lines):
                    if "log" in message:  # It is no sign of progress: a probe can log in an endless loop.
                        yield "log", message["log"]
                        continue
                    last_progress = time.monotonic()
                    if "interim" in message:
                        yield "interim", message["interim"]
                        continue
                    if "answer" in message:
                        answer = message["answer"]
                        if answer["status"] == "failed":
                            setback = answer.get("setback")
                            raise _JobFailed(answer["reason"], answer["traceback"], shared, setback=setback)
                        self.reusable = message["reusable"]
                        return line.decode()
                    size, during, cells = message["at"], message.get("during"), max(cells, message["done"])
                time.sleep(min(_LONGEST_PAUSE, (last_progress - began) / 10))
            where = "while setting up" if size is None else f"at size {size}"
            # The pipe alone cannot tell, since a process that the task forked may hold it open.
            if not chunk and (readable or self._process.poll() is not None):
                raise self._crash(where, shared, size, during)
            limit = setup_limit(job["timeout"]) if size is None else job["timeout"]
            if time.monotonic() - last_progress > limit:
                reason = f"timed out {where} after {limit:g} s: raise timeout= if it needs longer"
                raise _JobFailed(reason, self._stack(), retry=False)
            if time.monotonic() - last_report > report_every:
                last_report = time.monotonic()
                yield "progress", cells

    def _crash(self, where: str, shared: bool, size: int | None, during: str | None) -> _JobFailed:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        code = self._process.returncode
        place = {"size": size, "during": during}
        if code == -signal.SIGKILL:
            return _JobFailed(
                f"killed {where}, most likely for running out of memory",
                self._tail(),
                retry=True,
                setback=size and {"kind": "killed", **place},
            )
        if code in (-signal.SIGTERM, -signal.SIGHUP):  # As when its node is shutting down.
            return _JobFailed(f"stopped from outside {where}", None, retry=True, status="lost")
        how = (
            f"crashed with {signal.strsignal(-code)}".lower()
            if code and code < 0
            else f"exited with status {code}"
        )
        # Native code may well crash on a control's float64 or altered inputs, and the series can do without that one.
        setback = during and {"kind": "poisoned", **place}
        return _JobFailed(f"{how} {where}", self._tail(), retry=shared, setback=setback)

    def _stack(self) -> str:
        self._process.send_signal(signal.SIGUSR1)  # The probe prints its stack.
        time.sleep(0.2)
        return self._tail()

    def _tail(self) -> str:
        """Read the end of what the probe printed, less bitsweep's own frames."""
        start = self._output.seek(max(0, self._output.seek(0, io.SEEK_END) - _WINDOW))
        printed = self._output.read().decode(errors="replace")
        # Here, since only the node knows its own secrets.
        text = redaction.redact(printed)
        if start:  # What was read may begin inside a secret, whose rest nothing would recognise.
            text = text[len(redaction.redact(printed[:_LONGEST_SECRET])) :]
        text = text[-_TAIL:].partition("\nExtension modules:")[0]
        return "\n".join([line for line in text.splitlines() if not _OUR_FRAME.search(line)][-30:]).strip()

    def close(self) -> None:
        if self._process.poll() is None:
            for pid in (*_descendants(self._process.pid), self._process.pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        self._process.wait()
        os.close(self._requests)
        os.close(self._answers)
        self._output.close()
        shutil.rmtree(self._scratch, ignore_errors=True)


class Supervisor:
    """Keeps its last probes warm, since importing a framework takes longer than most series."""

    def __init__(self, bundle: bytes, scratch: str | None = None, report_every: float = 0.5) -> None:
        self._code = tempfile.mkdtemp(prefix="bitsweep-", dir=scratch)
        self._cleaner = subprocess.Popen(
            ["/bin/sh", "-c", _CLEANER, self._code],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._cleaner.wait()
        with zipfile.ZipFile(io.BytesIO(bundle)) as archive:
            archive.extractall(self._code)
        # By key, with the one used last at the end.
        self._probes: dict[str, ProbeProcess] = {}
        self._report_every = report_every
        self._on_gpu = ""

    def run(
        self,
        key: str,
        jobs: list[dict[str, Any]],
        files: dict[str, str],
        environment: dict[str, str],
        keep_warm: bool = True,
        ahead: Ahead | None = None,
    ) -> Iterator[Event]:
        """Run jobs in turn in the probe that `key` names, and start it with `environment` if there is none."""
        if jobs[0]["settings"]["device"] != "cpu":  # A probe holds a GPU's memory for as long as it lives.
            if self._on_gpu != key:
                self._retire(self._on_gpu)
            self._on_gpu = key
        if ahead:
            started = self._probes.pop(ahead[0], None) or ProbeProcess(self._code, ahead[1], environment)
            self._probes[ahead[0]] = started
        others = [other for other in self._probes if other != key]
        for other in others[: max(0, len(others) + 1 - _WARM_PROBES)]:
            self._retire(other)
        for job in jobs:
            for last_try in (False, True):
                if key not in self._probes and job.get("verbose"):
                    yield "log", f"starting a probe for {job['settings']}"
                probe = self._probes.pop(key, None) or ProbeProcess(self._code, job["settings"], environment)
                self._probes[key] = probe
                probe.reusable = False
                try:
                    answer = yield from probe.ask(job, files, self._report_every)
                    break
                except _JobFailed as failure:
                    answer = failure.answer
                    if last_try or not failure.retry:
                        break
                    yield "log", f"trying again in a new probe: {failure}"
                finally:
                    if not probe.reusable:
                        self._retire(key)
            yield "answer", answer
        if not keep_warm:
            self._retire(key)

    def _retire(self, key: str) -> None:
        if key in self._probes:
            self._probes.pop(key).close()

    def close(self) -> None:
        for key in list(self._probes):
            self._retire(key)
        shutil.rmtree(self._code, ignore_errors=True)
        self._cleaner.communicate()
