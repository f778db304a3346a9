"""What is behind a sweep's differences, in a sentence or two: the operator, its kernels, and the threads."""

from __future__ import annotations

from bitsweep.results import Results, Series
from bitsweep.text import details, findings, labels, outlines, phrases

_MOST_SWITCHES = 3


def sentences(results: Results) -> list[str]:
    ran = findings.measured(results)
    return [*_operators(results, ran), *_threads(results, ran)]


def _operators(results: Results, ran: list[Series]) -> list[str]:
    """Name the operators, if every difference that was examined has one."""
    causes = [threshold.cause for series in ran for threshold in series.thresholds]
    causes += [crossing.cause for crossing in results.crossings if crossing.status == "differs"]
    facts = [details.of_cause(cause) if cause else details.CauseDetails() for cause in causes]
    operators = dict.fromkeys(each.operator for each in facts if each.parts)
    if not (operators and all(operators)):
        return []
    subject = "It" if all(each.parts or each.repeats for each in facts) else "What was examined"
    return [
        f"{subject} is traced to {phrases.listed(operators, 3)}.",
        *(_kernels(ran) if len(operators) == 1 else []),
    ]


def _switches(series: Series) -> tuple[tuple[int, str, str], ...]:
    """List the sizes at which a series changes its kernel, each with the kernels before and after."""
    kernels = ((t.size, details.of_cause(t.cause).kernels) for t in series.thresholds if t.cause)
    return tuple((size, *pair) for size, pair in kernels if pair)


def _kernels(ran: list[Series]) -> list[str]:
    """Say where the operator changes its kernel, if that is the same in every series."""
    [switches, *others] = {_switches(series) for series in ran}
    if others or not 0 < len(switches) <= _MOST_SWITCHES:
        return []
    parts: list[str] = []
    running = None
    for size, before, after in switches:
        where = size if parts else labels.at(findings.label_of(ran), size)
        parts.append(f"{'' if before == running else f'from {before} '}to {after} at {where}")
        running = after
    return [f"Its kernel changes {phrases.listed(parts)}."]


def _threads(results: Results, ran: list[Series]) -> list[str]:
    """Say whether rounding thresholds need threads, where the thread count is all that was swept."""
    on_cpu = [series for series in ran if series.settings.get("device") == "cpu"]
    single = [series for series in on_cpu if series.effective.get("threads") == 1]
    rest = {repr([s.task, s.hardware, s.settings | {"threads": None}]) for s in on_cpu}
    is_sound = all(
        series.verdict in ("rounding", "no_change") and "threads" not in series.unverified
        for series in on_cpu
    )
    if not (len(single) == len(rest) == 1 < len(on_cpu) and is_sound):
        return []
    [alone] = single
    own = {t.size for t in alone.thresholds}
    # Only a crossing that was repeated shows that threads made a change.
    blamed = {name for c in results.crossings if c.blamed and alone.id in c.series for name in c.series}
    added = {t.size for series in on_cpu if series.id in blamed for t in series.thresholds} - own
    where = "On the CPU, threading" if len(on_cpu) < len(ran) else "Threading"
    if not own:
        return [f"{where} is the cause: with one thread, no size changes the bits."] if added else []
    sizes = outlines.of_thresholds(alone, 4).words(alone.label)
    return [
        f"{where} (OpenMP) is not the cause at {sizes}: one thread changes the bits there too.",
        *([f"More threads add changes at {outlines.of_sizes(added, 4).words()}."] if added else []),
    ]
