"""The evidence for a verdict, in words."""

from __future__ import annotations

from dataclasses import replace

from bitsweep.protocol.evidence import Evidence, EvidenceKind, Hint, HintKind
from bitsweep.protocol.measuring import Observation
from bitsweep.protocol.variation import VariationFacts
from bitsweep.results import Series, Variation
from bitsweep.text import commands, details, explanations, labels, phrases
from bitsweep.text.details import EvidenceDetails

SENTENCES: dict[EvidenceKind, str] = {
    "signs_only": "Only signs of zero or NaN payloads differ: every value is equal.",
    "same_values": "The values are equal, and only their type differs.",
    "last_place": "The difference{of} stays when the inputs move, but only in the last bits, as when a constant is "
    "rounded in two ways.",
    "absorbed": "The difference{of} stays when the inputs move, but is far less than their last bits are worth, as when "
    "a small term is lost beside large ones.",
    "own_copies": "Each side has its own copy of the weights, and the difference{of} is no larger than rounding a "
    "copy makes it.",
    "redrawn": "The difference{of} changes at random {nudged}, as rounding does.",
    "vanishes": "The difference vanishes in float64.",
    "shrinks": "The difference shrinks from {before:.2g} to {after:.2g} in float64.",
    "truncates": "One side keeps far fewer bits than its type has, and the part of the difference{of} that stays when "
    "the inputs move is no more than cutting bits off gives.",
    "accumulates": "The difference{of}, {before:.2g}, is the rounding of a long sum whose errors add up: it changes "
    "at random once the terms' signs are mixed, or the CPU rounds in another direction.",
    "near_tie": "A near tie decides {choice}: it no longer flips {nudged}.",
    "overflows": "The NaNs or infinities{of} differ through overflow or underflow: they are gone in a wider type, or on "
    "inputs of another scale.",
    "amplified": "An ill-conditioned step blows rounding up to the size of the output, so this is not harmless: the "
    "difference{of} changes at random {nudged}.",
    "close_call": "The difference{of} goes {nudged}, and not before. That fits a near tie in a half type, and also a "
    "small error of logic. To settle it, return the floats that the choice is made from.",
    "nothing_moved": "No nudge is known to reach the values{of} that differ{elsewhere}, and no float64 run does. To "
    "settle it, pass the floats that they are computed from as arguments.",
    "cannot_be_varied": "This kind of workload cannot be run in float64 or on other inputs, which would settle it.",
    "too_large_to_fetch": "The outputs were not at hand to compare: they are too large, or on a machine that cannot "
    "be asked. To settle it, sweep a smaller size at which they differ.",
    "cannot_be_asked": "One side is on a machine that cannot be asked for more experiments. To settle it, join that "
    "machine to the cluster.",
    "one_size": "Only one size ran, so there was nothing to compare it with.",
    "empty_output": "The output is empty or all NaN, so its agreeing shows nothing.",
    "nothing_is_rounded": "The values{of} differ, though neither side rounded anything.",
    "flip_stays": "The same entries{of} differ however the inputs are nudged, so no near tie decides them.",
    "scores_differ": "The scores that `argmax` chooses from differ in float64 too, so the flip is not rounding's alone.",
    "survives_nudging": "The difference{of} stays the same when the inputs move a little, and rounding would not.",
    "partly_stays": "Of a difference of {before:.2g}, {after:.2g} stays in float64 and is not noise.",
    "keeps_its_size": "The difference keeps its size in float64 ({before:.2g}, then {after:.2g}), and stays the same "
    "when the inputs move a little.",
    "only_in_narrow_type": "The difference{of} stays the same when the inputs move a little, and rounding would not. "
    "It is gone in float64, so look at code that runs only in {detail}.",
    "other_rows": "A row{of} moves by far more than rounding when only the other rows change, as when they set a scale.",
    "nonfinite_stays": "Some NaNs or infinities{of} are on one side only, and stay there when the inputs move.",
    "shape_changes": "The {shapes}.",
    "step_redrawn": "The difference in the {quantity} changes at random when the weights move by {nudge:.1g} of "
    "themselves, as rounding does.",
    "step_unclear": "The difference in the {quantity} changes in part when the weights move, which fits neither rounding "
    "nor a bug. To settle it, "
    "have the script compute in float64.",
    "step_unmoved": "Moving the weights did not show whether the difference in the {quantity} is noise. To settle it, "
    "have the script compute in float64.",
    "step_too_large": "The difference in the {quantity}, {before:.2g} of their size, changes when the weights move, but "
    "is far more than rounding alone gives. That fits a near tie, and also a bug. To settle it, "
    "have the script compute in float64.",
    "step_not_lined_up": "The sides hold their weights under other names or in other pieces, which cannot be compared. "
    "To settle it, give both the same names, and no shards.",
    "step_other_weights": "Only one side's optimizer holds `{detail}`. That is a bug, unless another optimizer steps it. "
    "To settle it, give both sides the same optimizers.",
    "step_other_outputs": "The sides' modules return other shapes, which cannot be compared. To settle it, write the "
    "model as a task, which is compared row by row.",
    "files_agree": "The steps differ, and yet the arrays under {{out}} are equal, so the sides may only arrange their work "
    "in other ways. To settle it, save all that matters there.",
    "files_far_off": "The steps part by rounding, but `{detail}` differs by {before:.2g}, which is far more than they do. "
    "To settle it, look at the code that computes that entry.",
    "other_files": "What both sides write is equal, and one writes more. To settle it, have both write the same files.",
    "step_not_seen": "The values that were sampled from the step are equal, or could not be fetched. To settle it, "
    "sweep a smaller model.",
    "step_nonfinite": "The {quantity} hold NaNs or infinities on one side only. That fits an overflow, and also a bug. "
    "To settle it, "
    "have the script compute in float64.",
    "other_number": "An operator takes another number on each side, though what that does here is no more than "
    "rounding. To settle it, make the numbers equal.",
    "gap_leaps": "The gap grows about {before:.0e} times in one step, though it began as rounding. That fits a near tie, "
    "and also a bug. To settle it, "
    "have the script compute in float64.",
    "later_length": "One run has ended and the other goes on, though they parted by rounding. To settle it, look at "
    "what ends the run.",
    "only_files": "Only the files that it wrote could be compared. To settle it, write the computation as a task, "
    "which can be run in float64 and on other inputs.",
    "step_stays": "The difference in the {quantity}{of_weight} stays the same when the weights move a little, and "
    "rounding would not.",
    "other_scale": "The {quantity}{of_weight} on the second side are {before:.4g} times those on the first: that is a "
    "wrong scale, and no rounding.",
    "other_start": "The values{of_weight} differ before the step by {before:.2g} of their size, which is no rounding.",
    "other_length": "One run has ended, and the other goes on.",
    "call_does_not_repeat": "The same call gave other bits when it was repeated at {at}.",
    "process_does_not_repeat": "Another process gave other bits for the same inputs at {at}.",
}
HINTS: dict[HintKind, str] = {
    "no_running_statistics": "{layer} keeps no running statistics, so it uses the batch's",
    "batch_norm_in_training": "{layer} is in training mode; call eval()",
    "dropout_in_training": "{layer} is in training mode, where dropout is on; call eval()",
    "padding": "{added} reaches the result{operator}",
    "padding_in_attention": "{added} reaches the result{operator}; check for a missing attention mask",
    "mixes_rows": "an operation mixes the rows of a batch",
}
_SEEDS = {
    True: " A seed is missing: with the generators seeded {when}, the bits repeat.",
    False: " Seeding the global generators does not stop it.",
    None: "",
}


