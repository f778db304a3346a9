"""The few entries of a difference that the controls follow, and what a nudge does to them.

A nudge is made in both directions, and the two gaps are averaged. That cancels the smooth change of the gap with
the inputs, and leaves what is new: for rounding a fresh draw, and for a difference of logic the same gap.
"""

from __future__ import annotations

import statistics
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from bitsweep.method import bits, flips
from bitsweep.method.fields import Array, Field, Fields, is_float, squeezed
from bitsweep.method.gaps import largest_finite
from bitsweep.method.nudges import real_view
from bitsweep.protocol.experiments import Seen

# A nudge up to this size, or up to the series' epsilon, moves no edge of a mask or a choice over many values.
FINE = 2.0**-14
_MOST = 64
# With fewer, a gap can come out the same by chance, so more draws are made.
_ENOUGH = 16
# A gap is drawn anew if it changes by this part of itself.
_CHANGED = 1 / 4
# The factor by which one amount is far above another.
_FAR = 8
_NEAR_FLOAT16_MAX = 2.0**13


@dataclass(frozen=True)
class Pair:
    """What should be equal on two sides, in one trial."""

    before: Fields
    after: Fields
    seen: Seen = field(default_factory=Seen)

    def matches(self, other: Pair, name: str) -> bool:
        """Tell whether both pairs have a field, in one shape."""
        sides = (self.before, self.after, other.before, other.after)
        return all(name in side for side in sides) and len({squeezed(s[name].data.shape) for s in sides}) == 1

    def values(self, name: str, places: Array | slice = slice(None)) -> Array:
        """Give a float field's two sides, flat and in float64."""
        return np.array([side[places] for side in _flat(self.before[name], self.after[name])], np.float64)

    def gaps(self, name: str) -> Array:
        """Give the absolute differences of a float field, flat."""
        return _distances(self.before[name], self.after[name])

    def scale(self, name: str) -> float:
        return max(largest_finite(side[name].data) for side in (self.before, self.after))

    def largest_gap(self, name: str) -> float:
        return largest_finite(self.gaps(name))

    def moves(self, other: Pair) -> tuple[float, float]:
        """Measure how far each side's values are from another pair's, as a part of the largest."""
        return _move(self.before, other.before), _move(self.after, other.after)


def _flat(a: Field, b: Field) -> tuple[Array, Array]:
    dtype = np.result_type(a.data, b.data, np.float32)
    return real_view(a.data.astype(dtype, copy=False)), real_view(b.data.astype(dtype, copy=False))


def _distances(a: Field, b: Field) -> Array:
    distances = np.subtract(*_flat(a, b))
    return np.asarray(np.abs(distances, out=distances))


def _move(first: Fields, second: Fields) -> float:
    """Other integers or text count as a small move, and another shape or other NaNs as an endless one."""
    if any(name not in second or second[name].data.size != own.data.size for name, own in first.items()):
        return np.inf
    later, moves = flips.computed_after([first, second]), [0.0]
    for name, a in first.items():
        b = second[name]._replace(data=second[name].data.reshape(a.data.shape))
        if not (is_float(a.data) and is_float(b.data)):
            moves.append(bits.GROSS * bool((a.data != b.data).any()))
            continue
        b = b._replace(data=np.where(later[name], a.data, b.data)) if name in later else b
        distances = _distances(a, b)
        largest = float(distances.max(initial=0))
        if not np.isfinite(largest):
            same_places = np.array_equal(np.isfinite(a.data), np.isfinite(b.data))
            largest = largest_finite(distances) if same_places else np.inf
        moves.append(largest and largest / (largest_finite(a.data) or largest))
    return max(moves)


class Suspects(ABC):
    """Some entries of one field. They are "unmoved" until a nudge is seen to reach them."""

    def __init__(self, plain: Pair, name: str, places: Array) -> None:
        self.plain, self.name, self.places = plain, name, places
        self.state: Literal["unmoved", "steady", "redrawn"] = "unmoved"
        # The amount of the nudge that drew the difference anew.
        self.rung = 0.0
        # Those at which every nudge so far has left the difference as it was.
        self.survivors = np.ones(len(places), bool)

    @property
    def needs_more_draws(self) -> bool:
        return True

    @abstractmethod
    def observe(self, up: Pair, down: Pair, rung: float, is_fine: bool) -> None:
        """Take in one nudge. A fine one is too small to do more than draw the series' own rounding anew."""

    def _note_survivors(self, rung: float, is_fine: bool) -> None:
        """Of many ties, a few fall the same way again by chance. The nudge that moved most of them is the telling one."""
        if is_fine and not self.rung and self.survivors.mean() <= 1 / 2:
            self.rung = rung

    def _redrawn(self, rung: float) -> None:
        self.state, self.rung = "redrawn", self.rung or rung


