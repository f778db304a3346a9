"""A journal's records, added up: the facts so far, what is still due, and the results in words."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from bitsweep.axes import catalog
from bitsweep.core import ranges
from bitsweep.core.errors import unhandled
from bitsweep.core.ranges import Ranges
from bitsweep.method import blame, crossings, verdicts
from bitsweep.protocol.commands import Look, Looked, LookedAhead, Parted
from bitsweep.protocol.evidence import Evidence, EvidenceKind
from bitsweep.protocol.journal import (
    Amendment,
    CauseFacts,
    CrossingCause,
    CrossingMeasured,
    Examined,
    GpuAwaited,
    HardwareClass,
    Record,
    Repeat,
    SettingsAttempted,
    ThresholdCauses,
    TriedRemedies,
    Varied,
    WordedRemedies,
    WrappersAttempted,
)
from bitsweep.protocol.measuring import Observation
from bitsweep.protocol.plan import Plan
from bitsweep.protocol.reasons import Reason
from bitsweep.protocol.variation import VariationFacts
from bitsweep.results import Crossing, Results, Series
from bitsweep.store.slots import Slot, Slots
from bitsweep.text import commands, evidence, explanations, reasons, remedies

SeriesPair = tuple[str, str]


class SweepState:
    """Later records about a series or a crossing replace earlier ones, but for repeats, which add up.

    The passes of a sweep act on the attributes and on the methods that give facts. Only `series` and `results`
    give sentences.
    """

    plan: Plan

    def __init__(self) -> None:
        self.classes: dict[str, HardwareClass] = {}
        self.awaits_gpu = False
        self.observations: dict[str, Observation] = {}
        self.repeats: dict[str, Repeat] = {}
        self.variations: dict[str, VariationFacts] = {}
        self.looked_ahead: dict[tuple[str, Look], Looked] = {}
        self.measured_crossings: dict[SeriesPair, CrossingMeasured] = {}
        self.threshold_causes: dict[str, dict[int, CauseFacts]] = {}
        self.crossing_causes: dict[SeriesPair, CauseFacts | Parted] = {}
        self.crossing_starts: dict[SeriesPair, Examined | None] = {}
        self.wrappers_attempted: dict[str, WrappersAttempted] = {}
        self.settings_attempted: dict[str, list[SettingsAttempted]] = {}
        self.remedies: dict[str, TriedRemedies | WordedRemedies] = {}
        self._slots: Slots | None = None
        # The sides of crossings that are not rounding.
        self._in_doubt: set[str] = set()

    def add(self, record: Record) -> None:
        match record:
            case Plan():
                self.plan = record
            case Amendment():
                self._amend(record)
            case GpuAwaited():
                self.awaits_gpu = record.awaited
            case HardwareClass():
                self.classes[record.id] = record
                self._slots = None
            case Observation():
                series = replace(record.series, iterates=record.footprint.iterates)
                if series.id in self.observations and self.observations[series.id].lost:
                    self._forget(series.id)
                self.observations[series.id] = replace(record, series=series)
            case Repeat():
                earlier = self.repeats.get(record.series, record)
                self.repeats[record.series] = replace(
                    record,
                    held=ranges.merge(earlier.held + record.held),
                    broke=ranges.merge(earlier.broke + record.broke),
                    outputs=earlier.outputs | record.outputs,
                    answers=tuple(dict.fromkeys(earlier.answers + record.answers)),
                )
            case Varied():
                self.variations[record.series] = record.facts
            case LookedAhead():
                self.looked_ahead[record.series, record.look] = record.looked
            case CrossingMeasured():
                self.measured_crossings[record.crossing.series] = record
                if record.crossing.verdict == "not_rounding":
                    self._in_doubt.update(record.crossing.series)
            case ThresholdCauses():
                self.threshold_causes.setdefault(record.series, {}).update(record.causes)
            case CrossingCause():
                self.crossing_causes[record.series] = record.cause
                self.crossing_starts[record.series] = record.start
            case WrappersAttempted():
                self.wrappers_attempted[record.series] = record
                made = self.settings_attempted.get(record.series, [])
                self.settings_attempted[record.series] = [e for e in made if e.ahead_of == record.symptoms]
            case SettingsAttempted():
                self.settings_attempted.setdefault(record.series, []).append(record)
            case TriedRemedies() | WordedRemedies():
                self.remedies[record.series] = record
            case _:
                raise unhandled(record)

    def _amend(self, amendment: Amendment) -> None:
        self.plan = replace(self.plan, cluster=self.plan.cluster | amendment.cluster)
        if amendment.timeout is not None:
            config = re.sub(r"(?m)^timeout: .*", f"timeout: {amendment.timeout}", self.plan.config)
            self.plan = replace(self.plan, timeout=amendment.timeout, config=config)
        for name in self.observations.keys() & amendment.retry:
            self.observations[name] = replace(self.observations[name], lost=True)

    def _forget(self, name: str) -> None:
        """Drop what later passes learnt of a failed series, which has been measured again. It was in no crossing."""
        learnt = self.repeats, self.variations, self.threshold_causes, self.wrappers_attempted, self.remedies
        for by_series in learnt:
            by_series.pop(name, None)

    # Facts

    def _all_slots(self) -> Slots:
        self._slots = self._slots or Slots(self.plan, self.classes)
        return self._slots

    def slots(self) -> Iterator[Slot]:
        return iter(self._all_slots().by_id.values())

    def slot(self, name: str) -> Slot:
        return self._all_slots().by_id[name]

    def is_offline(self, name: str) -> bool:
        """Tell whether a series was measured on a machine that cannot join."""
        hardware = self.slot(name).hardware
        return hardware is not None and self.classes[hardware].offline

    def failed(self) -> list[str]:
        """List the series that failed and could be measured again."""
        return [
            slot.id
            for slot in self.slots()
            if slot.id in self.observations
            and self.observations[slot.id].series.status == "failed"
            and not self.is_offline(slot.id)
        ]

    def missing(self) -> list[Slot]:
        """List the series that are still to be measured."""
        done = {name for name, observation in self.observations.items() if not observation.lost}
        return [slot for slot in self.slots() if slot.hardware and slot.id not in done]

    def observed(self, name: str) -> Observation:
        """Give a series as it was measured, unless another process has since given other bits for it."""
        observation, repeat = self.observations[name], self.repeats.get(name)
        if not (repeat and repeat.broke):
            return observation
        size = repeat.broke[0][0]
        unstudied = VariationFacts(first=size, size=size, between_processes=True)
        return _unrepeatable(observation, self.variations.get(name, unstudied))

    def finished(self) -> dict[str, Observation]:
        """Give every series that has run, or that no hardware class can run, in the plan's order."""
        observations = {}
        for slot in self.slots():
            if slot.id in self.observations:
                observations[slot.id] = self.observed(slot.id)
            elif slot.hardware is None and self.classes and not self.awaits_gpu:
                task, settings = slot.point.task, dict(slot.point.settings)
                series = Series(id=slot.id, task=task, settings=settings, status="unsupported")
                observations[slot.id] = Observation(series=series)
        return observations

    def _drawn(self, finished: dict[str, Observation]) -> Iterator[crossings.Drawn]:
        for axis, values, first, second in self._all_slots().crossed():
            if first.id in finished and second.id in finished:
                drawn = crossings.draw(axis, values, finished[first.id], finished[second.id])
                measured = self.measured_crossings.get(drawn.crossing.series)
                if drawn.crossing.status == "differs" and measured:
                    drawn = crossings.Drawn(
                        replace(measured.crossing, blamed=blame.is_blamed(measured.crossing))
                    )
                yield drawn

    def differing_crossings(self) -> list[Crossing]:
        """List the crossings that differ, with what the second pass has measured of them."""
        return [
            drawn.crossing for drawn in self._drawn(self.finished()) if drawn.crossing.status == "differs"
        ]

    def unsettled_crossings(self) -> list[Crossing]:
        """List the crossings that the second pass is due for, as the first pass left them."""
        finished = self.finished()
        return [
            crossings.draw(
                crossing.axis, crossing.values, *(finished[name] for name in crossing.series)
            ).crossing
            for crossing in self.differing_crossings()
            if not self._is_settled(crossing)
        ]

    def _is_settled(self, crossing: Crossing) -> bool:
        measured = self.measured_crossings.get(crossing.series)
        return measured is not None and measured.failure is None

    def needs_own_repeat(self, series: Series) -> bool:
        """Tell whether a series' settings let its bits vary by process, and no repeat has yet checked them."""
        repeat = self.repeats.get(series.id)
        checked = series.command or (
            repeat and (repeat.held or repeat.broke)
        )  # A command runs twice at once.
        in_force = series.settings | series.effective  # A task may have set it itself.
        return bool(series.digests) and not checked and catalog.varies_by_process(in_force)

    def _failed_own_repeat(self, series: Series) -> Reason | None:
        repeat = self.repeats.get(series.id)
        return repeat.failure if repeat and repeat.failure and self.needs_own_repeat(series) else None

    # Words

    def series(self, name: str) -> Series:
        """Give a series as results.json has it, with what later records add."""
        series = evidence.worded(self.observed(name))
        if name in self._in_doubt:
            series = verdicts.without_own_reference(series)
        if failure := self._failed_own_repeat(series):
            series = replace(series, reason=reasons.not_repeated(failure, series.label))
        if causes := self.threshold_causes.get(name):
            thresholds = tuple(
                replace(t, cause=explanations.of_threshold(causes[t.size], t, series.label))
                if t.size in causes
                else t
                for t in series.thresholds
            )
            series = replace(series, thresholds=thresholds)
        if name in self.remedies:
            held, failed = remedies.worded(self.remedies[name], series)
            series = replace(series, remedies=held, failed_remedies=failed)
        return series

    def _crossing(self, drawn: crossings.Drawn, finished: dict[str, Observation]) -> Crossing:
        crossing = drawn.crossing
        if crossing.status != "differs":
            return replace(crossing, reason=reasons.clause(drawn.reason)) if drawn.reason else crossing
        sides = [finished[name].series for name in crossing.series]
        measured = self.measured_crossings.get(crossing.series)
        repeats = [] if crossing.repeated else [self.repeats.get(name) for name in crossing.series]
        if failure := next(
            (record.failure for record in (measured, *repeats) if record and record.failure), None
        ):
            crossing = replace(crossing, reason=reasons.not_repeated(failure, sides[0].label))
        facts = self.crossing_causes.get(crossing.series)
        if measured and measured.evidence:
            of_operator = isinstance(facts, Parted) and facts.replay == replace(measured.evidence, size=None)
            crossing = replace(
                crossing, evidence=evidence.of_crossing(measured.evidence, sides[0].label, of_operator)
            )
        if isinstance(facts, Parted):
            crossing = replace(crossing, cause=commands.of_crossing(facts, crossing, sides))
        elif facts:
            start = self.crossing_starts[crossing.series]
            crossing = replace(crossing, cause=explanations.of_crossing(facts, crossing, sides, start))
        return crossing

    def results(self) -> Results:
        finished = self.finished()
        every_series = tuple(
            self.series(name)
            if name in self.observations
            else replace(observation.series, reason=reasons.NEEDS_GPU)
            for name, observation in finished.items()
        )
        every_crossing = tuple(self._crossing(drawn, finished) for drawn in self._drawn(finished))
        pending = len(self._all_slots().by_id) - len(every_series)
        statuses = {series.status for series in every_series}
        settled = all(
            self._is_settled(crossing) for crossing in every_crossing if crossing.status == "differs"
        )
        repeated = not any(map(self._failed_own_repeat, every_series))
        plan = self.plan
        return Results(
            id=plan.id,
            name=plan.name,
            question=plan.question,
            created=plan.created,
            version=plan.version,
            complete=not pending and settled and repeated and "ok" in statuses and "failed" not in statuses,
            pending=pending,
            seed=plan.seed,
            sizes=_steps_taken(every_series) if plan.command else plan.sizes,
            hardware={name: self.classes[name].hardware for name in sorted(self.classes)},
            series=every_series,
            crossings=every_crossing,
        )


def _steps_taken(every_series: tuple[Series, ...]) -> Ranges:
    """A command runs to its end, so its sizes are known only afterwards."""
    return ranges.span(
        1, max((series.measured[-1][1] for series in every_series if series.measured), default=1)
    )


def _unrepeatable(observation: Observation, facts: VariationFacts) -> Observation:
    """Withdraw a series' findings from the size at which another process gave other bits for it."""
    series, first = observation.series, facts.first
    below = ranges.span(1, first - 1) if first > 1 else ranges.EMPTY
    series = replace(
        series,
        verdict="nondeterministic",
        nondeterministic_from=first,
        thresholds=tuple(threshold for threshold in series.thresholds if threshold.size < first),
        pattern=series.pattern if series.pattern and series.pattern.last < first else None,
        bit_classes=tuple(filter(None, (ranges.common(sizes, below) for sizes in series.bit_classes))),
        digests={size: digest for size, digest in series.digests.items() if size < first},
        accuracy=(),
    )
    kind: EvidenceKind = "process_does_not_repeat" if facts.between_processes else "call_does_not_repeat"
    return replace(observation, series=series, evidence=Evidence(kind, size=first), variation=facts)
