"""Machines that cannot join: the one file that measures a sweep there, and taking in what it wrote.

The file holds the plan, the tasks' files and bitsweep's own code. What comes back is a journal, gzipped so
that a copy which was cut short or altered fails its checksum.
"""

from __future__ import annotations

import base64
import contextlib
import gzip
import io
import json
import shlex
import shutil
import signal
import sys
import time
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bitsweep.core import records
from bitsweep.core.errors import UserError
from bitsweep.protocol.jobs import Job
from bitsweep.protocol.journal import HardwareClass, Record, Repeat
from bitsweep.protocol.plan import Plan
from bitsweep.schedule import bundle
from bitsweep.schedule.executor import Watcher
from bitsweep.schedule.serial import SerialExecutor
from bitsweep.store import folders, journal
from bitsweep.store.journal import Journal
from bitsweep.store.state import SweepState
from bitsweep.sweep import crossings
from bitsweep.sweep.engine import Sweep
from bitsweep.text import phrases

# It keeps the class apart from a like one that can be reached, so the two are crossed and not merged.
SUFFIX = "-offline"
# Bytes of whole outputs that come back, to measure crossings with other classes.
MOST_OUTPUTS = 64 * 2**20
MOST_SIZES = 6

_SCRIPT = '''\
#!/usr/bin/env python3
"""bitsweep {version}, sweep {id}. Run it with Python 3.10 or later that has NumPy and the frameworks."""
import base64, io, os, sys, tempfile, zipfile

# A zip of bitsweep's source, the plan and the tasks' files.
PACKED = """
{packed}"""

if sys.version_info < (3, 10):
    sys.exit("bitsweep needs Python 3.10 or later")
if sys.argv[1:]:
    print(__doc__ + " It takes no arguments, and writes its observations into the current folder.")
    sys.exit(0 if sys.argv[1] in ("-h", "--help") else 2)
with tempfile.TemporaryDirectory() as code:
    try:
        zipfile.ZipFile(io.BytesIO(base64.b64decode(PACKED))).extractall(code)
    except Exception as error:
        sys.exit("bitsweep: cannot unpack this file (%s): copy it again" % error)
    sys.path[0] = code
    sys.path.append(os.path.join(code, "helpers"))
    from bitsweep.sweep.offline import main

    sys.exit(main(os.path.join(code, "{request}")))
'''
_REQUEST = "sweep.json"


