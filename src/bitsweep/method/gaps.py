"""How far apart two arrays of floats are. They are read in pieces that stay in the cache, whatever their size."""

from __future__ import annotations

import math

import numpy as np

from bitsweep.method import pieces
from bitsweep.method.fields import Array
from bitsweep.method.pieces import Distant

_IN_CACHE = 2**15
# A lookup copies its indices at 8 bytes each.
_LOOKED_UP = 2**13
# NumPy's argmax is slow on lines that are shorter than this.
_SHORT_LINE = 12


def unequal(a: Array, b: Array) -> Array:
    """Mark the elements that differ in their bits: -0.0 from 0.0 does, a NaN from the same NaN does not."""
    if a.dtype != b.dtype:
        return np.ones(a.shape, bool)
    word = f"u{a.itemsize}" if a.itemsize in (1, 2, 4, 8) else f"V{a.itemsize}"
    return np.asarray(a.view(word) != b.view(word))


def widen(data: Array) -> Array:
    with np.errstate(invalid="ignore"):  # A signalling NaN raises the flag when it is cast.
        return data.astype(np.complex128 if data.dtype.kind == "c" else np.float64)


def largest_finite(data: Array | Distant) -> float:
    if isinstance(data, Distant):
        return data.largest_finite()
    if data.dtype.kind == "f" and data.itemsize > 2:
        ends = [float(data.max(initial=0)), -float(data.min(initial=0))]
        if math.isfinite(ends[0]) and math.isfinite(ends[1]):
            return max(ends)
    return max(_largest_finite_of(np.asarray(data[index])) for index in pieces.indices(data.shape, _IN_CACHE))


def _largest_finite_of(piece: Array) -> float:
    if piece.dtype.kind != "f" or piece.itemsize > 8:
        sizes = np.asarray(np.abs(piece))
        return float(sizes[np.isfinite(sizes)].max(initial=0))
    # Positive floats are in the order of their bits, with infinity and the NaNs last.
    words = np.atleast_1d(piece.view(f"i{piece.itemsize}") & np.iinfo(f"i{piece.itemsize}").max)
    words *= words < np.array(np.inf, piece.dtype).view(words.dtype)
    return float(words.max(initial=0).view(piece.dtype))


def count_nonfinite(data: Array | Distant) -> int:
    return data.size - sum(int(np.count_nonzero(np.isfinite(piece))) for piece in pieces.on_host(data))


class Gap:
    """The figures of two arrays of one shape. Entries that are marked in `skipped` count as equal."""

    def __init__(
        self, a: Array | Distant, b: Array | Distant, skipped: Array | None, has_choice: bool
    ) -> None:
        # The first and the last piece in which bits differ: its place along the first dimension, and its marks.
        self._ends: list[tuple[int, Array]] = []
        # Over the entries that differ and are finite on both sides.
        self.largest, self.ulps = 0.0, 0
        # How many more values are not finite in `b` than in `a`.
        self.more_nonfinite = 0
        # Whether an argmax along the last dimension moves, if that is a choice.
        self.argmax_flips = False if has_choice else None
        # The largest finite magnitude in `a`, and among the entries of `b` that differ.
        self.scale = 0.0
        self._computable = _Computable(), _Computable()
        with np.errstate(all="ignore"):
            self._read(a, b, skipped)

    @property
    def differs(self) -> bool:
        return bool(self._ends)

    @property
    def span(self) -> tuple[int, int] | None:
        """The first and the last index along the first dimension at which bits differ."""
        if not self._ends:
            return None
        (start, first), (end, last) = self._ends[0], self._ends[-1]
        before_last = last.size - 1 - last.tobytes()[::-1].find(1)
        return start + int(first.argmax()) * len(first) // first.size, end + before_last * len(
            last
        ) // last.size

    def _read(self, a: Array | Distant, b: Array | Distant, skipped: Array | None) -> None:
        is_distant = isinstance(a, Distant) or isinstance(b, Distant)
        line = a.shape[-1] if self.argmax_flips is not None else 1
        for index in pieces.indices(a.shape, max(pieces.MOVED if is_distant else _IN_CACHE, line)):
            first, second = a[index], b[index]
            if isinstance(first, Distant) and isinstance(second, Distant) and first.equals(second):
                continue
            x, y = np.asarray(first), np.asarray(second)
            if skipped is not None:
                y = np.where(skipped[index], x, y).astype(y.dtype)
            mask = unequal(x, y)
            if mask.any():
                self.scale = self.scale if self._ends else largest_finite(a)
                self._ends[1:] = [(getattr(index[0], "start", 0), mask)]
                self._note_piece(x.reshape(-1), y.reshape(-1), mask.reshape(-1), line)

    def _note_piece(self, x: Array, y: Array, mask: Array, line: int) -> None:
        first, second = self._computable[0](x), self._computable[1](y)
        is_finite = True
        for start in range(0, len(x), _IN_CACHE):
            part = slice(start, start + _IN_CACHE)
            is_finite &= self._note_values((first[part], second[part]), (x[part], y[part]), mask[part])
        if self.argmax_flips is False:
            self.argmax_flips = _argmax_moves(first, second, line, is_finite)

    def _note_values(self, values: tuple[Array, Array], stored: tuple[Array, Array], mask: Array) -> bool:
        """Take in some values, which are `stored` in their own type. Tell whether all are finite."""
        x, y = values
        if (top := largest_finite(y)) > self.scale:
            self.scale = max(self.scale, top if mask.all() else largest_finite(_where(mask, y)))
        distances = np.abs(x - y)
        is_finite = math.isfinite(farthest := distances.max())
        if not is_finite:
            finite_x, finite_y = np.isfinite(x), np.isfinite(y)
            self.more_nonfinite += int(np.count_nonzero(finite_x)) - int(np.count_nonzero(finite_y))
            both = finite_x & finite_y
            distances, stored = _where(both, distances), (_where(both, stored[0]), _where(both, stored[1]))
            farthest = distances.max()
        if farthest > self.largest:
            # The subtraction may have rounded, or overflowed.
            places = np.flatnonzero(distances == farthest)
            self.largest = max(self.largest, float(np.abs(widen(x[places]) - widen(y[places])).max()))
        if stored[0].dtype == stored[1].dtype and x.dtype.kind == "f" and x.itemsize <= 8:
            self.ulps = max(self.ulps, _ulps(*stored))
        return is_finite


