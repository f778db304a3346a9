"""Where a difference enters one step of two runs, from the operators that each rank recorded.

The two lists are walked side by side. A difference that an operator only passes on is no origin. One enters where an
operator gives other bits from equal inputs, takes another number, draws from a generator in another state or reads
values that no differing operator made, and where the sides begin to run other operators.

Sides may run other operators to no effect, as when one makes a copy. So the walk goes on if, a few operators later,
both run the same one on equal inputs. What it passed over is an origin only if a difference comes out of it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from bitsweep.protocol.commands import Inside, Origin, OriginKind, Traced
from bitsweep.protocol.reasons import Reason, because

Trace = Sequence[Traced]

# These may be rounding, and the rest are suspects.
ARITHMETIC = ("arithmetic", "compiled", "collective", "same_generator")
_BEGINS_BACKWARD = "ones_like"
_FARTHEST_SKIP = 12
# One side runs operators of its own if, past those, this many are the same.
_ALIKE = 3
_SKIPS = sorted(product(range(_FARTHEST_SKIP), repeat=2), key=sum)[1:]


class Found(NamedTuple):
    # In the order in which they happen.
    every: tuple[Origin, ...] = ()
    # Why there is none.
    reason: Reason | None = None
    # Both sides run the very same operators.
    same_operators: bool = False

    @property
    def first(self) -> Origin | None:
        return next(iter(self.every), None)

    @property
    def suspects(self) -> list[Origin]:
        return [origin for origin in self.every if origin.kind not in ARITHMETIC]


def find(first: Sequence[Inside], second: Sequence[Inside]) -> Found:
    if not (first and second):
        return Found(reason=because("not_torch"))
    if [inside.rank for inside in first] != [inside.rank for inside in second]:
        return Found(reason=because("other_ranks"))
    every: list[Origin] = []
    same_operators = True
    for a, b in zip(first, second, strict=True):
        if a.trace is None or b.trace is None:
            return Found(reason=a.no_trace or b.no_trace or because("cannot_be_traced"))
        x, y = (
            own if a.has_workers == b.has_workers else _without_loading(own) for own in (a.trace, b.trace)
        )
        every += {id(origin): origin for origin in _Walk(x, y, a.rank).origins()}.values()
        same_operators &= list(map(_form, x)) == list(map(_form, y))
    every.sort(key=lambda origin: (origin.index[0], origin.rank))
    # A collective passes on what differs on any rank, so it is an origin only if it comes first.
    every = every[:1] + [origin for origin in every[1:] if origin.kind != "collective"]
    return Found(tuple(every), None if every else because("no_operator_differs"), same_operators)


def other_order(first: Sequence[Inside], second: Sequence[Inside]) -> bool:
    """Tell whether the sides' DataLoaders have asked for other rows, in batches of the same size."""
    if len(first) != len(second):
        return False
    pairs = [
        pair for a, b in zip(first, second, strict=True) for pair in zip(a.batches, b.batches, strict=False)
    ]
    return all(x.split()[0] == y.split()[0] for x, y in pairs) and any(x != y for x, y in pairs)


def _without_loading(trace: Trace) -> Trace:
    """Leave out what a side with workers cannot see: the making of batches, and all that only leads to that."""
    readers: dict[int | None, set[int]] = defaultdict(set)
    dropped: set[int] = set()
    for place, call in reversed(list(enumerate(trace))):
        if call.loads or (readers[place] and readers[place] <= dropped):
            dropped.add(place)
        for read in call.reads:
            readers[read.writer].add(place)
    kept = [place for place in range(len(trace)) if place not in dropped]
    places: dict[int | None, int] = {old: new for new, old in enumerate(kept)}
    return [
        replace(call, reads=tuple(replace(read, writer=places.get(read.writer)) for read in call.reads))
        for call in map(trace.__getitem__, kept)
    ]


def _form(call: Traced) -> object:
    return call.step.operator, call.shapes, call.types


def _digests(call: Traced) -> dict[str, str]:
    return {read.name: read.digest for read in call.reads}