def worded(observation: Observation) -> Series:
    """Give the series with its evidence in words. One from a format-1 journal has the words already."""
    series, evidence = observation.series, observation.evidence
    if evidence is None:
        return series
    known = observation.threshold_evidence
    thresholds = tuple(
        replace(t, evidence=_sentence(known[t.size], series.label)) if t.size in known else t
        for t in series.thresholds
    )
    text, variation = _sentence(evidence, series.label), None
    if facts := observation.variation:
        if series.command:
            text = "Another run gave other bits" + f" from step {evidence.size:,}" * (not facts.files) + "."
        variation = _variation(facts, series)
        is_told = bool(variation.operator or facts.origin or facts.files)
        text += f" {variation.cause.summary}" * is_told if variation.cause else ""
        text += _SEEDS[facts.seed_missing].format(
            when="at the start" if series.command else "before each call"
        )
    elif thresholds:
        text = f"At {labels.at(series.label, evidence.size)}, {phrases.lower(text)}"
    return replace(
        series,
        thresholds=thresholds,
        variation=variation,
        evidence=text + _likely_cause(evidence.hint, series.label),
        evidence_details=details.written(_details(evidence)),
    )


def of_crossing(evidence: Evidence, label: str, of_operator: bool = False) -> str:
    """With `of_operator`, the experiments were made on one operator of a command."""
    text = _sentence(evidence, label)
    if of_operator:
        text = f"The first operator that differs was run again on its own inputs. {text}"
    return text if evidence.size is None else f"At {labels.at(label, evidence.size)}, {phrases.lower(text)}"


