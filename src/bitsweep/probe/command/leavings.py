"""Reading what a run left: its processes' notes, put together step by step, and its files."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from bitsweep.core import records
from bitsweep.method import fields, hashing, thinning
from bitsweep.method.fields import Array, Field
from bitsweep.probe.command import files, instructions
from bitsweep.probe.command.instructions import Report
from bitsweep.protocol.commands import Inside

StepKind = Literal["optimizer", "module", "run"]

_MOST_SKETCHES = 2**14
# Values that are kept of each entry of a file, and of all together.
_OF_AN_ENTRY, _OF_ALL_ENTRIES = 2**16, 2**19
_DIGEST = 16


class Entry(NamedTuple):
    """One entry of a file."""

    digest: str
    # It is several numbers in a binary format, which no timing or path is.
    is_array: bool
    # None for one that has only a digest, or that comes after too many values.
    sample: Field | None


@dataclass
class Run:
    # Of every process that used torch or NumPy, and of those that took the steps.
    reports: list[Report]
    stepping: list[Report] = field(default_factory=list)
    steps_by: StepKind = "run"
    ranks: int = 1
    # By step, from the first. A run with no steps has none.
    digests: list[str] = field(default_factory=list)
    stopped: bool = False
    # Of the lowest rank.
    samples: dict[int, str] = field(default_factory=dict)
    sketches: Array | None = None
    insides: list[Inside] = field(default_factory=list)
    entries: dict[str, Entry] = field(default_factory=dict)
    # The files that were passed over.
    without_arrays: list[str] = field(default_factory=list)

    def first_unlike(self, digests: list[str] | tuple[str, ...]) -> int | None:
        """Give the first step that has not these digests, or that only one of the two has."""
        pairs = enumerate(zip_longest(self.digests, digests), 1)
        return next((step for step, (own, other) in pairs if own != other), None)


def read_run(notes: Path, out: Path, steps_by: str | None, last_step: int) -> Run:
    reports = instructions.reports(notes)
    run = Run(list(reports.values()))
    stepping = {path: report for path, report in reports.items() if instructions.count_steps(path)}
    kind: StepKind = "optimizer" if any(r.steps_by == "optimizer" for r in stepping.values()) else "module"
    by_rank: dict[int, list[Path]] = defaultdict(list)
    for path, report in stepping.items():
        if report.steps_by == kind:
            by_rank[report.rank].append(path)
    if by_rank and steps_by != "run" and all(_follow_each_other(own, reports) for own in by_rank.values()):
        run.steps_by, run.ranks = kind, len(by_rank)
        run.stepping = [reports[path] for rank in sorted(by_rank) for path in by_rank[rank]]
        _read_steps(run, [by_rank[rank] for rank in sorted(by_rank)], last_step)
    run.insides = _insides(reports, by_rank)
    # The files of a command that has steps hold logs too, so only its arrays count.
    _read_files(run, out, only_arrays=run.steps_by != "run" or steps_by not in (None, "run"))
    return run


def _follow_each_other(paths: list[Path], reports: dict[Path, Report]) -> bool:
    """Processes that step side by side, and are no ranks, have no one order of steps."""
    return all(
        earlier.with_suffix(instructions.DIGESTS).stat().st_mtime_ns <= reports[later].began
        for earlier, later in pairwise(paths)
    )


def _lines(paths: list[Path], suffix: str) -> list[str]:
    """Read whole lines only: a process may have been ended as it wrote."""
    own = [path.with_suffix(suffix) for path in paths]
    return [line for path in own if path.exists() for line in path.read_text("ascii").split("\n")[:-1]]


def _read_steps(run: Run, by_rank: list[list[Path]], last_step: int) -> None:
    lines = [_lines(paths, instructions.DIGESTS)[:last_step] for paths in by_rank]
    # Ranks that agree count once, so that one process can agree with several.
    run.digests = [
        hashing.join([int(digest, 16) for digest in dict.fromkeys(line[:_DIGEST] for line in step if line)])
        for step in zip_longest(*lines)
    ]
    run.stopped = all(len(own) == last_step for own in lines) and any(r.stopped for r in run.stepping)
    sums = bytes.fromhex("".join(line[_DIGEST:] for line in lines[0][:_MOST_SKETCHES]))
    run.sketches = np.frombuffer(sums, "<f8").reshape(-1, thinning.SUMS + 1)
    samples = {int(step): packed for step, packed in map(str.split, _lines(by_rank[0], instructions.SAMPLES))}
    run.samples = {step: samples[step] for step in thinning.kept(samples)}


def _insides(reports: dict[Path, Report], by_rank: dict[int, list[Path]]) -> list[Inside]:
    """Of each rank, take the process that ended the step or, after the last step, the one that took that."""
    found = {}
    for paths in by_rank.values() or [list(reports)]:
        for path in (path.with_suffix(instructions.INSIDE) for path in paths):
            if path.exists():
                inside = records.decode(Inside, json.loads(path.read_bytes()))
                found[inside.rank] = inside
    return [found[rank] for rank in sorted(found)]


def _read_files(run: Run, out: Path, only_arrays: bool) -> None:
    entries, room, others = run.entries, _OF_ALL_ENTRIES, []
    for name, (data, dtype, *_), kind in files.read(out):
        if only_arrays and kind != "array":
            others.append(name.partition(":")[0])
            continue
        digest = hashing.join([hashing.digest(data, dtype), *data.shape])
        sample = None
        if kind != "bytes" and room > 0:
            sample = thinning.thinned(data, dtype, data.size, min(_OF_AN_ENTRY, room // 8))
            room -= sample.data.size
        entries[name] = Entry(digest, kind == "array" and data.size > 1, sample)
    with_arrays = {name.partition(":")[0] for name in entries}
    run.without_arrays = [name for name in dict.fromkeys(others) if name not in with_arrays]


def packed(entries: dict[str, Entry]) -> str:
    return fields.pack([{name: entry.sample for name, entry in entries.items() if entry.sample}])
