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
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from bitsweep.axes import catalog
from bitsweep.core.errors import UserError
from bitsweep.method import crossings
from bitsweep.plan import exclusion, limits
from bitsweep.plan.spec import Spec
from bitsweep.protocol.plan import Link, Point
from bitsweep.protocol.settings import VARIABLE, VARIANT, Settings

_UNSET = object()
_MOST_NAMED = 8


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


class _Resolved(NamedTuple):
    """What becomes of one requested value on one task, framework and device."""

    value: Any
    # It has no meaning there, or belongs elsewhere, so it is not crossed along its own axis.
    folded: bool = False


# What each axis comes to in the combinations of one task, framework and device, which are neighbours in product order.
_Block = list[list[_Resolved]]


def expand(spec: Spec, sizes: int) -> Matrix:
    """`sizes` is the number of cells in each series."""
    swept = {"task": list(spec.tasks), **spec.axes}
    combinations = _count(swept)
    included = exclusion.included(swept, spec.exclude)
    resolver = _Resolver(spec, swept)
    places = list(itertools.product(*(range(len(swept[name])) for name in ("task", "framework", "device"))))
    length = combinations // len(places)
    blocks: list[_Block | None] = []
    # Each combination's point, in product order, with None for those that are excluded.
    numbers: list[int | None] = []
    number_of: dict[tuple[str | None, ...], int] = {}
    rows: list[tuple[_Resolved, ...]] = []
    for start, place in zip(range(0, combinations, length), places, strict=True):
        kept = included[start : start + length]
        block = resolver.block(*place) if any(kept) else None
        blocks.append(block)
        if block is None:
            numbers += [None] * length
            continue
        keys = itertools.product(*([_key(choice.value) for choice in column] for column in block))
        for is_kept, key, row in zip(kept, keys, itertools.product(*block), strict=True):
            number = number_of.setdefault(key, len(rows)) if is_kept else None
            numbers.append(number)
            if number == len(rows):
                rows.append(row)
    if not rows:
        raise UserError("exclude leaves no series to run")
    if len(rows) * sizes > limits.MOST_CELLS:
        raise UserError(
            f"{len(rows):,} series of {sizes:,} sizes are past the limit of {limits.MOST_CELLS:,} cells"
        )
    return Matrix(
        points=_points(spec, rows),
        links=tuple(_links(swept, numbers, blocks)),
        combinations=combinations,
        excluded=numbers.count(None),
        folded={place: list(folded) for place, folded in resolver.folded.items()},
    )


def _count(swept: dict[str, list[Any]]) -> int:
    """Count the combinations, and refuse a sweep that is too large to expand."""
    several = {name: len(values) for name, values in swept.items() if len(values) > 1}
    combinations = math.prod(several.values())
    if combinations > limits.MOST_COMBINATIONS:
        shape = [f"{count:,} {name}" for name, count in several.items()]
        shown = " × ".join(shape if len(shape) <= _MOST_NAMED else [*shape[:_MOST_NAMED], "..."])
        count = f"{combinations:,}" if combinations < 10**18 else "over 10^18"
        raise UserError(
            f"the sweep has {count} combinations ({shown}), past the limit of {limits.MOST_COMBINATIONS:,}"
        )
    lengths = {name: len(name) + len(json.dumps(values)) / len(values) for name, values in swept.items()}
    if combinations * sum(lengths.values()) > limits.MOST_SETTINGS:
        raise UserError(
            f"the settings of {combinations:,} combinations are past the limit of {limits.MOST_SETTINGS:,} characters: "
            f"sweep fewer, or give the task a file's path in place of a long value (the longest is in "
            f"{max(lengths, key=lengths.__getitem__)})"
        )
    return combinations


def _key(value: Any) -> str | None:
    """As JSON, 1, 1.0 and true are three values, and a keyword may be a list."""
    return None if value is _UNSET else str(value) if type(value) is int else json.dumps(value)


def _points(spec: Spec, rows: list[tuple[_Resolved, ...]]) -> tuple[Point, ...]:
    names = list(spec.axes)
    return tuple(
        Point(
            task=task.value,
            settings=Settings(
                {name: value for name, (value, _) in zip(names, rest, strict=True) if value is not _UNSET}
            ),
        )
        for task, *rest in rows
    )


class _Resolver:
    def __init__(self, spec: Spec, swept: dict[str, list[Any]]) -> None:
        self._spec = spec
        self._swept = swept
        # Dicts, as sets that keep their order.
        self.folded: dict[Place, dict[Folded, None]] = {}

    def block(self, task_index: int, framework_index: int, device_index: int) -> _Block:
        task, framework = self._swept["task"][task_index], self._swept["framework"][framework_index]
        device = catalog.frameworks()[framework].device(self._swept["device"][device_index])
        frameworks, devices, *others = (
            self._column(name, task, framework, device) for name in self._spec.axes
        )
        return [[_Resolved(task)], [frameworks[framework_index]], [devices[device_index]], *others]

    def _note(self, place: Place, what: Folded) -> None:
        self.folded.setdefault(place, {})[what] = None

    def _column(self, name: str, task: str, framework: str, device: str) -> list[_Resolved]:
        values = self._swept[name]
        axis = catalog.axis(name)
        if name == "device":
            declared = catalog.frameworks()[framework]
            if len(set(declared.devices.values())) == 1 and values != [device]:
                self._note(OnDevice(framework, device, only=True), Folded(name))
            return [_Resolved(declared.device(value)) for value in values]
        if axis is None:
            if self._spec.tasks[task].takes(name.partition(".")[2]):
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


def _links(
    swept: dict[str, list[Any]], numbers: list[int | None], blocks: list[_Block | None]
) -> Iterator[Link]:
    """Link the points along each axis. In product order, those that differ in it alone lie a stride apart."""
    linked: set[int] = set()
    stride = total = len(numbers)
    length = total // len(blocks)
    for position, (name, values) in enumerate(swept.items()):
        span, stride = stride, stride // len(values)
        axis = catalog.axis(name)
        if len(values) == 1 or not (axis.crossed if axis else name.startswith(VARIANT)):
            continue
        # This axis's value in every combination.
        choices: list[_Resolved] = []
        for block in blocks:
            column = block[position] if block else [_Resolved(None)]
            cycle = [choice for choice in column for _ in range(min(stride, length))]
            choices += cycle * (length // len(cycle))
        for start in (first + offset for first in range(0, total, span) for offset in range(stride)):
            line = slice(start, start + span, stride)
            along = {
                point: None if value is _UNSET else value
                for point, (value, is_folded) in zip(numbers[line], choices[line], strict=True)
                if point is not None and not is_folded
            }
            for a, b in crossings.pairs(list(along)):
                if (pair := a * total + b if a < b else b * total + a) not in linked:
                    linked.add(pair)
                    yield Link(axis=name, values=(along[a], along[b]), points=(a, b))
