"""The command to type next, which follows from how far a sweep has come."""

from __future__ import annotations

import shlex
from pathlib import Path

from bitsweep.publish import terminal
from bitsweep.results import Results
from bitsweep.text import findings


def lines(results: Results, folder: Path) -> list[str]:
    """A command ends its line, so that it is never wrapped and can be copied whole."""

    def command(name: str, *flags: str) -> str:
        return f"{terminal.program()} {shlex.join([name, str(folder), *flags])}"

    differing = [crossing for crossing in results.crossings if crossing.status == "differs"]
    if results.pending or (not results.complete and any(not crossing.repeated for crossing in differing)):
        return [f"Next, to finish it: {command('resume')}"]
    ran = findings.measured(results)
    thresholds = [threshold for series in ran for threshold in series.thresholds]
    causes = [*(t.cause for t in thresholds), *(crossing.cause for crossing in differing)]
    verdicts = {*(t.verdict for t in thresholds), *(crossing.verdict for crossing in differing)}
    verdicts |= {"nondeterministic" for series in ran if series.nondeterministic_from is not None}
    has_remedy = any(series.remedies for series in ran)
    was_fixed = has_remedy or any(series.failed_remedies for series in ran)
    steps = [
        not (all(causes) or has_remedy) and f"to find the cause: {command('explain')}",
        "not_rounding" in verdicts and "mend the bug in your code, and run the sweep again.",
        has_remedy and "paste a remedy's lines into your code, and run the sweep again.",
        not was_fixed and verdicts - {"not_rounding"} and f"to stop it: {command('fix')}",
        was_fixed
        and not has_remedy
        and verdicts == {"rounding"}
        and "since no remedy held, compare with a tolerance.",
    ]
    due = [step for step in steps if step][:2]
    if any(series.status == "failed" for series in results.series):
        due.append(f"mend what failed and run a new sweep, or try it again: {command('resume', '--retry')}")
    if not (due or verdicts):
        return [_look_further(results)]
    return [f"{word}, {step}" for word, step in zip(("Next", "Then", "Also"), due, strict=False)]


def _look_further(results: Results) -> str:
    if findings.measured(results):
        return f"Next, sweep more sizes or other settings. To see which there are: {terminal.program()} list"
    return f"Next, to see what this machine or cluster can run: {terminal.program()} nodes"
