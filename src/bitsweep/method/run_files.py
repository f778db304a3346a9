"""What the two sides of a command's crossing wrote under `{out}`, compared entry by entry."""

from __future__ import annotations

from dataclasses import replace

from bitsweep.method import bits, crossings, fields
from bitsweep.method.bits import Change
from bitsweep.protocol.commands import RunFacts
from bitsweep.results import Series

# An entry is far off if its gap is this many times the steps', and this part of its own values.
_TIMES, _PART = 1000, 1e-3


class FilePair:
    def __init__(self, series: tuple[Series, Series], runs: tuple[RunFacts, RunFacts]) -> None:
        a, b = (run.file_digests for run in runs)
        # The entries that differ, and those of them that only the first and only the second side has.
        self.unlike = crossings.unlike_files(series, (a, b))
        self.only = tuple(n for n in self.unlike if n not in b), tuple(n for n in self.unlike if n not in a)
        # Both sides wrote some entries, and all of those are equal.
        self.shared_agree = bool(a.keys() & b.keys()) and len(self.unlike) == sum(map(len, self.only))
        first, second = (fields.unpack(run.files)[0] if run.files else {} for run in runs)
        self._changes = {
            name: bits.change({name: first[name]}, {name: second[name]})
            for name in self.unlike
            if name in first and name in second
        }

    @property
    def change(self) -> Change | None:
        """How the samples of the entries differ."""
        if not (changes := [change for change in self._changes.values() if change]):
            return None
        change = bits.combine(changes)
        # A sample's places are not the file's.
        return replace(change, difference=replace(change.difference, argmax_flips=None, flip=None))

    @property
    def is_all_measured(self) -> bool:
        return len(self._changes) == len(self.unlike)

    def far_off(self, of_steps: float) -> tuple[str, float] | None:
        """Name the entry whose gap the steps' own largest gap does not account for, if there is one."""
        gaps = {
            name: change.difference.max_abs or 0
            for name, change in self._changes.items()
            if change
            and any(part > max(_PART, bits.ORDINARY_EPS * epsilon) for _, part, epsilon in change.floats)
        }
        farthest = max(gaps.items(), key=lambda entry: entry[1], default=None)
        return farthest if farthest and farthest[1] > _TIMES * of_steps else None