def _where(mask: Array, values: Array) -> Array:
    """Make the unmarked values zero. Choosing by bits takes the same time whatever the mask."""
    if values.dtype.kind != "f" or values.itemsize > 8:
        return np.where(mask, values, 0)
    return np.asarray((values.view(f"i{values.itemsize}") * mask).view(values.dtype))


class _Computable:
    """Holds float16 values as float32. NumPy is slow on them, even at converting, so they are looked up.

    Each call writes over the last one's result: asking the system for new pages costs more than the lookup.
    """

    def __init__(self) -> None:
        self._room = np.empty(0, np.float32)

    def __call__(self, values: Array) -> Array:
        if values.dtype != np.float16:
            return values
        if len(self._room) < len(values):
            self._room = np.empty(len(values), np.float32)
        words, result = values.view(np.uint16), self._room[: len(values)]
        for part in pieces.indices(values.shape, _LOOKED_UP):
            result[part] = _HALVES.take(words[part])
        return result


_HALVES = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


def _ordered(values: Array) -> Array:
    """Give integers that are in the order of some floats, and one apart for neighbours."""
    words = values.view(f"i{values.itemsize}")
    signs = words >> (8 * values.itemsize - 1)
    ordered = signs & np.iinfo(words.dtype).max
    ordered ^= words
    ordered -= signs
    return np.asarray(ordered)


def _ulps(x: Array, y: Array) -> int:
    p, q = x.view(f"i{x.itemsize}"), y.view(f"i{x.itemsize}")
    if (p ^ q).min() >= 0:  # No sign changes.
        steps = p - q
        return max(int(steps.max()), -int(steps.min()))
    p, q = _ordered(x), _ordered(y)
    distances = np.maximum(p, q)
    distances -= np.minimum(p, q, out=p)
    return int(distances.view(f"u{x.itemsize}").max())


def _argmax_moves(x: Array, y: Array, line: int, is_finite: bool) -> bool:
    """Compare the argmax of each line of two flat arrays."""
    lines: slice | Array = slice(None)
    if is_finite and line < _SHORT_LINE and len(x) > _IN_CACHE // 8:
        # It can move only where two values of a line change their order.
        swapped = np.zeros(len(x), bool)
        for apart in range(1, line):
            swapped[apart:] |= (x[apart:] > x[:-apart]) != (y[apart:] > y[:-apart])
        lines = np.flatnonzero(swapped) // line
    return bool(
        (x.reshape(-1, line)[lines].argmax(axis=1) != y.reshape(-1, line)[lines].argmax(axis=1)).any()
    )
