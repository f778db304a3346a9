"""Every kind of fact has its words, and they can be filled in."""

import string
import subprocess
import sys
from typing import get_args

import pytest

from bitsweep.method.compare import Doubt, Unknown
from bitsweep.protocol.evidence import Evidence, EvidenceKind, Hint, HintKind
from bitsweep.protocol.measuring import Observation
from bitsweep.protocol.reasons import Reason, ReasonKind
from bitsweep.results import Series
from bitsweep.text import comparison, evidence, reasons

VALUES = {"terms": 1000, "most": 1000, "slowdown": 2.5, "setting": {"threads": 2}, "others": [("threads", 2)]}


@pytest.mark.parametrize(
    ("kinds", "words"),
    [
        (ReasonKind, reasons.CLAUSES),
        (EvidenceKind, evidence.SENTENCES),
        (HintKind, evidence.HINTS),
        (Doubt, comparison.DOUBTS),
        (Unknown, comparison.UNKNOWNS),
    ],
    ids=["reasons", "evidence", "hints", "doubts", "unknowns"],
)
def test_each_kind_has_words_of_its_own(kinds, words):
    assert set(words) == set(get_args(kinds))
    assert len(set(filter(None, words.values()))) == len(words)


@pytest.mark.parametrize("kind", get_args(ReasonKind))
def test_a_reason_is_a_clause(kind):
    names = {name for _, name, _, _ in string.Formatter().parse(reasons.CLAUSES[kind])} - {None, "at"}
    clause = reasons.clause(Reason(kind, {name: VALUES.get(name, name) for name in names}))
    assert clause[0].islower()
    assert not clause.endswith(".")
    assert "{" not in clause


@pytest.mark.parametrize("kind", get_args(EvidenceKind))
def test_evidence_is_a_sentence_with_any_hint(kind):
    series = Series(id="a", task="t", settings={}, status="ok")
    for hint in (None, *(Hint(name, "Dropout", "drop") for name in get_args(HintKind))):
        nudge = 0.01 if kind == "step_redrawn" else None
        facts = Evidence(kind, before=0.5, after=0.25, detail="topk", size=4, hint=hint, nudge=nudge)
        sentence = evidence.worded(Observation(series=series, evidence=facts)).evidence
        assert (sentence[0].isupper(), sentence[-1], "Likely cause" in sentence) == (True, ".", bool(hint))
        assert "None" not in sentence


def test_wording_needs_none_of_the_drivers_libraries():
    code = """
import importlib, pkgutil, sys, bitsweep.text
for module in pkgutil.iter_modules(bitsweep.text.__path__, "bitsweep.text."):
    importlib.import_module(module.name)
print(*sys.modules)
"""
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "bitsweep.text.findings" in loaded
    assert not loaded & {"rich", "jinja2", "typer", "yaml", "ray", "hydra", "mlflow"}
