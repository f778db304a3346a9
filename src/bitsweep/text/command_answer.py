"""The first lines of the answer, where the task is a command: where its runs part, or how far they agree."""

from __future__ import annotations

from bitsweep.results import Results, Series
from bitsweep.text import command_runs, concern, effects, findings, partings, phrases, variation
from bitsweep.text.effects import Effect
from bitsweep.text.findings import grouped
from bitsweep.text.groups import GroupNamer

_MOST_PARTINGS = 2
_JUDGED = "Not every later step is judged, so a small fault at one can hide behind rounding."


def changes(results: Results) -> list[str]:
    """Give a paragraph for each of the worst partings, and one for all else that was found."""
    ran = findings.measured(results)
    parted = [effect for effect in effects.of(results) if effect.differing]
    parted.sort(key=lambda effect: (-effect.level, effect.crossings[0].differs[0][0]))
    more = len(parted[_MOST_PARTINGS:])
    rest = [
        *[f"The table has {phrases.counted(more, 'more pair')} that part, none worse."] * bool(more),
        *_varying(results, ran),
        *_agreeing(results),
    ]
    if not (parted or rest):
        rest = [_alone(ran, bool(results.pending)) if not results.crossings else "Nothing could be compared."]
    last = " ".join([*rest, *findings.overrides(results)])
    return [*map(_parted, parted[:_MOST_PARTINGS]), *filter(None, [last])]


def worry(results: Results, concerns: list[concern.Concern]) -> str:
    by_id = {series.id: series for series in results.series}
    parted = [(c, parting) for c in results.crossings if (parting := partings.of(c, by_id))]
    nouns = {partings.measured_in(*pair) for pair in parted if pair[0].max_eps}
    noun = nouns.pop() if len(nouns) == 1 else "values"
    subject = concern.Subject(
        repeated="the same command",
        whole=f"the {noun}",
        largest="the largest value sampled" + f" from the {noun}" * (noun != "values"),
    )
    goes_on = any(
        c.verdict == "rounding" and parting.kind == "step" and parting.step < c.compared[-1][1]
        for c, parting in parted
    )
    is_all_rounding = concern.worst(concerns) < concern.Level.NOT_JUDGED
    return concern.words(concerns, subject) + f" {_JUDGED}" * (goes_on and is_all_rounding)


def _parted(effect: Effect) -> str:
    crossing, parting = effect.crossings[0], effect.parting
    assert parting
    parts, name = partings.parts(crossing), effect.name()
    if parting.kind == "step":
        lengths = {command_runs.steps(effect.by_id[side]) for c in effect.crossings for side in c.series}
        total = f" of {lengths.pop():,}" if len(lengths) == 1 else ""
        opening = f"The runs part at step {parting.step:,}{total} ({name})"
    elif parting.kind == "length":
        opening = f"The runs agree for {phrases.counted(parting.step, 'step')}, and then one ends ({name})"
    else:
        opening = f"The runs part {'only ' * bool(parting.step)}in the files that they write ({name})"
    # What else the cause holds is part of the answer only where it may be the fault.
    topics = ["files", "where", "length", *["also", "later"] * (crossing.verdict != "rounding")]
    clauses = [parts[topic] for topic in topics if topic in parts]
    if parting.kind == "files" and "where" in parts:
        # After the files, it would start a sentence, and it may start with an operator's name.
        clauses[:2] = ["; ".join(clauses[:2])]
    sentences = [
        ": ".join([opening, *clauses[:1]]) + ".",
        *(f"{clause[0].upper()}{clause[1:]}." for clause in clauses[1:]),
        effect.unblamed() and f"That setting is not shown to be the cause: {effect.unblamed()}.",
        partings.gap(effect.differing, parting),
    ]
    return " ".join(filter(None, sentences))


def _varying(results: Results, ran: list[Series]) -> list[str]:
    varying = [series for series in ran if series.nondeterministic_from is not None]
    if not varying:
        return []
    steps = [step for step in map(phrases.varies_from, varying) if step]
    how = f"part at step {min(steps):,}" if steps else "part in the files that they write"
    which = "" if len(varying) == len(ran) else f", for {GroupNamer(ran).name(varying)}"
    return [
        f"The command does not repeat itself{which}: two runs with the same settings {how}.",
        *variation.cures(results),
    ]


def _agreeing(results: Results) -> list[str]:
    by_id = {series.id: series for series in results.series}
    by_axis = grouped(results.crossings, lambda crossing: crossing.axis)
    harmless = effects.harmless(results)

    def extent(axis: str) -> str:
        same = (c for c in by_axis[axis] if c.status == "same")
        return command_runs.extent([by_id[name] for crossing in same for name in crossing.series])

    doubtful = [
        axis for axis, own in by_axis.items() if axis not in harmless and {c.status for c in own} == {"same"}
    ]
    return [
        *(
            f"No change was seen with {phrases.listed(axes, 12)}, over {compared}."
            for compared, axes in grouped(harmless, extent).items()
        ),
        *(
            f"The runs agree across {axis}, over {extent(axis)}, but nothing shows that the setting held."
            for axis in doubtful
        ),
    ]


def _alone(ran: list[Series], has_more: bool) -> str:
    # A second run that was not watched has no digests of its steps.
    by_files = [series.command and series.command.undisturbed for series in ran]
    again = f"gave the same bits over {command_runs.extent(ran)}"
    if any(by_files):
        again = "wrote the same arrays" if all(by_files) else "gave the same results"
    advice = " yet" if has_more else ": sweep one, such as threads=1,2"
    return f"A second run {again}. No two settings were compared{advice}."
