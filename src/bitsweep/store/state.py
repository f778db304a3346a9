"""A journal's records, added up: which series are due, and the results so far."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from bitsweep.core import ranges, records
from bitsweep.method import crossings
from bitsweep.protocol.journal import Examined, Explained, Fixed, HardwareClass, Record, Repeat
from bitsweep.protocol.measuring import Observation
from bitsweep.protocol.plan import Plan, Point
from bitsweep.results import Cause, Crossing, Hardware, Results, Series

NEEDS_GPU = "needs a GPU, and no node has one"


@dataclass(frozen=True)
class Slot:
    """A series that is due: a point of the plan on one hardware class, or on None if none can run it."""

    id: str
    point: Point
    hardware: str | None


def can_run(hardware: Hardware, point: Point) -> bool:
    return point.settings["device"] == "cpu" or hardware.gpu is not None


class SweepState:
    plan: Plan

    def __init__(self) -> None:
        self.classes: dict[str, HardwareClass] = {}
        self.observations: dict[str, Observation] = {}
        self.repeats: dict[str, Repeat] = {}
        self.examined: dict[tuple[str, str], Crossing] = {}
        self.threshold_causes: dict[str, dict[int, Cause]] = {}
        self.crossing_causes: dict[tuple[str, str], Cause] = {}
        self.fixed: dict[str, Fixed] = {}
        self._slots: list[dict[str | None, Slot]] | None = None

    def add(self, record: Record) -> None:
        if isinstance(record, Plan):
            self.plan = record
        elif isinstance(record, HardwareClass):
            self.classes[record.id] = record
            self._slots = None
        elif isinstance(record, Observation):
            self.observations[record.series.id] = record
        elif isinstance(record, Repeat):
            earlier = self.repeats.get(record.series, record)
            self.repeats[record.series] = Repeat(
                series=record.series,
                held=ranges.merge(earlier.held + record.held),
                broke=ranges.merge(earlier.broke + record.broke),
                outputs=earlier.outputs | record.outputs,
            )
        elif isinstance(record, Examined):
            self.examined[record.crossing.series] = record.crossing
        elif isinstance(record, Explained):
            self.threshold_causes.setdefault(record.series, {}).update(record.thresholds)
            if record.other and record.crossing:
                self.crossing_causes[record.series, record.other] = record.crossing
        else:
            self.fixed[record.series] = record

    def _by_point(self) -> list[dict[str | None, Slot]]:
        if self._slots is None:
            self._slots = []
            for point in self.plan.points:
                able: list[str | None] = [
                    name for name in sorted(self.classes) if can_run(self.classes[name].hardware, point)
                ]
                self._slots.append(
                    {name: Slot(records.identify([point, name]), point, name) for name in able or [None]}
                )
        return self._slots

    def slots(self) -> Iterator[Slot]:
        return (slot for by_class in self._by_point() for slot in by_class.values())

    def missing(self) -> list[Slot]:
        """The series that are still to be measured."""
        done = {name for name, observation in self.observations.items() if not observation.lost}
        return [slot for slot in self.slots() if slot.hardware and slot.id not in done]

    def series(self, name: str) -> Series:
        """A series as measured, with what later records add."""
        series = self.observations[name].series
        if name in self.repeats and self.repeats[name].broke:
            series = _unrepeatable(series, self.repeats[name].broke[0][0])
        if causes := self.threshold_causes.get(name):
            series = replace(
                series, thresholds=tuple(replace(t, cause=causes.get(t.size)) for t in series.thresholds)
            )
        if fixed := self.fixed.get(name):
            series = replace(series, remedies=fixed.held, failed_remedies=fixed.failed)
        return series

    def _finished(self) -> dict[str, Observation]:
        found = {}
        for slot in self.slots():
            if slot.id in self.observations:
                found[slot.id] = replace(self.observations[slot.id], series=self.series(slot.id))
            elif slot.hardware is None and self.classes:
                point = slot.point
                series = Series(
                    id=slot.id,
                    task=point.task,
                    settings=point.settings,
                    status="unsupported",
                    reason=NEEDS_GPU,
                )
                found[slot.id] = Observation(series=series)
        return found

    def _links(self) -> Iterator[tuple[str, tuple[object, object], Slot, Slot]]:
        by_point = self._by_point()
        for link in self.plan.links:
            first, second = (by_point[index] for index in link.points)
            for name in [name for name in first if name in second] or [
                name for name in (*first, *second) if name
            ]:
                yield link.axis, link.values, first.get(name) or first[None], second.get(name) or second[None]
        for by_class in by_point:
            for a, b in crossings.pairs(list(by_class.values())):
                yield "hardware", (a.hardware, b.hardware), a, b

    def crossings(self) -> list[Crossing]:
        return self._crossings(self._finished())

    def _crossings(self, finished: dict[str, Observation]) -> list[Crossing]:
        found = []
        for axis, values, a, b in self._links():
            if a.id in finished and b.id in finished:
                crossing = crossings.draw(axis, values, finished[a.id], finished[b.id])
                if crossing.status == "differs":
                    crossing = self.examined.get(crossing.series, crossing)
                    if cause := self.crossing_causes.get(crossing.series):
                        crossing = replace(crossing, cause=cause)
                found.append(crossing)
        return found

    def results(self) -> Results:
        finished = self._finished()
        series = tuple(observation.series for observation in finished.values())
        found = self._crossings(finished)
        pending = sum(1 for _ in self.slots()) - len(series)
        statuses = {one.status for one in series}
        examined = all(c.series in self.examined for c in found if c.status == "differs")
        plan = self.plan
        return Results(
            id=plan.id,
            name=plan.name,
            question=plan.question,
            created=plan.created,
            version=plan.version,
            complete=not pending and examined and "ok" in statuses and "failed" not in statuses,
            pending=pending,
            seed=plan.seed,
            sizes=plan.sizes,
            hardware={name: self.classes[name].hardware for name in sorted(self.classes)},
            series=series,
            crossings=tuple(found),
        )


def _unrepeatable(series: Series, size: int) -> Series:
    """A series that was steady in its own process, and gave other bits in another."""
    return replace(
        series,
        verdict="nondeterministic",
        evidence=f"Another process gave other bits for the same inputs at {series.label} {size}.",
        nondeterministic_from=size,
        thresholds=(),
        pattern=None,
        bit_classes=(),
        digests={},
        accuracy=(),
    )
