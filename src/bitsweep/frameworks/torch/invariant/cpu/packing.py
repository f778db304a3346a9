"""Packing a factor of a product into panels.

A panel is a few lines of a factor as float32, laid out as [chain][step][line], with the chains in the order in which
they are added. Lines past the factor's end repeat its last one and are never stored. Terms past the end are zeros.
"""

from __future__ import annotations

import functools

import numpy as np
from numpy.typing import NDArray

from bitsweep.frameworks.torch.invariant import order
from bitsweep.frameworks.torch.invariant.cpu.code import F32, I64, Code, Value, vector
from bitsweep.frameworks.torch.invariant.cpu.kernels import Job, Kernel, Stored

# Lines are packed this many at a time. It is also the width of the left factor's panels.
STRIP = 8


def steps_and_pitch(terms: int, chains: int) -> tuple[int, int]:
    """Give the steps in a chain, and those from one chain to the next. An odd pitch spreads them over the cache."""
    steps = -(-terms // chains)
    return steps, steps | 1


@functools.lru_cache(maxsize=512)
def places(terms: int, chains: int) -> NDArray[np.int64]:
    """List the step of a panel at which each term goes, and each zero that fills up the chains."""
    steps, pitch = steps_and_pitch(terms, chains)
    starts = np.argsort(order.in_order_of_adding(chains)).astype(np.int64) * pitch
    return np.add.outer(np.arange(steps, dtype=np.int64), starts).ravel()


def _transposed(rows: list[Value]) -> list[Value]:
    """Turn 8 vectors of 8 into their columns, by shuffles that x86 and Arm each have an instruction for."""
    pairs = [
        rows[i].pick(lanes, rows[i + 1])
        for i in range(0, 8, 2)
        for lanes in ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15])
    ]
    fours = [
        pairs[i].pick(lanes, pairs[i + 2])
        for i in (0, 1, 4, 5)
        for lanes in ([0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15])
    ]
    return [
        fours[i].pick(lanes, fours[i + 4])
        for lanes in ([0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15])
        for i in range(4)
    ]


class Packer:
    """Writes the code that packs some panels of one matrix. `lines` of the `width` in a panel are used."""

    def __init__(self, code: Code, job: Job, stored: Stored, width: int, lines: int) -> None:
        self._code, self._job, self._stored, self._width, self._lines = code, job, stored, width, lines

    def pack(self, matrix: Value, first_line: Value, panels: Value, target: Value) -> None:
        code, job = self._code, self._job
        self._matrix, self._first_line, self._target = matrix, first_line, target
        # Terms that follow one another in memory are read 8 at a time.
        in_blocks = (job.terms_adjoin != 0).where(job.terms - job.terms % 8, 0)
        for panel in code.loop(0, panels):
            for term in code.loop(0, in_blocks, 8):
                for strip in code.loop(0, self._width, STRIP):
                    self._block(panel, strip, term)
        for first in code.loop(in_blocks, job.terms, job.terms_at_once):
            for panel in code.loop(0, panels):
                for strip in code.loop(0, self._width, STRIP):
                    self._one_by_one(panel, strip, first, (first + job.terms_at_once).at_most(job.terms))
        for panel in code.loop(0, panels):
            for term in code.loop(job.terms, job.steps * job.chains):
                code.store(self._place(panel, 0, term), code.constant(vector(F32, self._width), 0))

    def _place(self, panel: Value, strip: Value | int, term: Value) -> Value:
        step = self._code.load(self._job.places + term * 8, I64)
        return self._target + panel * self._job.panel_bytes + (step * self._width + strip) * 4

    def _line_offsets(self, panel: Value, strip: Value) -> Value:
        """Give where a strip's lines start. The table goes on past the last line, repeating it."""
        first = self._first_line + panel * self._lines + strip
        return self._code.load(self._job.line_offsets + first * 8, I64, STRIP)

    def _block(self, panel: Value, strip: Value, term: Value) -> None:
        code, stored = self._code, self._stored
        table = self._job.line_offsets + (self._first_line + panel * self._lines + strip) * 8
        start = self._matrix + term * stored.size
        sources = [
            start + code.load(table + 8 * line, I64) * stored.size for line in range(min(self._lines, 8))
        ]
        for source in sources:
            code.prefetch(source + 256)
        rows = [stored.load(code, source, 8) for source in sources]
        for i, column in enumerate(_transposed(rows + rows[: 8 - len(rows)])):
            code.store(self._place(panel, strip, term + i), column)

    def _one_by_one(self, panel: Value, strip: Value, start: Value, stop: Value) -> None:
        code, job, stored = self._code, self._job, self._stored
        lines, counting = (
            self._line_offsets(panel, strip),
            code.constant(vector(I64, STRIP), list(range(STRIP))),
        )
        # The pixels of a strip lie in one run, or in two where an image's row ends.
        first_run, last_run = lines.lane(0), lines.lane(STRIP - 1) - (STRIP - 1)
        in_first = lines == counting + first_run
        is_in_runs = (in_first | (lines == counting + last_run)).in_all_lanes() & (last_run >= first_run)

        def source(term: Value, line: Value) -> Value:
            return self._matrix + (code.load(job.term_offsets + term * 8, I64) + line) * stored.size

        with code.either(is_in_runs) as (then, otherwise):
            with then:
                for term in code.loop(start, stop):
                    code.prefetch(source((term + job.terms_at_once).at_most(job.terms - 1), first_run))
                    runs = [stored.load(code, source(term, run), STRIP) for run in (first_run, last_run)]
                    code.store(self._place(panel, strip, term), in_first.where(*runs))
            with otherwise:
                starts = [lines.lane(i) for i in range(STRIP)]
                for term in code.loop(start, stop):
                    base = source(term, code.constant(I64, 0))
                    values = [code.load(base + line * stored.size, stored.element) for line in starts]
                    code.store(self._place(panel, strip, term), stored.widened(code.join(values)))


# The arguments that describe a factor.
FACTOR = "source batch_offsets line_offsets term_offsets terms_adjoin terms_at_once terms chains steps places panel_bytes"


def matrix_of(code: Code, job: Job, stored: Stored, batch: Value) -> Value:
    return job.source + code.load(job.batch_offsets + batch * 8, I64) * stored.size


def _write_packing(code: Code, job: Job, stored: Stored, is_left: bool) -> None:
    width, lines = (STRIP, job.target.tile_rows) if is_left else (job.target.tile_columns,) * 2
    groups = job.panels.divided_up(job.panels_an_item)
    batch, first = job.item // groups, job.item % groups * job.panels_an_item
    Packer(code, job, stored, width, lines).pack(
        matrix_of(code, job, stored, batch),
        first * lines,
        (job.panels - first).at_most(job.panels_an_item),
        job.packed + (batch * job.panels + first) * job.panel_bytes,
    )


# An item is some panels of one matrix.
PACK = Kernel(f"packed {FACTOR} panels panels_an_item", _write_packing)