class _Walk:
    def __init__(self, first: Trace, second: Trace, rank: int) -> None:
        self._sides, self._rank = (first, second), rank
        # By their places in the first side: the calls whose results may differ.
        self._differing: set[int] = set()
        # For each side, by the places of the calls that were passed over: where that began.
        self._passed: tuple[dict[int | None, Origin], dict[int | None, Origin]] = ({}, {})
        self._cleared: tuple[set[int | None], set[int | None]] = (set(), set())
        self._read_in_passing: set[str] = set()

    def origins(self) -> Iterator[Origin]:
        first, second = self._sides
        i = j = 0
        while i < len(first) or j < len(second):
            if i < len(first) and j < len(second) and _form(first[i]) == _form(second[j]):
                origin = self._origin(first[i], second[j])
                if (
                    origin
                    or first[i].outputs != second[j].outputs
                    or _digests(first[i]) != _digests(second[j])
                ):
                    self._differing.add(i)
                if origin:
                    yield origin
                i, j = i + 1, j + 1
                continue
            parting = self._parting(i, j)
            skip = next((skip for skip in _SKIPS if self._meet(i + skip[0], j + skip[1])), None)
            if skip is None:
                yield from self._not_yet_cleared(i, j)
                yield parting
                return
            for side, passed, start, count in zip(self._sides, self._passed, (i, j), skip, strict=True):
                passed |= dict.fromkeys(range(start, start + count), parting)
                self._read_in_passing |= {
                    read.digest for call in side[start : start + count] for read in call.reads
                }
            i, j = i + skip[0], j + skip[1]

    def _not_yet_cleared(self, i: int, j: int) -> Iterator[Origin]:
        """List what was passed over and is still read beyond the places at which the walk ends."""
        for side, passed, cleared, start in zip(
            self._sides, self._passed, self._cleared, (i, j), strict=True
        ):
            read_later = {read.writer for call in side[start:] for read in call.reads} - cleared
            yield from (parting for place, parting in passed.items() if place in read_later)

    def _meet(self, i: int, j: int) -> bool:
        first, second = self._sides
        if i >= len(first) or j >= len(second):
            return False
        a, b = first[i], second[j]
        return bool(a.reads) and _form(a) == _form(b) and _digests(a) == _digests(b)

    def _parting(self, i: int, j: int) -> Origin:
        first, second = self._sides
        skip = next(
            (skip for skip in _SKIPS if not all(skip) and self._go_on_alike(i + skip[0], j + skip[1])), None
        )
        if i < len(first) and j < len(second) and not skip:
            # A side that has begun its backward pass has no operator to set against the other's.
            begins = [
                side[place].step.operator == _BEGINS_BACKWARD for side, place in ((first, i), (second, j))
            ]
            skip = (int(begins[1]), int(begins[0])) if begins[0] != begins[1] else None
        if i == len(first) or (j < len(second) and skip and skip[1]):
            index = first[min(i, len(first) - 1)].index if first else 0
            return replace(
                self._at("operators", second[j], second[j]), index=(index, second[j].index), second_only=True
            )
        if j == len(second) or skip:
            return self._at("operators", first[i], first[i])
        a, b = first[i], second[j]
        types = next(((x, y) for x, y in zip(a.types, b.types, strict=False) if x != y), None)
        return replace(self._at("operators", a, b), other=b.step, other_shapes=b.shapes, other_types=types)

    def _go_on_alike(self, i: int, j: int) -> bool:
        a, b = (
            list(map(_form, side[start : start + _ALIKE]))
            for side, start in zip(self._sides, (i, j), strict=True)
        )
        return bool(a) and a == b

    def _at(self, kind: OriginKind, a: Traced, b: Traced) -> Origin:
        index = (a.index, b.index)
        return Origin(kind=kind, step=a.step, phase=a.phase, rank=self._rank, index=index, shapes=a.shapes)

    def _origin(self, a: Traced, b: Traced) -> Origin | None:
        others = {read.name: read for read in b.reads}
        reads = [(own, others[own.name]) for own in a.reads if own.name in others]
        unequal = [(own, other) for own, other in reads if own.digest != other.digest]
        for own, other in reads:
            if own.digest == other.digest:  # What was passed over has made equal values, so it is harmless.
                self._cleared[0].add(own.writer)
                self._cleared[1].add(other.writer)
        for own, other in unequal:
            parting = self._passed[0].get(own.writer) or self._passed[1].get(other.writer)
            # A trace leaves out what leads to a result only through NumPy, so a side may just seem to lack an operator.
            unmade = {read.digest for read in (own, other) if read.writer is None}
            if parting and unmade <= self._read_in_passing:
                return parting
            if own.writer is None or other.writer is None:
                return replace(self._at("outside", a, b), name=own.name)
            if own.writer not in self._differing:
                writer = self._sides[0][own.writer]
                if writer.kind == "collective":
                    self._differing.add(own.writer)
                    return self._at("collective", writer, self._sides[1][other.writer])
                return replace(self._at("other_part", a, b), name=own.name)
        if a.outputs == b.outputs:
            return None
        if name := next(
            (name for name in a.numbers if a.numbers[name] != b.numbers.get(name, a.numbers[name])), None
        ):
            return replace(self._at("argument", a, b), name=name, values=(a.numbers[name], b.numbers[name]))
        if a.generator != b.generator:
            return self._at("generator", a, b)
        if unequal:
            return None
        kinds: dict[str, OriginKind] = {"random": "same_generator", "compiled": "compiled"}
        return self._at(kinds.get(a.kind, "arithmetic"), a, b)
