"""The cartesian product of a sweep's axes, folded into series, and the crossings to draw on it.

An axis folds where it has no meaning: with `framework=torch,numpy mkldnn=true,false` the four combinations give
three series, since both of NumPy's are the same one. So each requested value is first resolved for its task,
framework and device, and combinations that resolve alike become one point.

Then, along each axis in turn, the points that differ in that axis alone are linked. Here `mkldnn` links
torch's two points, and `framework` links each of them to NumPy's. A value that was folded is not linked along
its own axis, since nothing was changed there.
"""

from __future__ import annotations

import itertools
import json
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from bitsweep.axes import catalog
from bitsweep.core.errors import UserError
from bitsweep.method import crossings
from bitsweep.plan.spec import Spec
from bitsweep.protocol.plan import Link, Point
from bitsweep.protocol.settings import VARIABLE, VARIANT, Settings

MOST_COMBINATIONS = 200_000

_UNSET = object()


@dataclass(frozen=True)
class OnTask:
    """The task has no such keyword."""

    task: str


@dataclass(frozen=True)
class OnDevice:
    """The framework has no such axis or value on this device or, with `only`, has no other device."""

    framework: str
    device: str
    only: bool = False


Place = OnTask | OnDevice


class Folded(NamedTuple):
    """A whole axis, or one value of it, that has no meaning in some place."""

    axis: str
    value: str | None = None


@dataclass(frozen=True)
class Matrix:
    points: tuple[Point, ...]
    links: tuple[Link, ...]
    combinations: int
    excluded: int
    folded: dict[Place, list[Folded]]


@dataclass(frozen=True)
class _Resolved:
    """What becomes of one requested value on one task, framework and device."""

    value: Any
    # It has no meaning there, or belongs elsewhere, so it is not crossed along its own axis.
    folded: bool = False


class _Combination(NamedTuple):
    # Its point's index, and its resolved value of each axis.
    point: int
    values: list[_Resolved]


def expand(spec: Spec) -> Matrix:
    swept = {"task": list(spec.tasks), **spec.axes}
    combinations = math.prod(map(len, swept.values()))
    if combinations > MOST_COMBINATIONS:
        shape = " × ".join(f"{len(values):,} {name}" for name, values in swept.items() if len(values) > 1)
        raise UserError(
            f"the sweep has {combinations:,} combinations ({shape}), past the limit of {MOST_COMBINATIONS:,}"
        )
    resolver = _Resolver(spec, swept)
    points: list[Point] = []
    index_of: dict[str, int] = {}
    # In product order, with None for those that are excluded.
    combined: list[_Combination | None] = []
    for indices in itertools.product(*(range(len(values)) for values in swept.values())):
        requested = {name: swept[name][index] for name, index in zip(swept, indices, strict=True)}
        if any(all(requested.get(key) in values for key, values in rule.items()) for rule in spec.exclude):
            combined.append(None)
            continue
        table = resolver.resolve(requested["task"], requested["framework"], requested["device"])
        resolved = [column[index] for column, index in zip(table, indices, strict=True)]
        settings = {
            name: choice.value
            for name, choice in zip(swept, resolved, strict=True)
            if choice.value is not _UNSET
        }
        point = Point(task=settings.pop("task"), settings=Settings(settings))
        # As JSON, 1, 1.0 and true are three values, and a keyword may be a list.
        key = json.dumps(vars(point))
        if key not in index_of:
            index_of[key] = len(points)
            points.append(point)
        combined.append(_Combination(index_of[key], resolved))
    if not points:
        raise UserError("exclude leaves no series to run")
    return Matrix(
        points=tuple(points),
        links=_links(swept, combined),
        combinations=combinations,
        excluded=combined.count(None),
        folded=resolver.folded,
    )


class _Resolver:
    def __init__(self, spec: Spec, swept: dict[str, list[Any]]) -> None:
        self._spec = spec
        self._swept = swept
        self._tables: dict[tuple[str, str, str], list[list[_Resolved]]] = {}
        self.folded: dict[Place, list[Folded]] = {}

    def resolve(self, task: str, framework: str, requested_device: str) -> list[list[_Resolved]]:
        """Resolve every requested value, as a list for each axis."""
        device = catalog.frameworks()[framework].device(requested_device)
        if (task, framework, device) not in self._tables:
            self._tables[task, framework, device] = [
                self._column(name, task, framework, device) for name in self._swept
            ]
        return self._tables[task, framework, device]

    def _note(self, place: Place, what: Folded) -> None:
        if what not in self.folded.setdefault(place, []):
            self.folded[place].append(what)

    def _column(self, name: str, task: str, framework: str, device: str) -> list[_Resolved]:
        values = self._swept[name]
        axis = catalog.axis(name)
        if name == "device":
            declared = catalog.frameworks()[framework]
            if len(set(declared.devices.values())) == 1 and values != [device]:
                self._note(OnDevice(framework, device, only=True), Folded(name))
            return [_Resolved(declared.device(value)) for value in values]
        if axis is None:
            if name == "task" or self._spec.tasks[task].takes(name.partition(".")[2]):
                return [_Resolved(value) for value in values]
            self._note(OnTask(task), Folded(name))
            return [_Resolved(_UNSET, folded=True)] * len(values)
        fallback = _UNSET if axis.default is None else axis.default
        if catalog.control(name, framework, device) is None:
            if values != [axis.default]:
                self._note(OnDevice(framework, device), Folded(name))
            return [_Resolved(fallback, folded=True)] * len(values)
        # For a variable, null is a setting: unset. For another axis it leaves the library's default.
        kept = {
            index: _UNSET if value is None and not name.startswith(VARIABLE) else value
            for index, value in enumerate(values)
            if value is None or axis.belongs(value, device)
        }
        for index in range(len(values)):
            if index not in kept:
                self._note(OnDevice(framework, device), Folded(name, str(values[index])))
        # A dropped value stands for the first that remains, so that the devices are still crossed.
        stand_in = _Resolved(next(iter(kept.values()), fallback), folded=True)
        return [_Resolved(kept[index]) if index in kept else stand_in for index in range(len(values))]


def _links(swept: dict[str, list[Any]], combined: list[_Combination | None]) -> tuple[Link, ...]:
    """Link the points along each axis. In product order, those that differ in it alone lie a stride apart."""
    links: dict[frozenset[int], Link] = {}
    stride = len(combined)
    for position, (name, values) in enumerate(swept.items()):
        span, stride = stride, stride // len(values)
        axis = catalog.axis(name)
        if len(values) == 1 or not (axis.crossed if axis else name.startswith(VARIANT)):
            continue
        for start in (block + offset for block in range(0, len(combined), span) for offset in range(stride)):
            line = [
                entry
                for entry in combined[start : start + span : stride]
                if entry and not entry.values[position].folded
            ]
            along = {entry.point: entry.values[position].value for entry in line}
            for a, b in crossings.pairs(list(along)):
                first, second = (None if along[point] is _UNSET else along[point] for point in (a, b))
                links.setdefault(frozenset((a, b)), Link(axis=name, values=(first, second), points=(a, b)))
    return tuple(links.values())
