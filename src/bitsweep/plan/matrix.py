"""The cartesian product of a sweep's axes, folded into series, and the crossings to draw on it."""

from __future__ import annotations

import itertools
import json
import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

from bitsweep import axes
from bitsweep.axes.frameworks import FRAMEWORKS
from bitsweep.core.errors import UserError
from bitsweep.method import crossings
from bitsweep.plan.spec import Spec
from bitsweep.protocol.plan import Link, Point
from bitsweep.protocol.settings import Settings
from bitsweep.text import phrases

MOST_COMBINATIONS = 200_000

_UNSET = object()


@dataclass(frozen=True)
class Matrix:
    points: tuple[Point, ...]
    links: tuple[Link, ...]
    combinations: int
    excluded: int
    # What was folded or dropped, and why, in words.
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Fate:
    """What becomes of one requested value on one task, framework and device."""

    value: Any
    # It has no meaning there, or belongs elsewhere, so it is not crossed along its own axis.
    gone: bool = False


def expand(spec: Spec) -> Matrix:
    swept = {"task": list(spec.tasks), **spec.axes}
    combinations = math.prod(map(len, swept.values()))
    if combinations > MOST_COMBINATIONS:
        shape = " × ".join(f"{len(values):,} {name}" for name, values in swept.items() if len(values) > 1)
        raise UserError(
            f"the sweep has {combinations:,} combinations ({shape}), past the limit of {MOST_COMBINATIONS:,}"
        )
    folder = _Folder(spec, swept)
    points: dict[str, tuple[int, Point]] = {}
    # For each combination in product order: its point and its values' fates, or None if it is excluded.
    cells: list[tuple[int, list[_Fate]] | None] = []
    for indices in itertools.product(*(range(len(values)) for values in swept.values())):
        requested = {name: swept[name][index] for name, index in zip(swept, indices, strict=True)}
        if any(all(requested.get(key) in values for key, values in rule.items()) for rule in spec.exclude):
            cells.append(None)
            continue
        table = folder.fates(requested["task"], requested["framework"], requested["device"])
        fates = [column[index] for column, index in zip(table, indices, strict=True)]
        settings = {
            name: fate.value for name, fate in zip(swept, fates, strict=True) if fate.value is not _UNSET
        }
        point = Point(task=settings.pop("task"), settings=Settings(settings))
        cells.append((points.setdefault(json.dumps(vars(point)), (len(points), point))[0], fates))
    if not points:
        raise UserError("exclude leaves no series to run")
    return Matrix(
        points=tuple(point for _, point in points.values()),
        links=_links(swept, cells),
        combinations=combinations,
        excluded=cells.count(None),
        notes=folder.notes(),
    )


class _Folder:
    def __init__(self, spec: Spec, swept: dict[str, list[Any]]) -> None:
        self._spec = spec
        self._swept = swept
        self._tables: dict[tuple[str, str, str], list[list[_Fate]]] = {}
        self._notes: dict[str, Counter[str]] = {}

    def fates(self, task: str, framework: str, requested_device: str) -> list[list[_Fate]]:
        device = FRAMEWORKS[framework].devices[requested_device]
        if (task, framework, device) not in self._tables:
            self._tables[task, framework, device] = [
                self._column(name, task, framework, device) for name in self._swept
            ]
        return self._tables[task, framework, device]

    def _note(self, place: str, what: str) -> None:
        self._notes.setdefault(place, Counter())[what] += 1

    def _column(self, name: str, task: str, framework: str, device: str) -> list[_Fate]:
        values = self._swept[name]
        axis = axes.lookup(name)
        if name == "device":
            devices = FRAMEWORKS[framework].devices
            if len(set(devices.values())) == 1 and values != [device]:
                self._note(f"{framework}, which runs only on {device}", name)
            return [_Fate(devices[value]) for value in values]
        if axis is None:
            if name == "task" or self._spec.tasks[task].takes(name.partition(".")[2]):
                return [_Fate(value) for value in values]
            self._note(f"the task {task}", name)
            return [_Fate(_UNSET, gone=True)] * len(values)
        fallback = _UNSET if axis.default is None else axis.default
        if axis.control(framework, device) is None:
            if values != [axis.default]:
                self._note(f"{framework} on {device}", name)
            return [_Fate(fallback, gone=True)] * len(values)
        # For a variable, null is a setting: unset. For another axis it leaves the library's default.
        kept = {
            index: _UNSET if value is None and not name.startswith("env.") else value
            for index, value in enumerate(values)
            if value is None or axis.belongs(value, device)
        }
        for index in range(len(values)):
            if index not in kept:
                self._note(f"{framework} on {device}", f"{name}={values[index]}")
        # A dropped value stands for the first that remains, so that the devices are still crossed.
        stand_in = _Fate(next(iter(kept.values()), fallback), gone=True)
        return [_Fate(kept[index]) if index in kept else stand_in for index in range(len(values))]

    def notes(self) -> tuple[str, ...]:
        return tuple(f"{phrases.listed(what, 20)} for {place}" for place, what in self._notes.items())


def _links(swept: dict[str, list[Any]], cells: list[tuple[int, list[_Fate]] | None]) -> tuple[Link, ...]:
    links: dict[frozenset[int], Link] = {}
    stride = len(cells)
    for position, (name, values) in enumerate(swept.items()):
        span, stride = stride, stride // len(values)
        axis = axes.lookup(name)
        if len(values) == 1 or not (axis.crossed if axis else name.startswith("variant.")):
            continue
        for start in (block + offset for block in range(0, len(cells), span) for offset in range(stride)):
            line = [
                cell for cell in cells[start : start + span : stride] if cell and not cell[1][position].gone
            ]
            along = {point: fates[position].value for point, fates in line}
            for a, b in crossings.pairs(list(along)):
                first, second = (None if along[point] is _UNSET else along[point] for point in (a, b))
                links.setdefault(frozenset((a, b)), Link(axis=name, values=(first, second), points=(a, b)))
    return tuple(links.values())