class Values(Suspects):
    """Finite floats that differ."""

    def __init__(self, plain: Pair, name: str, places: Array) -> None:
        super().__init__(plain, name, places)
        self._sides = plain.values(name, places)
        self._gap = self._sides[1] - self._sides[0]
        self._scale = plain.scale(name)
        self.largest = float(np.abs(self._gap).max())
        self.relative = self.largest / self._scale
        self.is_gross = self.relative > bits.GROSS
        # What stays of the gap, as a part of the values themselves.
        self.steady_part = float(_median(np.abs(self._gap) / np.abs(self._sides).max(0)))
        # The last nudge moved the sides unequally; and by so much that the gap could not be seen beside that.
        self.unequal = self.swamped = False
        # One side stays flat under a small nudge, and yet is near the other everywhere, as after (x + 4096) - 4096.
        self.is_stepped = False
        # The gap is gross only because the output happens to be near zero: a fine nudge moves it by far more.
        self.is_near_zero = False
        # The gap is far below what a nudge in the last bits moves the sides by.
        self.is_absorbed = False
        # A nudge that is far above float32's rounding made the gap jump, so a side keeps far fewer bits.
        self.is_coarse = False

    @property
    def needs_more_draws(self) -> bool:
        return len(self.places) < _ENOUGH or self.is_gross

    def observe(self, up: Pair, down: Pair, rung: float, is_fine: bool) -> None:
        pairs = (self.plain, up, down)
        moved = np.stack([pair.values(self.name, self.places) for pair in pairs[1:]])
        usable = np.isfinite(moved).all((0, 1)) & ~_after_flips(pairs, self.name, self.places)
        moves = np.abs(moved - self._sides).max((0, 1))[usable]
        self.unequal = self.swamped = False
        if not usable.any():
            return
        if not _median(moves):
            if rung > FINE:
                self._note_flat_side()
            return
        gap, gaps = self._gap[usable], (moved[:, 1] - moved[:, 0])[:, usable]
        mean, slope = gaps.mean(0), np.abs(gaps[0] - gaps[1]) / 2
        size, move = _median(np.abs(gap)), _median(moves)
        both_move = _median(np.abs(moved - self._sides).max(0).min(0)[usable]) > 0
        self.unequal = bool(both_move and _median(slope) > move * _CHANGED)
        self.swamped = bool(rung and _median(slope) > _FAR * max(size, _median(np.abs(mean))))
        # A nudge that upsets the whole output changes a difference of logic too.
        upsets = self.state == "steady" and move > max(self._scale / _FAR, _FAR * size)
        if self.swamped or (upsets and not self.is_stepped):
            return
        if self.state == "unmoved" and (not both_move or _median(slope) > move * 3 / 4):
            self._note_flat_side()
        if 0 < rung <= _FAR * epsilon_of(self.plain, self.name) and self.state == "unmoved":
            self.is_absorbed = bool(move > _FAR * size)
        self.is_coarse = self.is_coarse or (rung == FINE and _median(np.abs(mean - gap)) > move / _FAR)
        self.is_near_zero = bool(is_fine and move > _FAR**2 * size)
        changes = np.abs(mean / gap - 1)
        self.survivors[usable] &= changes < _CHANGED
        if self.is_gross:
            self._note_survivors(rung, is_fine)
        # A coarse nudge carries many entries over the edge of a wrong mask, so a jump must go from all of them.
        by_majority = is_fine or self.is_stepped or not self.is_gross
        if _median(changes) >= _CHANGED if by_majority else not self.survivors.any():
            self._redrawn(rung)
        else:
            self.state = "steady"
            self.steady_part = float(_median(np.abs(mean) / np.abs(self._sides).max(0)[usable]))

    def _note_flat_side(self) -> None:
        self.is_stepped = self.relative < 1 / 4 and bool(np.mean(self.plain.gaps(self.name) > 0) > 1 / 2)

    def overlooked(self, up: Pair, down: Pair) -> Values | None:
        """Find entries whose gap is far above what a nudge moves them by, which larger values' rounding may hide."""
        name, gaps = self.name, self.plain.gaps(self.name)
        places = np.flatnonzero(gaps > 4 * _FAR * _distances(self.plain.before[name], up.before[name]))
        plain = self.plain.values(name, places)
        rounding = np.abs(plain).max(0) * epsilon_of(self.plain, name)
        moves = np.abs([pair.values(name, places) - plain for pair in (up, down)]).max(0)
        ratios = gaps[places] / np.maximum(moves.max(0), rounding)
        ratios[_after_flips((self.plain, up, down), name, places)] = 0
        # A side that does not move at all has lost a small value beside a large one, which is rounding too.
        standing_out = (ratios > 4 * _FAR) & (moves.min(0) > moves.max(0) / 2)
        places = _largest(places[standing_out], ratios[standing_out])
        return Values(self.plain, name, places) if set(places) - set(self.places) else None


