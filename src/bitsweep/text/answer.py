"""The answer that every view of a sweep opens with: what changes, and whether to worry."""

from __future__ import annotations

from typing import NamedTuple

from bitsweep.method import crowds
from bitsweep.results import Results, Series
from bitsweep.text import (
    accuracy,
    command_answer,
    command_runs,
    concern,
    culprits,
    effects,
    findings,
    labels,
    outlines,
    phrases,
    variation,
)
from bitsweep.text.findings import grouped
from bitsweep.text.groups import GroupNamer

_MOST_TASKS = 3


class Answer(NamedTuple):
    """Each part is a list of paragraphs."""

    changes: list[str]
    worry: list[str]
    # Further evidence, and what was measured less fully than asked. They follow the table.
    notes: list[str]


def of(results: Results) -> Answer:
    ran = findings.measured(results)
    own = [each for series in ran for each in concern.of_series(series)]
    crossed = concern.of_crossings(results)
    evidence = [findings.evidence(results, ordinary=False), effects.evidence(results)]
    first, second = reversed(evidence) if concern.worst(crossed) > concern.worst(own) else evidence
    # The reason for a verdict is part of the answer only where it is a bad one.
    leading = 1 if concern.worst([*own, *crossed]) >= concern.Level.UNDETERMINED else 0
    if command_runs.is_command(results):
        changes = [*command_answer.changes(results), " ".join(_unfinished(results))]
        worry = command_answer.worry(results, [*own, *crossed])
    else:
        changes = [
            " ".join([*_changes(results, ran), *_unfinished(results)]),
            " ".join(culprits.sentences(results)),
        ]
        worry = concern.words([*own, *crossed])
    return Answer(
        changes=[*filter(None, changes), *accuracy.leading(results)],
        worry=[*filter(None, [worry]), *first[:leading]],
        notes=[*first[leading:], *second, *findings.caveats(results), *accuracy.failed_references(results)],
    )


def paragraphs(results: Results) -> list[str]:
    answer = of(results)
    return [*answer.changes, *answer.worry]


def _changes(results: Results, ran: list[Series]) -> list[str]:
    if not ran:
        return ["Nothing ran, so there is no finding."]
    varying = findings.label_of(series for series in ran if series.nondeterministic_from is not None)
    sentences = [
        *variation.sentences(results, ran, varying),
        *_with_size(ran),
        *_steady_fields(ran),
        *_with_settings(results, ran),
    ]
    if sentences:
        return sentences
    if all(series.verdict == "not_compared" for series in ran) and not results.crossings:
        return [
            "Nothing was compared: these outputs depend on the size, so sweep a setting, such as threads=1,2."
        ]
    return ["Nothing could be compared."]


def _unfinished(results: Results) -> list[str]:
    planned = len(results.series) + results.pending
    sentences = []
    if failed := sum(series.status == "failed" for series in results.series):
        sentences.append("The task failed." if planned == 1 else f"{failed:,} of {planned:,} series failed.")
    if results.pending:
        sentences.append(f"This is incomplete: {results.pending:,} of {planned:,} series did not run yet.")
    return sentences


def _with_size(ran: list[Series]) -> list[str]:
    compared = [series for series in ran if series.thresholds or series.verdict == "no_change"]
    changing = [series for series in compared if series.thresholds]
    if not compared:
        return []
    if not changing:
        size = labels.the(findings.label_of(compared))
        return [f"No bits change with {size}{_which(compared, ran)}, at the sizes and inputs measured."]
    label = findings.label_of(changing)
    by_task = grouped(changing, lambda series: series.task)
    tasks = len({series.task for series in ran})
    if len({(series.label, findings.changes(series)) for series in changing}) == 1:
        fields = phrases.changed_fields(changing[0].thresholds)
        where = outlines.of_thresholds(changing[0]).words(label)
        return [f"Bits{fields and ' of '}{fields} change at {where}{_which(changing, ran)}."]
    start = f"Bits change with {labels.the(label)}"
    if tasks == 1:
        return [f"{start}, {_first(changing)}{_which(changing, ran)}."]
    if len(by_task) > _MOST_TASKS:
        return [f"{start} in {len(by_task):,} of {tasks:,} tasks, {_first(changing)}."]
    is_partial = any(series.task in by_task and not series.thresholds for series in ran)
    own = "; ".join(f"in {task}, {_first(group)}" for task, group in by_task.items())
    return [f"{start}{' under some settings' * is_partial}: {own}."]


def _steady_fields(ran: list[Series]) -> list[str]:
    """Name the tokens, labels and texts that stay as they are while the floats beside them change."""
    changing = [series for series in ran if series.thresholds]
    # In a crowd of changes, most are measured on one trial alone.
    is_sure = all(
        series.nondeterministic_from is None and len(series.thresholds) <= crowds.THOROUGH_FIRST
        for series in ran
    )
    changed = {name for series in changing for threshold in series.thresholds for name in threshold.fields}
    discrete = (name for series in changing if series.output for name in series.output.discrete)
    steady = dict.fromkeys(name for name in discrete if name not in changed)
    if not (steady and is_sure):
        return []
    return [f"Those of {phrases.listed(steady, phrases.MOST_FIELDS)} do not, on the inputs measured."]


def _which(group: list[Series], ran: list[Series]) -> str:
    """Name a group. It is never named by the rest, since not all of those need have been compared."""
    return "" if len(group) == len(ran) else f", for {GroupNamer(ran).name(group)}"


def _first(changing: list[Series]) -> str:
    where = phrases.first_at(series.thresholds[0].size for series in changing)
    is_exact = all(series.thresholds[0].previous + 1 == series.thresholds[0].size for series in changing)
    return where + " among those measured" * (not is_exact)


def _with_settings(results: Results, ran: list[Series]) -> list[str]:
    by_axis = grouped(results.crossings, lambda crossing: crossing.axis)
    blamed = [axis for axis, crossings in by_axis.items() if any(crossing.blamed for crossing in crossings)]
    differing = [axis for axis, own in by_axis.items() if any(c.status == "differs" for c in own)]
    harmless = effects.harmless(results)
    sentences = []
    if blamed:
        places = {outlines.of_crossing(crossing) for crossing in results.crossings if crossing.blamed}
        sides = {name for crossing in results.crossings if crossing.blamed for name in crossing.series}
        label = findings.label_of(series for series in ran if series.id in sides)
        where = f" at {places.pop().words(label)}" if len(places) == 1 else ""
        sentences.append(f"Changing {phrases.listed(blamed, 12, 'or')} changes bits{where}.")
    elif differing:
        sentences.append(
            f"Bits differ across {phrases.listed(differing, 12)}, though no single setting can be blamed."
        )
    return sentences + [f"No change was seen with {phrases.listed(harmless, 12)}."] * bool(harmless)
