"""Where iterations part, how the gap goes on, and how their arithmetic differs."""

from __future__ import annotations

from bitsweep.axes import kernels
from bitsweep.results import Crossing, Series
from bitsweep.text import phrases, traits
from bitsweep.text.findings import grouped
from bitsweep.text.problems import Problem

MOST_PROBLEMS = 3
MOST_PARTINGS = 3

_KERNEL_AXES = {axis.name for axis in kernels.AXES}


def lines(problems: list[Problem]) -> list[str]:
    partings = [text for problem in problems if problem.iterates and (text := _partings(problem))]
    # A library's own routines need not round as the fingerprint's expressions do, but kernels and steps will.
    telling = [
        problem
        for problem in problems
        if any(
            c.status == "differs" and (problem.iterates or c.axis in _KERNEL_AXES) for c in problem.crossings
        )
    ]
    closing = [*_cure([p for p in problems if p.iterates]), *(_arithmetic(telling[0]) if telling else [])]
    return [*partings[:MOST_PROBLEMS], *[" ".join(closing)] * bool(closing)]


def _cure(problems: list[Problem]) -> list[str]:
    """Name a setting of kernels with which each series that parts from the others has their bits, if there is one."""
    cures: list[set[str]] = []
    for problem in problems:
        main, *others = _paths(problem) or [[]]
        agreeing = {series.id for series in main}
        for series in (series for path in others for series in path):
            cures.append(
                {
                    phrases.settings({c.axis: value})
                    for c in problem.crossings
                    for name, value in zip(c.series, c.values, strict=True)
                    if c.blamed and c.axis in _KERNEL_AXES and series.id in c.series and name in agreeing
                }
            )
    common = sorted(set.intersection(*cures)) if cures else []
    return [f"With {phrases.listed(common, last='or')}, no step that was measured differs."] if common else []


def _paths(problem: Problem) -> list[list[Series]]:
    """Group the series that agree at every step, the largest group first."""
    stable = [series for series in problem.series if series.nondeterministic_from is None]
    paths = grouped(stable, lambda series: tuple(series.digests.items())).values()
    return sorted(paths, key=len, reverse=True)


def _partings(problem: Problem) -> str | None:
    """Say where each path parts from another."""
    paths = _paths(problem)
    path_of = {series.id: index for index, path in enumerate(paths) for series in path}
    between = grouped(
        (c for c in problem.crossings if c.status == "differs"),
        lambda crossing: tuple(sorted(path_of[name] for name in crossing.series)),
    )
    if not between:
        return None
    names = [problem.name(path) for path in paths]
    sentences = []
    if len(paths[0]) > 1:
        steps = phrases.counted(len(paths[0][0].digests), "step")
        sentences.append(f"the bits of {names[0]} agree at the {steps} measured.")
        names[0] = "them"
    for (first, second), [crossing, *_] in sorted(between.items(), key=lambda item: item[0])[:MOST_PARTINGS]:
        step = crossing.differs[0][0]
        adjacent = step == 1 or any(low < step <= high for low, high in crossing.compared)
        when = f"{'at' if adjacent else 'by'} step {step:,}"
        sentences.append(f"{names[second]} parts from {names[first]} {when}{_gap(crossing)}.")
    return f"{problem.title}: {' '.join(sentences)}"


def _gap(crossing: Crossing) -> str:
    gaps = [(step, gap) for step, gap in crossing.gaps if gap]
    if not gaps:
        return ""
    largest = max(gap for _, gap in gaps)
    if crossing.growth == "bounded":
        return f", and the gap stays bounded: at most {largest:.2g} at the {len(crossing.gaps)} steps sampled"
    # The start, the middle on a log scale, where it nears its largest, and the end.
    levels = (0, (gaps[0][1] * largest) ** 0.5, largest / 10)
    shown = sorted(
        {gaps[-1], *(next(point for point in gaps if point[1] >= min(level, largest)) for level in levels)}
    )
    figures = ", ".join(f"{gap:.2g} at step {step:,}" for step, gap in shown)
    return f", and the gap {'grows:' if crossing.growth else 'is'} {figures}"


def _arithmetic(problem: Problem) -> list[str]:
    """Name the traits that some of the series have and others lack."""
    parts = []
    for trait, words in traits.WORDS.items():
        having = [series for series in problem.series if getattr(series.fingerprint, trait, None)]
        matters = any(traits.may_account_for(trait, c) for c in problem.crossings if c.status == "differs")
        names = {series.id for series in having}
        # Series that agree in spite of it show that it plays no part.
        matters &= not any(
            c.status == "same" and len(names.intersection(c.series)) == 1 for c in problem.crossings
        )
        if matters and 0 < len(having) < len(problem.series):
            parts.append(f"only {problem.name(having)} {words}")
    return [f"Measured arithmetic: {'; '.join(parts)}."] if parts else []