class Choices(Suspects):
    """Integers, booleans or texts that differ. A near tie goes the same way on both sides after some nudge."""

    def observe(self, up: Pair, down: Pair, rung: float, is_fine: bool) -> None:
        for pair in (up, down):
            self.survivors &= self._still_differ(pair)
            if self.responds(pair):
                self.state = "steady"
        self._note_survivors(rung, is_fine)
        if not self.survivors.any():
            self._redrawn(rung)

    def responds(self, pair: Pair) -> bool:
        sides = (self.plain.before, pair.before), (self.plain.after, pair.after)
        return any(bits.change({"": a[self.name]}, {"": b[self.name]}) for a, b in sides)

    def _still_differ(self, pair: Pair) -> Array:
        a, b = pair.before[self.name], pair.after[self.name]
        differ = flips.first_of_each_row(a, b).ravel()[self.places]
        if a.text is not None and b.text is not None:
            # Two long texts may differ after every nudge, but rounding parts them somewhere else each time.
            differ &= [self._parts_alike(pair, place) for place in self.places]
        return np.asarray(differ)

    def _parts_alike(self, pair: Pair, place: int) -> bool:
        """Tell whether two texts part at the same character as they did, or with the same letters."""
        starts, letters = set(), set()
        for sides in (self.plain, pair):
            a, b = (str(np.asarray(side[self.name].text).flat[place]) for side in (sides.before, sides.after))
            starts.add(start := flips.parting(a, b))
            letters.add((a[start : start + 1], b[start : start + 1]))
        return len(starts) == 1 or len(letters) == 1


class NonFinite(Choices):
    """Floats that are a NaN or an infinity on one side, and something else on the other."""

    def _still_differ(self, pair: Pair) -> Array:
        return _nonfinite_differ(pair.values(self.name, self.places))

    def are_gone_from(self, pair: Pair | None) -> bool:
        return bool(
            pair
            and pair.matches(self.plain, self.name)
            and np.isfinite(pair.values(self.name, self.places)).all()
        )

    @property
    def may_be_overflow(self) -> bool:
        """Both sides have values that are not finite, or the finite ones come near float16's largest."""
        sides = (self.plain.before, self.plain.after)
        both = all(bits.count_nonfinite({self.name: side[self.name]}) for side in sides)
        return both or self.plain.scale(self.name) > _NEAR_FLOAT16_MAX


def _median(values: Array) -> float:
    """NumPy's own takes many times as long on so few values, and this runs at every threshold."""
    return float(statistics.median(values.tolist()))


def epsilon_of(pair: Pair, name: str) -> float:
    return max(bits.epsilon(side[name].dtype) for side in (pair.before, pair.after))


def _nonfinite_differ(sides: Array) -> Array:
    return np.asarray(~np.isfinite(sides).all(0) & (sides[0] != sides[1]) & ~np.isnan(sides).all(0))


def _after_flips(pairs: tuple[Pair, ...], name: str, places: Array) -> Array:
    marks = flips.computed_after([side for pair in pairs for side in (pair.before, pair.after)]).get(name)
    if marks is None:
        return np.zeros(len(places), bool)
    return np.asarray(marks.ravel()[places // (2 if pairs[0].before[name].data.dtype.kind == "c" else 1)])


def _largest(places: Array, sizes: Array) -> Array:
    """Keep the places whose size is at least half the largest, and no more than `_MOST` of them."""
    near = sizes >= sizes.max(initial=0) / 2
    places, sizes = places[near], sizes[near]
    return places if len(places) <= _MOST else np.asarray(places[np.argpartition(sizes, -_MOST)[-_MOST:]])


def _spread(places: Array) -> Array:
    return places[:: -(-len(places) // _MOST)]


def find(pair: Pair, allowed: Mapping[str, float] | None = None) -> Iterator[Suspects]:
    """Choose what to follow in each field that differs in value, passing over gaps up to those `allowed`."""
    for name, a in pair.before.items():
        if not pair.matches(pair, name):
            continue
        b = pair.after[name]
        if is_float(a.data) and is_float(b.data):
            yield from _in_floats(pair, name, (allowed or {}).get(name, 0))
        elif (places := np.flatnonzero(flips.first_of_each_row(a, b))).size and not _follow_scores(
            pair, name, places
        ):
            yield Choices(pair, name, _spread(places))


def _in_floats(pair: Pair, name: str, allowed: float) -> Iterator[Suspects]:
    gaps = pair.gaps(name)
    if (later := flips.computed_after([pair.before, pair.after]).get(name)) is not None:
        gaps[later.ravel().repeat(len(gaps) // later.size)] = 0
    others = np.flatnonzero(~np.isfinite(gaps))
    gaps[others] = 0
    if (largest := gaps.max(initial=0)) > allowed:
        places = np.flatnonzero((gaps >= largest / 2) & (gaps > allowed))
        yield Values(pair, name, _largest(places, gaps[places]))
    if (places := others[_nonfinite_differ(pair.values(name, others))]).size:
        yield NonFinite(pair, name, _spread(places))


def _follow_scores(pair: Pair, name: str, places: Array) -> bool:
    """Tell whether these integers are the argmax of scores in the output, which are then judged in their place."""
    chosen = pair.before[name]
    indices = (tuple(map(int, np.unravel_index(place, chosen.data.shape))) for place in _spread(places))
    return (
        chosen.data.dtype.kind in "iu"
        and chosen.text is None
        and all(any(flips.margins(pair.before, pair.after, name, index) or ()) for index in indices)
    )
