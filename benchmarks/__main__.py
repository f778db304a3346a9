"""`make bench`, or `make bench ARGS="speed scorecard"` for some of them."""

import importlib
import os
import sys

from bitsweep.core.errors import suggest
from bitsweep.schedule import machine

NAMES = (
    "speed",
    "scale",
    "memory",
    "scorecard",
    "verdicts",
    "exact",
    "driver",
    "viewing",
    "commands",
    "invariant",
)


def main(names: list[str]) -> None:
    for name in names:
        if name not in NAMES:
            sys.exit(f'there is no benchmark "{name}"; {suggest(name, NAMES)}')
    here = machine.describe({}, (), ("torch", "numpy"))
    libraries = ", ".join(f"{name} {version}" for name, version in here["libraries"].items())
    print(f"{here['cpu']}, {len(os.sched_getaffinity(0))} cores; {libraries}", flush=True)
    for name in names or NAMES:
        print(f"\n## {name}\n\n{importlib.import_module(f'benchmarks.{name}').run()}", flush=True)


main(sys.argv[1:])
