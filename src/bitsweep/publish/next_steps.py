"""The command to type next, which follows from how far a sweep has come."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from pathlib import Path

from bitsweep.publish import terminal
from bitsweep.results import Results
from bitsweep.store import folders
from bitsweep.text import command_runs, findings


def lines(results: Results, folder: Path) -> list[str]:
    """A command ends its line, so that it is never wrapped and can be copied whole."""

    def command(name: str, *flags: str) -> str:
        return f"{terminal.program()} {shlex.join([name, str(folder), *flags])}"

    differing = [crossing for crossing in results.crossings if crossing.status == "differs"]
    if results.pending or (not results.complete and any(not crossing.repeated for crossing in differing)):
        return [f"Next, to finish it: {command('resume')}"]
    due = _for_command(results, folder) if command_runs.is_command(results) else _for_tasks(results, command)
    if any(series.status == "failed" for series in results.series):
        due.append(f"mend what failed and run a new sweep, or try it again: {command('resume', '--retry')}")
    if not (due or differing or any(s.thresholds or s.nondeterministic_from for s in results.series)):
        return [_look_further(results)]
    return [f"{word}, {step}" for word, step in zip(("Next", "Then", "Also"), due, strict=False)]


def _for_tasks(results: Results, command: Callable[[str], str]) -> list[str]:
    differing = [crossing for crossing in results.crossings if crossing.status == "differs"]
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
    return [step for step in steps if step][:2]


def _for_command(results: Results, folder: Path) -> list[str]:
    """A command's causes are found as it is swept, and no remedies are tried on it."""
    variations = [series.variation for series in results.series if series.variation]
    overridden = [name for s in results.series if s.command for name in s.command.overridden]
    steps = [
        any(crossing.verdict == "not_rounding" for crossing in results.crossings)
        and "mend the bug in your code, and run the sweep again.",
        any(variation.seed_missing for variation in variations)
        and "seed the random generators at the start of your script, and run the sweep again.",
        any(not variation.seed_missing for variation in variations)
        and "make the command repeat itself, and run the sweep again.",
        overridden and f"keep your script from setting {overridden[0]}, and run the sweep again.",
        any(len(crossing.gaps) > 1 for crossing in results.crossings)
        and f"to see the gap step by step, open {shlex.quote(str(folder / folders.REPORT))}",
    ]
    return [step for step in steps if step][:2]


def _look_further(results: Results) -> str:
    if findings.measured(results):
        what = "other settings" if command_runs.is_command(results) else "more sizes or other settings"
        return f"Next, sweep {what}. To see which there are: {terminal.program()} list"
    return f"Next, to see what this machine or cluster can run: {terminal.program()} nodes"
