"""Attention for a group of one head's queries: their scores, then their weights, then their sums of values."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bitsweep.frameworks.torch.invariant import functions
from bitsweep.frameworks.torch.invariant.cpu.code import F32, F64, I32, I64, Code, Value, Variable, vector
from bitsweep.frameworks.torch.invariant.cpu.kernels import LINE, Job, Kernel
from bitsweep.frameworks.torch.invariant.cpu.rows import LANES, largest_of, sum_of
from bitsweep.frameworks.torch.invariant.order import CHAINS, KEYS_A_BLOCK, SCORE_CHAINS

QUERIES_AN_ITEM = 32
_KEYS_AT_ONCE = 8


class _Memory(NamedTuple):
    """The addresses in one query's stretch of scratch memory."""

    # They become the list of the weights that are not zero.
    scores: Value
    # The key of each of those weights.
    keys: Value
    # Of the values so far, in float64.
    sums: Value
    # The number of weights, and then the reciprocal of their sum.
    totals: Value


def room_for(keys: int) -> int:
    """Count the entries of a query's scores. Zeros follow the weights, and a list is read a whole block at a time."""
    return -(-keys // LANES) * LANES + KEYS_A_BLOCK


def bytes_a_query(keys: int, value_width: int) -> int:
    lines = -(-(8 * room_for(keys) + 8 * value_width + 16) // LINE)
    return (lines | 1) * LINE  # An odd number of lines spreads the queries over the cache.


def _eight_sums(chains: list[Value]) -> Value:
    """Add up each of 8 vectors by halves, all at once."""

    def halve(a: Value, b: Value, first: list[int], apart: int) -> Value:
        return a.pick(first, b) + a.pick([lane + apart for lane in first], b)

    fours = [halve(chains[i], chains[i + 4], [0, 1, 2, 3, 8, 9, 10, 11], 4) for i in range(4)]
    twos = [halve(fours[i], fours[i + 1], [0, 1, 8, 9, 4, 5, 12, 13], 2) for i in (0, 2)]
    return halve(twos[0], twos[1], [0, 2, 8, 10, 4, 6, 12, 14], 1)


class _Attention:
    def __init__(self, code: Code, job: Job, width: int, value_width: int, has_mask: bool) -> None:
        self._code, self._job, self._width, self._value_width, self._has_mask = (
            code,
            job,
            width,
            value_width,
            has_mask,
        )
        groups = job.queries.divided_up(QUERIES_AN_ITEM)
        self._first = job.item % groups * QUERIES_AN_ITEM
        self._stop = (self._first + QUERIES_AN_ITEM).at_most(job.queries)
        self._head, self._batch = job.item // groups % job.heads, job.item // (groups * job.heads)
        shared = self._head // job.heads_a_key
        self._query, self._key, self._value, self._mask = (
            getattr(job, name)
            + (self._batch * getattr(job, f"{name}_batch") + head * getattr(job, f"{name}_head")) * 4
            for name, head in (
                ("query", self._head),
                ("key", shared),
                ("value", shared),
                ("mask", self._head),
            )
        )

    def _queries(self) -> Iterator[Value]:
        return self._code.loop(self._first, self._stop)

    def _keys_seen_by(self, query: Value) -> Value:
        job = self._job
        return (job.causal != 0).where((query + 1).at_most(job.keys), job.keys)

    def _memory(self, query: Value) -> _Memory:
        job = self._job
        scores = job.scratch + (query - self._first) * job.bytes_a_query
        sums = scores + job.room * 8
        return _Memory(scores, scores + job.room * 4, sums, sums + self._value_width * 8)

    def _result_row(self, query: Value) -> Value:
        return (self._batch * self._job.queries + query) * self._job.heads + self._head

    def score(self) -> None:
        code, job = self._code, self._job
        scale = job.scale.as_float().to(F32)
        for key in code.loop(0, self._keys_seen_by(self._stop - 1).divided_up(LANES) * LANES, _KEYS_AT_ONCE):
            rows = [(key + i).at_most(job.keys - 1) for i in range(_KEYS_AT_ONCE)]
            sources, done = [self._key + row * job.key_row * 4 for row in rows], self._first
            if not self._has_mask:
                # Most keys are seen by all the queries, and need no checks.
                done = (key + _KEYS_AT_ONCE <= self._keys_seen_by(self._first)).where(self._stop, self._first)
                for query in code.loop(self._first, done):
                    code.store(self._memory(query).scores + key * 4, self._products(query, sources) * scale)
            for query in code.loop(done, self._stop):
                self._score_with_checks(query, key, sources, scale)

    def _score_with_checks(self, query: Value, key: Value, sources: list[Value], scale: Value) -> None:
        code, job = self._code, self._job
        counting = code.constant(vector(I32, _KEYS_AT_ONCE), list(range(_KEYS_AT_ONCE)))
        hidden, bias = (code.constant(vector(F32, _KEYS_AT_ONCE), value) for value in (-math.inf, 0))
        if self._has_mask:
            bias = code.load_some(
                self._mask + (query * job.mask_row + key) * 4, F32, _KEYS_AT_ONCE, job.keys - key
            )
        bias = (counting < (self._keys_seen_by(query) - key).to(I32)).where(bias, hidden)
        is_hidden, scores = bias == hidden, code.variable(hidden)
        with code.when(is_hidden.in_all_lanes() == 0):
            scores.set(is_hidden.where(hidden, self._products(query, sources) * scale + bias))
        code.store(self._memory(query).scores + key * 4, scores.get())

    def _products(self, query: Value, keys: list[Value]) -> Value:
        code, row, chains = self._code, self._query + query * self._job.query_row * 4, list[Value]()
        for offset in range(0, self._width * 4, SCORE_CHAINS * 4):
            own, *others = (code.load(source + offset, F32, SCORE_CHAINS) for source in (row, *keys))
            chains = [own.fma(other, chains[i]) if chains else own * other for i, other in enumerate(others)]
        return _eight_sums(chains)

    def weigh(self) -> None:
        code, job = self._code, self._job
        for query in self._queries():
            scores, chosen, sums, totals = self._memory(query)
            length = self._keys_seen_by(query).divided_up(LANES) * LANES
            largest, count = largest_of(code, scores, length), code.variable(0)
            for key in code.loop(0, length, LANES):
                values = code.load(scores + key * 4, F32, LANES)
                with code.when((values == -math.inf).in_all_lanes() == 0):
                    self._keep(functions.attention_weight(values - largest), key, scores, chosen, count)
            code.store(scores + count.get() * 4, code.constant(vector(F32, CHAINS), 0))
            total = sum_of(code, scores, count.get().divided_up(CHAINS) * CHAINS)
            is_empty = count.get() == 0
            code.store(totals, count.get())
            code.store(totals + 8, is_empty.where(0.0, 1.0 / total))
            code.store(sums, code.constant(vector(F64, self._value_width), 0))
            log_sum = is_empty.where(0.0, largest.to(F64) + functions.log(total))
            code.store(job.log_sums + self._result_row(query) * 4, log_sum.to(F32))

    def _keep(self, weights: Value, key: Value, scores: Value, chosen: Value, count: Variable) -> None:
        """Add the weights that are not zero, and their keys, to a query's lists."""
        code, start = self._code, count.get()
        code.store(scores + start * 4, weights)
        code.store(chosen + start * 4, code.constant(vector(I32, LANES), list(range(LANES))) + key.to(I32))
        count.set(start + LANES)
        with code.when((weights != 0.0).in_all_lanes() == 0):
            count.set(start)
            for lane in code.loop(0, LANES):
                weight = code.load(scores + (start + lane) * 4, F32)
                code.store(scores + count.get() * 4, weight)
                code.store(chosen + count.get() * 4, (key + lane).to(I32))
                count.set(count.get() + (weight != 0.0).to(I64))

    def add_values(self) -> None:
        """Go through the blocks with all the queries together, which mostly need the same values."""
        code, job = self._code, self._job
        for first in code.loop(0, self._keys_seen_by(self._stop - 1), KEYS_A_BLOCK):
            for query in code.loop(self._first, self._stop, 2):
                pair = query, (query + 1).at_most(self._stop - 1)
                counts = [code.load(self._memory(each).totals, I64) for each in pair]
                keys = [code.load(self._memory(each).keys + first * 4, I32, KEYS_A_BLOCK) for each in pair]
                is_whole = counts[0].at_most(counts[1]) >= first + KEYS_A_BLOCK
                are_alike = is_whole & (keys[0] == keys[1]).in_all_lanes() & (pair[1] > query)
                with code.either(are_alike) as (both, apart):
                    with both:
                        self._add_block(pair, first, first + KEYS_A_BLOCK)
                    with apart:
                        for each in code.loop(query, pair[1] + 1):
                            count = code.load(self._memory(each).totals, I64)
                            self._add_block([each], first, count.at_most(first + KEYS_A_BLOCK))
        for query in self._queries():
            _, _, sums, totals = self._memory(query)
            out = job.out + self._result_row(query) * (self._value_width * 4)
            for offset in code.loop(0, self._value_width * 4, 32):
                result = code.load(sums + offset * 2, F64, 8) * code.load(totals + 8, F64)
                code.store(out + offset, result.to(F32))

    def _add_block(self, queries: Sequence[Value], first: Value, stop: Value) -> None:
        """Add one block for some queries that have the same keys in it. Eight registers of sums keep a CPU busy."""
        code, job = self._code, self._job
        memories, at_once = [self._memory(query) for query in queries], 8 * job.target.lanes // len(queries)
        for start in range(0, self._value_width, at_once):
            lanes = min(at_once, self._value_width - start)
            totals = [code.variable(code.constant(vector(F32, lanes), 0)) for _ in queries]
            for place in code.loop(first * 4, stop * 4, 4):
                row = self._value + code.load(memories[0].keys + place, I32).to(I64) * (job.value_row * 4)
                values = code.load(row + start * 4, F32, lanes)
                for memory, total in zip(memories, totals, strict=True):
                    total.set(values.fma(code.load(memory.scores + place, F32), total.get()))
            for memory, total in zip(memories, totals, strict=True):
                place = memory.sums + start * 8
                code.store(place, code.load(place, F64, lanes) + total.get().to(F64))


def _write(code: Code, job: Job, width: int, value_width: int, has_mask: bool) -> None:
    attention = _Attention(code, job, width, value_width, has_mask)
    attention.score()
    attention.weigh()
    attention.add_values()


_STRIDES = " ".join(
    f"{name} {name}_batch {name}_head {name}_row" for name in ("query", "key", "value", "mask")
)
ATTENTION = Kernel(
    f"out log_sums heads heads_a_key queries keys causal scale room bytes_a_query {_STRIDES}", _write
)
