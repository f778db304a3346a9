"""Which series a sweep is made of, and which pairs of them are crossed, given the hardware classes so far."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from bitsweep.axes import catalog
from bitsweep.core import records
from bitsweep.method import crossings
from bitsweep.protocol.journal import HardwareClass
from bitsweep.protocol.plan import Plan, Point
from bitsweep.protocol.settings import HARDWARE


@dataclass(frozen=True)
class Slot:
    """The place of one series: a point of the plan on one hardware class, or on None if none can run it."""

    id: str
    point: Point
    hardware: str | None


class CrossedSlots(NamedTuple):
    axis: str
    values: tuple[Any, Any]
    first: Slot
    second: Slot


class Slots:
    def __init__(self, plan: Plan, classes: Mapping[str, HardwareClass]) -> None:
        self._plan = plan
        # For each point of the plan, its slots by hardware class.
        self._by_point: list[dict[str | None, Slot]] = []
        for point in plan.points:
            needs_gpu = catalog.resources(point.settings).gpu
            able: list[str | None] = [
                name for name in sorted(classes) if classes[name].hardware.gpu is not None or not needs_gpu
            ]
            self._by_point.append(
                {name: Slot(records.identify([point, name]), point, name) for name in able or [None]}
            )
        self.by_id = {slot.id: slot for by_class in self._by_point for slot in by_class.values()}

    def crossed(self) -> Iterator[CrossedSlots]:
        """Pair the slots of each link within a class, then the slots of each point across classes."""
        for link in self._plan.links:
            first, second = (self._by_point[index] for index in link.points)
            shared = [name for name in first if name in second]
            # With no class in common, one side can run nowhere, and the crossing says so.
            for name in shared or [name for name in (*first, *second) if name]:
                yield CrossedSlots(
                    link.axis, link.values, first.get(name) or first[None], second.get(name) or second[None]
                )
        for by_class in self._by_point:
            for a, b in crossings.pairs(list(by_class.values())):
                yield CrossedSlots(HARDWARE, (a.hardware, b.hardware), a, b)
