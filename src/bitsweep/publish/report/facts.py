"""The labelled sentences that an opened row lists."""

from __future__ import annotations

from collections.abc import Iterator

from bitsweep.core import ranges
from bitsweep.results import Crossing, Hardware, Series
from bitsweep.text import command_runs, labels, phrases
from bitsweep.text.accuracy import REFERENCES
from bitsweep.text.names import machine

# A label and its text. One with no text is left out.
Fact = tuple[str, str | None]

# A message may quote the size, and so differ at each of thousands. The map shows every size that raised.
MOST_MESSAGES = 8

_GROWTH = {"bounded": "The gap stays bounded at the steps sampled.", "grows": "The gap grows."}


def of_series(series: Series, hardware: Hardware | None) -> Iterator[Fact]:
    yield "Evidence", series.evidence
    yield "Limits", " ".join(f"{clause}." for clause in phrases.limits(series))
    if series.position_dependent:
        yield "Position", "A row's bits depend on its position among the rows."
    for message in list(dict.fromkeys(error.message for error in series.errors))[:MOST_MESSAGES]:
        sizes = ranges.of(error.size for error in series.errors if error.message == message)
        yield "Raised", f"At {labels.at(series.label, ranges.text(sizes, most=len(sizes)))}: {message}"
    if series.largest_that_fits:
        yield "Memory", f"The largest that fits is {series.largest_that_fits:,}. No larger one was measured."
    for reference in dict.fromkeys(accuracy.reference for accuracy in series.accuracy):
        errors = [f"{a.max_rel:.2g} at {a.size}" for a in series.accuracy if a.reference == reference]
        yield (
            "Accuracy",
            f"Error against {REFERENCES[reference]}, relative to its largest value: {', '.join(errors)}.",
        )
    yield "No reference", series.reference_error
    if series.command:
        yield "Compared", command_runs.extent([series])
        clauses = (*command_runs.overrides(series), *command_runs.notes(series))
        yield "Notes", " ".join(f"{clause}." for clause in clauses)
    else:
        yield "Inputs", phrases.counted(series.trials, "trial")
    yield "Not read back", ", ".join(command_runs.unverified(series))
    yield "Hardware", machine(hardware) if hardware else None
    yield "Ran on", series.gpu
    yield "Libraries", ", ".join(f"{name} {version}" for name, version in series.libraries.items())


def of_crossing(crossing: Crossing) -> Iterator[Fact]:
    yield "Reason", crossing.reason
    yield "Evidence", crossing.evidence
    yield "Fields", phrases.changed_fields([crossing])
    yield "Growth", crossing.growth and _GROWTH[crossing.growth]
    if crossing.status == "differs":
        repeated = "Both sides gave their own bits again in another process."
        yield (
            "Control",
            repeated if crossing.repeated else "Not repeated in another process, so no setting is blamed.",
        )
