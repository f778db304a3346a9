"""Series share a line because of their facts, however those are worded."""

from dataclasses import replace

import pytest

from bitsweep.protocol.evidence import Evidence, Hint
from bitsweep.protocol.measuring import Observation
from bitsweep.results import Cause, Results, Series, Threshold
from bitsweep.text import causes, evidence, findings


def series(task, facts, verdict="not_rounding", dtype="float32"):
    threshold = Threshold(size=4, previous=3, verdict=verdict, max_eps=facts.before)
    measured = Series(
        id=task,
        task=task,
        settings={"dtype": dtype},
        status="ok",
        verdict=verdict,
        measured=((1, 8),),
        thresholds=(threshold,),
    )
    return evidence.worded(
        Observation(series=measured, evidence=replace(facts, size=4), threshold_evidence={4: facts})
    )


def results(*members):
    return Results(id="x", complete=True, hardware={}, series=members, crossings=())


def as_in_0_1_0(worded):
    return replace(worded, evidence_details={})


@pytest.mark.parametrize("stored", [lambda worded: worded, as_in_0_1_0], ids=["now", "0.1.0"])
def test_evidence_that_differs_only_in_figures_is_shown_by_its_largest(stored):
    members = [
        series("small", Evidence("keeps_its_size", before=0.25, after=0.25)),
        series("large", Evidence("keeps_its_size", before=0.5, after=0.5)),
        series("padded", Evidence("keeps_its_size", before=0.5, after=0.5, hint=Hint("padding"))),
        series("unmoved", Evidence("nothing_moved"), "undetermined", "float64"),
    ]
    lines = findings.evidence(results(*map(stored, members)), most=9)
    assert [line.partition(":")[0] for line in lines] == [
        "Not rounding, as in large",
        "Not rounding in padded",
        "Undetermined in unmoved",
    ]


def test_new_wording_does_not_regroup_evidence(monkeypatch):
    for kind in ("keeps_its_size", "partly_stays"):
        monkeypatch.setitem(evidence.SENTENCES, kind, "It stays.")
    members = [
        series("a", Evidence("keeps_its_size")),
        series("b", Evidence("partly_stays")),
    ]
    assert findings.evidence(results(*members)) == [
        f"Not rounding in {task}: at batch size 4, it stays." for task in "ab"
    ]


def test_details_that_another_release_wrote_do_not_stop_a_summary():
    worded = series("a", Evidence("signs_only"), "rounding")
    threshold = replace(worded.thresholds[0], cause=Cause(summary="Another kernel.", details={"parts": [1]}))
    later = results(replace(worded, thresholds=(threshold,), evidence_details={"kind": 7}))
    assert list(causes.entries(later)) == [["Cause at batch size 4:", "  Another kernel."]]
    assert len(findings.evidence(later)) == 1
