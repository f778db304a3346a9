"""How a command ran: its steps, the files that were compared, and what could not be checked."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence

from bitsweep.core import ranges
from bitsweep.core.redaction import redact
from bitsweep.protocol.commands import of_files
from bitsweep.protocol.settings import as_typed
from bitsweep.results import Results, Series
from bitsweep.text import phrases

FILES = "the files under {out}"


def is_command(results: Results) -> bool:
    """Tell whether a sweep ran a command, which is then its only task. A series that failed does not say."""
    return any(series.command for series in results.series)


def line(arguments: Sequence[str]) -> str:
    """Write a command as it could be typed."""
    return redact(shlex.join(arguments))


def steps(series: Series) -> int:
    """Count the steps that a command took. A whole run that counts as one step took none."""
    return 0 if phrases.is_whole_run(series) else ranges.count(series.measured)


def has_files(series: Series) -> bool:
    """Tell whether a command's files were compared."""
    return bool(of_files(series.digests.get(len(series.digests), "")))


def extent(group: Sequence[Series], with_files: bool = True) -> str:
    """Say what was compared of these runs, as in "10 steps and the files under {out}"."""
    fewest, most = (end(map(steps, group)) for end in (min, max))
    counted = f"{fewest:,} to " * (fewest < most) + phrases.counted(most, "step")
    if not most:
        return FILES
    is_partial = any(series.command and series.command.passed_over for series in group)
    files = FILES.replace("files", "arrays") if is_partial else FILES
    return counted + f" and {files}" * (with_files and all(map(has_files, group)))


def overrides(series: Series) -> Iterator[str]:
    """Say, in clauses, which settings a command changed itself."""
    for name in series.command.overridden if series.command else ():
        asked, found = series.settings.get(name), series.effective.get(name)
        if found == asked:
            yield f"The command changes {name} itself as it runs, so it did not stay at {as_typed(asked)}"
        else:
            shown = "it unset" if found is None else phrases.settings({name: found})
            yield f"The command sets {name} itself: it ran with {shown}, and not {as_typed(asked)}"


def unverified(series: Series) -> list[str]:
    """List the settings that could not be read back, less those that a command is known to have changed."""
    return [name for name in series.unverified if not (series.command and name in series.command.overridden)]


def notes(series: Series) -> Iterator[str]:
    """Say, in clauses, how a command's steps were counted, how watching was checked, and what was left out."""
    command = series.command
    if not command:
        return
    if command.step == "module":
        yield "No optimizer took a step, so a step is a call of an outermost module"
    if command.undisturbed:
        yield "Watching changed nothing: a run that was not watched wrote the same arrays"
    elif command.stopped:
        yield (
            f"The command was ended after step {steps(series):,}, as size= asked, so it could not be checked "
            "against a run that was not watched"
        )
    elif command.step != "run" and series.nondeterministic_from is None:
        yield (
            "Whether watching changes the run could not be checked, since it wrote no arrays under {out}: "
            "have it save its weights there"
        )
    if command.unsteady:
        names = phrases.listed((f"`{name}`" for name in command.unsteady), 4)
        yield f"Left out for varying from run to run, as a timing does: {names}"
    if command.passed_over:
        names = phrases.listed((f"`{name}`" for name in command.passed_over), 4)
        yield f"Not compared, for holding no arrays: {names}"
