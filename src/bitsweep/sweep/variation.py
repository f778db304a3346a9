"""Following up a series that was steady in its own process, and gave other bits in another.

Its smaller sizes are repeated, to find the first that varies and to keep the thresholds below that. Then two
probes each study that size, and their outputs and traces are compared.
"""

from __future__ import annotations

from dataclasses import replace

from bitsweep.method import bits, fields, parting
from bitsweep.protocol.explaining import Place
from bitsweep.protocol.journal import Varied
from bitsweep.protocol.outcomes import Ok
from bitsweep.protocol.reasons import because
from bitsweep.protocol.variation import Study, StudyRequest, VariationFacts
from bitsweep.sweep import repeating
from bitsweep.sweep.engine import Sweep


def examine(sweep: Sweep) -> None:
    state = sweep.state
    broken = (name for name, repeat in state.repeats.items() if repeat.broke and name not in state.variations)
    due = [name for name in broken if sweep.reaches(state.slot(name).hardware)]

    def smaller(name: str) -> list[int]:
        return sorted(state.observed(name).series.digests)

    repeating.repeat(sweep, {name: repeating.Order(set(smaller(name))) for name in due if smaller(name)})
    requests = {
        (name, apart): StudyRequest(
            series=name, size=state.repeats[name].broke[0][0], smaller=tuple(smaller(name)), apart=apart
        )
        for name in due
        for apart in (False, True)
    }
    outcomes = dict(sweep.ask(repeating.CAPTION, requests))
    for name in due:
        first, second = outcomes[name, False], outcomes[name, True]
        if isinstance(first, Ok) and isinstance(second, Ok):
            facts = _compare(requests[name, False].size, first.reply, second.reply)
            sweep.record(Varied(series=name, facts=facts))


def _compare(size: int, first: Study, second: Study) -> VariationFacts:
    if within := [study.within for study in (first, second) if study.within]:
        return min(within, key=lambda facts: facts.first)
    facts = VariationFacts(
        first=size, size=size, between_processes=True, place=Place(reason=because("did_not_recur"))
    )
    if differing := [
        (a, b) for a, b in zip(first.traces, second.traces, strict=False) if a.output != b.output
    ]:
        facts = replace(facts, place=parting.locate(*differing[0]))
    outputs = (fields.unpack(study.outputs) if study.outputs else [] for study in (first, second))
    changes = [change for a, b in zip(*outputs, strict=False) if (change := bits.change(a, b))]
    return replace(facts, difference=bits.combine(changes).difference) if changes else facts