def _variation(facts: VariationFacts, series: Series) -> Variation:
    place, origin = facts.place, facts.origin
    step = (
        place.step if place.inputs_agree else origin.step if origin and origin.kind == "arithmetic" else None
    )
    return Variation(
        **vars(facts.difference),
        size=facts.size,
        between_processes=facts.between_processes,
        seed_missing=facts.seed_missing,
        operator=step.operator if step else None,
        cause=commands.of_variation(facts, series.command.ranks > 1)
        if series.command
        else explanations.of_variation(place),
    )


def _details(evidence: Evidence) -> EvidenceDetails:
    facts = EvidenceDetails(kind=evidence.kind, detail=evidence.detail)
    if hint := evidence.hint:
        return replace(facts, hint=hint.kind, layer_class=hint.layer_class, layer=hint.layer or None)
    return facts


def _sentence(evidence: Evidence, label: str) -> str:
    named = evidence.field if evidence.field != "output" else None
    words = {
        "of": f" in `{named}`" if named else "",
        "nudged": f"when the inputs move by {evidence.nudge:.1g} of themselves"
        if evidence.nudge
        else "when the CPU rounds in another direction",
        "choice": f"the choice made by `{evidence.detail}`" if evidence.detail else f"`{named or 'output'}`",
        "quantity": commands.QUANTITIES.get(evidence.field or "", "values"),
        "of_weight": f" of `{evidence.detail}`" if evidence.detail else "",
        "elsewhere": ", since the work ran in another process" if evidence.detail else "",
        "shapes": phrases.shapes(evidence.shapes, named) if evidence.shapes else "",
    }
    text = SENTENCES[evidence.kind].format(at=labels.at(label, evidence.size), **vars(evidence) | words)
    if evidence.fits:
        return f"{text} One side's values all fit in {evidence.fits}."
    if evidence.narrower:
        return f"{text} Part of the work is done in {evidence.narrower}."
    return (
        f"{text} It is as large as rounding to {evidence.resembles} would make it."
        if evidence.resembles
        else text
    )


def _likely_cause(hint: Hint | None, label: str) -> str:
    if hint is None:
        return ""
    cause = HINTS[hint.kind].format(
        layer=f"{hint.layer_class} `{hint.layer}`" if hint.layer else hint.layer_class,
        added="padding" if "pad" in label.lower() else f"what a larger {labels.noun(label)} adds",
        operator=f" in `{hint.operator}`" if hint.operator else "",
    )
    return f" Likely cause: {cause}."
