"""The home end of a machine that cannot join: writing the file that it runs, and taking in what it wrote."""

from __future__ import annotations

import base64
import contextlib
import io
import json
import logging
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from bitsweep.core import records
from bitsweep.core.errors import UserError
from bitsweep.plan import sources
from bitsweep.protocol.journal import CrossingCause, HardwareClass, Record, ThresholdCauses, TriedRemedies
from bitsweep.protocol.plan import Plan
from bitsweep.schedule import bundle
from bitsweep.store import folders, parcel
from bitsweep.store import journal as journals
from bitsweep.store.journal import Journal
from bitsweep.store.state import SweepState

logger = logging.getLogger(__name__)

_SCRIPT = '''\
#!/usr/bin/env python3
"""bitsweep {version}, sweep {id}. Run it with Python 3.10 or later that has NumPy and the frameworks."""
import base64, io, os, sys, tempfile, zipfile

# A zip of bitsweep's source, the plan and the tasks' files.
PACKED = """
{packed}"""

if sys.version_info < (3, 10):
    sys.exit("bitsweep needs Python 3.10 or later")
if sys.argv[1:] not in ([], ["--fix"]):
    print(__doc__ + " It writes its observations into the current folder.")
    print("With --fix it also finds causes and tries remedies, going on from observations that are there.")
    sys.exit(0 if sys.argv[1] in ("-h", "--help") else 2)
with tempfile.TemporaryDirectory() as code:
    try:
        zipfile.ZipFile(io.BytesIO(base64.b64decode(PACKED))).extractall(code)
    except Exception as error:
        sys.exit("bitsweep: cannot unpack this file (%s): copy it again" % error)
    sys.path[0] = code
    sys.path.append(os.path.join(code, "helpers"))
    from bitsweep.sweep.offline import main

    sys.exit(main(os.path.join(code, "{request}"), fix=bool(sys.argv[1:])))
'''
_REQUEST = "sweep.json"


def write_plan(plan: Plan, folder: Path, file: Path) -> None:
    """Write the runnable `file`, and make the sweep's folder, where its observations will be taken in."""
    plan, files = replace(plan, started_in=str(Path.cwd())), sources.load(plan.tasks.values())
    text = _script(plan, files)
    if file.exists() and not (file.is_file() and _is_script(file)):
        raise UserError(f"--plan {file} exists, and is not a file that --plan wrote: choose another name")
    with contextlib.closing(Journal.create(folder, plan, files)) as journal:
        try:
            folders.write_aside(file, text)
        except folders.CannotWrite as error:
            journal.discard()
            raise UserError(str(error)) from None
    folders.remember(folder)


def _script(plan: Plan, files: dict[str, str]) -> str:
    """Pack bitsweep's code, the plan and the tasks' files into one runnable file."""
    packed = io.BytesIO(bundle.pack(compiled=False))
    # Where the sweep runs and is logged at home means nothing there.
    portable = replace(plan, hardware=(), cluster={}, mlflow={}, config="")
    with zipfile.ZipFile(packed, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(_REQUEST, json.dumps({"plan": records.encode(portable), "files": files}))
    text = base64.encodebytes(packed.getvalue()).decode()
    return _SCRIPT.format(version=plan.version, id=plan.id, packed=text, request=_REQUEST)


def _is_script(file: Path) -> bool:
    start = _SCRIPT.partition("{")[0].encode()
    with file.open("rb") as stream:
        return stream.read(len(start)) == start


def take_in(journal: Journal, file: Path) -> bool:
    """Add an offline machine's observations to the journal. Return False if it has them already."""
    new = read(file, journal.state)
    logger.info("taking in %d records from %s", len(new), file)
    if new:
        parcel.read(file).write_scripts(journal.folder)
    for record in new:
        journal.append(record)
    return bool(new)


def read(file: Path, home: SweepState) -> list[Record]:
    """Check an offline machine's file, and list the records that `home` lacks: all, or any causes and remedies.

    The class comes last, since until it is recorded the others count for nothing.
    """
    lines = parcel.read(file).journal_lines
    remedy = "measure it again"
    received = [journals.from_line(line, f"{file}, line {n},", remedy) for n, line in enumerate(lines, 1)]
    if not received or not isinstance(received[0], Plan):
        raise UserError(f"{file} does not start with a plan: {remedy}")
    if received[0].id != home.plan.id:
        raise UserError(
            f"{file} holds observations of the sweep {received[0].id}, and this is {home.plan.id}"
        )
    there = SweepState()
    for record in received:
        there.add(record)
    due = {slot.id for slot in there.slots() if slot.hardware}
    if len(there.classes) != 1 or there.plan.points != home.plan.points or there.observations.keys() != due:
        raise UserError(f"{file} does not hold this sweep's series on one hardware class: {remedy}")
    [hardware] = there.classes.values()
    if hardware.id not in home.classes:
        kept = [record for record in received if not isinstance(record, (Plan, HardwareClass))]
        return [*kept, replace(hardware, offline=True)]
    if any(_bits(home, name) != _bits(there, name) for name in due):
        raise UserError(
            f"this sweep has the hardware class {hardware.id} already, with other results than those in {file}: "
            "a class is added once, so plan a new sweep for these and use `bitsweep compare`"
        )
    later: list[Record] = [
        record for record in received if isinstance(record, (ThresholdCauses, CrossingCause, TriedRemedies))
    ]
    return later if _would_add(home, there) else []


def _would_add(home: SweepState, there: SweepState) -> bool:
    pairs: list[tuple[Mapping[Any, Any], Mapping[Any, Any]]] = [
        (home.threshold_causes, there.threshold_causes),
        (home.crossing_causes, there.crossing_causes),
        (home.remedies, there.remedies),
    ]
    return any(own.get(key) != facts for own, sent in pairs for key, facts in sent.items())


def _bits(state: SweepState, name: str) -> object:
    observation = state.observations.get(name)
    return observation and (observation.series.status, observation.series.digests)