def script(plan: Plan, files: dict[str, str]) -> str:
    packed = io.BytesIO(bundle.pack())
    # Where the sweep runs and is logged at home means nothing there.
    there = replace(plan, hardware=(), cluster={}, mlflow={}, config="")
    with zipfile.ZipFile(packed, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(_REQUEST, json.dumps({"plan": records.encode(there), "files": files}))
    text = base64.encodebytes(packed.getvalue()).decode()
    return _SCRIPT.format(version=plan.version, id=plan.id, packed=text, request=_REQUEST)


def is_script(file: Path) -> bool:
    start = _SCRIPT.partition("{")[0].encode()
    with file.open("rb") as stream:
        return stream.read(len(start)) == start


class _Lines(Watcher):
    def stage(self, caption: str, jobs: Sequence[Job]) -> None:
        self._name, self._total, self._done, self._said = caption, len(jobs), 0, time.monotonic()

    def done(self, job: Job) -> None:
        self._done += 1
        if self._done == self._total or time.monotonic() - self._said > 5:
            self._said = time.monotonic()
            print(f"{self._name}: {self._done:,}/{self._total:,} series", file=sys.stderr)


def main(request: str) -> int:
    """The far end of `script`. Returns the exit status."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    given = json.loads(Path(request).read_bytes())
    try:
        import numpy  # noqa: F401

        with contextlib.closing(SerialExecutor(SUFFIX)) as executor:
            return _run(records.decode(Plan, given["plan"]), given["files"], executor)
    except ModuleNotFoundError as error:
        problem, status = f"{sys.executable} lacks {error.name}: pip install {error.name}", 2
    except UserError as error:
        problem, status = str(error), 2
    except OSError as error:
        problem, status = f"{error}; run this again to go on", 3
    except KeyboardInterrupt:
        problem, status = "interrupted; run this again to go on", 130
    print(f"bitsweep: {problem}", file=sys.stderr)
    return status


def _run(plan: Plan, files: dict[str, str], executor: SerialExecutor) -> int:
    name = f"{plan.id}-{executor.here.id}"
    folder, file = Path(f"{name}.partial"), Path(f"{name}.jsonl.gz")
    own = Journal(folder) if folders.holds_sweep(folder) else Journal.create(folder, plan)
    sweep = Sweep(own, executor, files, _Lines())
    sweep.measure()
    crossings.examine(sweep)
    _prepare_for_crossing(sweep)
    if plan.explain:
        from bitsweep.sweep import explaining

        explaining.explain(sweep)
    folders.write_aside(file, gzip.compress((folder / folders.JOURNAL).read_bytes(), 6))
    shutil.rmtree(folder)
    results = sweep.state.results()
    for reason in dict.fromkeys(
        f"{one.status}: {one.reason}" for one in results.series if one.status != "ok"
    ):
        print(reason, file=sys.stderr)
    ran = sum(one.status == "ok" for one in results.series)
    print(f"Measured {ran:,} of {phrases.counted(len(results.series), 'series')} into {file}")
    print(f"Copy it back, and there run: bitsweep resume DIR --add {shlex.quote(str(file))}")
    return 0 if results.complete else 3


def _prepare_for_crossing(sweep: Sweep) -> None:
    """Nobody can ask this machine later, so repeat every size now and keep the outputs likeliest to be wanted."""
    measured = {name: found for name, found in sweep.state.observations.items() if found.series.digests}
    crossings.repeat(
        sweep, {name: set(found.series.digests) for name, found in measured.items()}, fetch=False
    )
    share = MOST_OUTPUTS // max(len(measured), 1)
    wanted = {}
    for name, found in measured.items():
        sizes = sorted(found.series.digests)
        count = min(MOST_SIZES, share // max(found.footprint.output_bytes * len(found.footprint.trials), 1))
        likeliest = dict.fromkeys(
            [sizes[-1], sizes[0], *(one.size for one in found.series.thresholds), *sizes]
        )
        if found.footprint.output_bytes <= share:
            wanted[name] = set(list(likeliest)[: max(count, 1)])
    for name, outputs in crossings.repeat(sweep, wanted, fetch=True).items():
        sweep.record(Repeat(series=name, outputs=outputs))


def read(file: Path, home: SweepState) -> list[Record]:
    """The records of `file` that `home` should take in; none if it has them already.

    The class comes last, since until it is recorded the others count for nothing.
    """
    try:
        lines = gzip.decompress(file.read_bytes()).splitlines()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(
            f"{file} is damaged, or is not the .jsonl.gz that a --plan file writes ({error}): copy it again"
        ) from None
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}") from None
    remedy = "measure it again"
    found = [journal.from_line(line, f"{file}, line {n},", remedy) for n, line in enumerate(lines, 1)]
    if not found or not isinstance(found[0], Plan):
        raise UserError(f"{file} does not start with a plan: {remedy}")
    if found[0].id != home.plan.id:
        raise UserError(f"{file} holds observations of the sweep {found[0].id}, and this is {home.plan.id}")
    there = SweepState()
    for record in found:
        there.add(record)
    due = {slot.id for slot in there.slots() if slot.hardware}
    if len(there.classes) != 1 or there.plan.points != home.plan.points or there.observations.keys() != due:
        raise UserError(f"{file} does not hold this sweep's series on one hardware class: {remedy}")
    [seen] = there.classes.values()
    if seen.id not in home.classes:
        kept = [record for record in found if not isinstance(record, (Plan, HardwareClass))]
        return [*kept, replace(seen, offline=True)]
    if any(_bits(home, name) != _bits(there, name) for name in due):
        raise UserError(
            f"this sweep has the hardware class {seen.id} already, with other results than those in {file}: "
            "a class is added once, so plan a new sweep for these and use `bitsweep compare`"
        )
    return []


def _bits(state: SweepState, name: str) -> object:
    found = state.observations.get(name)
    return found and (found.series.status, found.series.digests)
