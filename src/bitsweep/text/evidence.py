"""The evidence for a verdict, in words."""

from __future__ import annotations

from dataclasses import replace

from bitsweep.protocol.evidence import Evidence, EvidenceKind, Hint, HintKind
from bitsweep.protocol.measuring import Observation
from bitsweep.results import Series
from bitsweep.text import details, phrases
from bitsweep.text.details import EvidenceDetails

SENTENCES: dict[EvidenceKind, str] = {
    "vanishes": "The difference vanishes in float64.",
    "shrinks": "The difference shrinks from {before:.2g} to {after:.2g} in float64.",
    "nonfinite_vanishes": "In float64, NaNs and infinities no longer differ.",
    "keeps_its_size": "The difference keeps its size in float64 ({before:.2g}, then {after:.2g}).",
    "partly_stays": "Of a difference of {before:.2g}, {after:.2g} stays in float64 and is not noise.",
    "survives_nudging": "The difference, {after:.2g}, stays the same when the inputs move a little, and "
    "rounding would not.",
    "no_wider_type": "It runs in float64 already, so no wider run can show that it is rounding.",
    "keeps_own_types": "It could not be run in float64: a compiled kernel or another program keeps its own types.",
    "widening_raised": "It could not be run in float64: {detail}.",
    "cannot_be_nudged": "A difference of {after:.2g} stays in float64, and the inputs cannot be moved to show "
    "whether it is noise.",
    "stays_but_moves": "A difference of {after:.2g} stays in float64, but changes when the inputs barely do, "
    "as after a tie or a cast that could not be widened.",
    "integer_flips": "An integer output flips here and not in float64, so a near tie decides it.",
    "choice_flips": "The choice made by `{detail}` flips here and not in float64, so a near tie decides it.",
    "signs_only": "Only signs of zero or NaN payloads differ, in float64 too.",
    "call_does_not_repeat": "The same call gave other bits when it was repeated at {label} {size}.",
    "process_does_not_repeat": "Another process gave other bits for the same inputs at {label} {size}.",
    "one_size": "Only one size ran, so there was nothing to compare it with.",
    "empty_output": "The output is empty or all NaN, so its agreeing shows nothing.",
}
HINTS: dict[HintKind, str] = {
    "no_running_statistics": "{layer} keeps no running statistics, so it uses the batch's",
    "batch_norm_in_training": "{layer} is in training mode; call eval()",
    "dropout_in_training": "{layer} is in training mode, where dropout is on; call eval()",
    "padding": "what the size adds reaches the result; if that is padding, check for a missing attention mask",
    "mixes_rows": "an operation mixes the rows of a batch",
}


def worded(observation: Observation) -> Series:
    """Give the series with its evidence in words. One from a format-1 journal has the words already."""
    series, evidence = observation.series, observation.evidence
    if evidence is None:
        return series
    thresholds = tuple(
        replace(threshold, evidence=_sentence(observation.threshold_evidence[threshold.size], series.label))
        for threshold in series.thresholds
    )
    text = _sentence(evidence, series.label)
    # Having no wider type is true at every size, and not repeating names its own.
    if thresholds and series.nondeterministic_from is None and evidence.kind != "no_wider_type":
        text = f"At {series.label} {evidence.size}, {phrases.lower(text)}"
    return replace(
        series,
        thresholds=thresholds,
        evidence=text + _likely_cause(evidence.hint),
        evidence_details=details.written(_details(evidence)),
    )


def _details(evidence: Evidence) -> EvidenceDetails:
    facts = EvidenceDetails(kind=evidence.kind, detail=evidence.detail)
    if hint := evidence.hint:
        return replace(facts, hint=hint.kind, layer_class=hint.layer_class, layer=hint.layer or None)
    return facts


def _sentence(evidence: Evidence, label: str) -> str:
    return SENTENCES[evidence.kind].format(label=label, **vars(evidence))


def _likely_cause(hint: Hint | None) -> str:
    if hint is None:
        return ""
    layer = f"{hint.layer_class} `{hint.layer}`" if hint.layer else hint.layer_class
    return f" Likely cause: {HINTS[hint.kind].format(layer=layer)}."
