"""When the two runs of a command's crossing part, and how far. commands.py has the cause."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from bitsweep.protocol.commands import without_files
from bitsweep.results import Crossing, Series
from bitsweep.text import command_runs, details, phrases

# What a gap is measured in, by the name of its field.
_NOUNS = {
    "weights": "weights",
    "start": "weights",
    "gradients": "gradients",
    "state": "optimizer's state",
    "output": "modules' outputs",
}


class Parting(NamedTuple):
    # A step differs; every step agrees and the files do not; or one run ends while the other goes on.
    kind: Literal["step", "files", "length"]
    # For a step, its number. Otherwise how many steps agree.
    step: int

    @property
    def first_step(self) -> int | None:
        """The first step that differs, or that only one run takes."""
        return {"step": self.step, "length": self.step + 1}.get(self.kind)

    def words(self) -> str:
        """Fit a table's cell."""
        if self.kind == "step":
            return f"part at step {self.step:,}"
        if self.kind == "length":
            return f"one ends after step {self.step:,}"
        return "only the files differ" if self.step else "the files differ"


def of(crossing: Crossing, by_id: Mapping[str, Series]) -> Parting | None:
    """Read the digests, which are there before the cause is. None unless it is a command's crossing that differs."""
    sides = [by_id[name] for name in crossing.series]
    if crossing.status != "differs" or not sides[0].command:
        return None
    step = crossing.differs[0][0]
    first, second = (without_files(side.digests.get(step, "")) for side in sides)
    if not (first and second):
        return Parting("length", step - 1)
    return Parting("files", command_runs.steps(sides[0])) if first == second else Parting("step", step)


def parts(crossing: Crossing) -> dict[str, str]:
    """Give the sentences of a crossing's cause by topic, or none if it has not been looked into yet."""
    return (details.of_cause(crossing.cause).parts or {}) if crossing.cause else {}


def measured_in(crossing: Crossing, parting: Parting) -> str:
    """Name what a crossing's gap is a gap in."""
    if parting.kind == "files":
        return "files"
    return next((_NOUNS[name] for name in crossing.fields if name in _NOUNS), "values")


def gap_line(crossings: Iterable[Crossing]) -> list[tuple[int, float]]:
    """Give the largest gap at each size."""
    return list(dict(sorted(gap for crossing in crossings for gap in crossing.gaps)).items())


def gap(crossings: list[Crossing], parting: Parting) -> str:
    """Say how far apart the runs are where they part, at their farthest and at the end."""
    points = [(step, gap) for step, gap in gap_line(crossings) if gap]
    if not points:
        return ""
    start = f"The largest gap in a sample of the {measured_in(crossings[0], parting)}"
    if parting.kind == "files":
        return f"{start} is {points[0][1]:.2g}."
    shown = sorted({points[0], max(reversed(points), key=lambda point: point[1]), points[-1]})
    figures = phrases.listed(f"{gap:.2g} at step {step:,}" for step, gap in shown)
    growth = {crossing.growth for crossing in crossings}
    verb = "grows:" if "grows" in growth else "stays bounded:" if growth == {"bounded"} else "is"
    return f"{start} {verb} {figures}."
