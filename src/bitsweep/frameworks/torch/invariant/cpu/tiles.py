"""Products with many rows, and convolutions: both factors are packed, and multiplied a tile at a time.

A panel is a few lines of a factor as float32, laid out as [chain][step][line], with the chains in the order in which
they are added. A tile of results then reads one panel of each factor from start to end. Lines past the factor's end
repeat its last one and are never stored. Terms past the end are zeros.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from bitsweep.frameworks.torch.invariant import order
from bitsweep.frameworks.torch.invariant.cpu.code import F32, I64, Code, Value, vector
from bitsweep.frameworks.torch.invariant.cpu.kernels import LINE, Job, Kernel, Stored

# Lines are packed this many at a time. It is also the width of the left factor's panels.
STRIP = 8
# A tile's partial sums: one for each halving of the chains.
_LEVELS = order.CHAINS.bit_length()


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


def stack_bytes(rows: int, columns: int) -> int:
    return -(-_LEVELS * rows * columns * 4 // LINE) * LINE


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


class _Packer:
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


_FACTOR = "source batch_offsets line_offsets term_offsets terms_adjoin terms_at_once terms chains steps places panel_bytes"


def _matrix(code: Code, job: Job, stored: Stored, batch: Value) -> Value:
    return job.source + code.load(job.batch_offsets + batch * 8, I64) * stored.size


def _write_packing(code: Code, job: Job, stored: Stored, is_left: bool) -> None:
    width, lines = (STRIP, job.target.tile_rows) if is_left else (job.target.tile_columns,) * 2
    groups = job.panels.divided_up(job.panels_an_item)
    batch, first = job.item // groups, job.item % groups * job.panels_an_item
    _Packer(code, job, stored, width, lines).pack(
        _matrix(code, job, stored, batch),
        first * lines,
        (job.panels - first).at_most(job.panels_an_item),
        job.packed + (batch * job.panels + first) * job.panel_bytes,
    )


class _Tile:
    """Writes the code that multiplies two panels. The sums of one chain are in registers, and those that wait to be
    added are in scratch memory: level n holds the sum of 2ⁿ chains."""

    def __init__(self, code: Code, job: Job, left: Value, right: Value) -> None:
        self._code, self._job, self._left, self._right = code, job, left, right
        self._rows, self._columns, self._lanes = (
            job.target.tile_rows,
            job.target.tile_columns,
            job.target.lanes,
        )
        zeros = code.constant(vector(F32, self._lanes), 0)
        starts = range(0, self._rows * self._columns, self._lanes)
        self._sums = {start: code.variable(zeros) for start in starts}

    def multiply(self, fetch: Callable[[], None]) -> Value:
        """Give the address of the results."""
        code, job, level_bytes = self._code, self._job, self._rows * self._columns * 4
        top = code.variable(job.scratch)
        for first in code.loop(0, job.chains, order.FEWEST_CHAINS):
            fetch()
            for chain in range(order.FEWEST_CHAINS):
                self._run(first + chain)
                # As in counting in binary, each trailing one of a chain's number is a level that waits for it.
                level = 0
                while chain >> level & 1:
                    self._add(job.scratch + level * level_bytes)
                    level += 1
                if chain < order.FEWEST_CHAINS - 1:
                    self._put(job.scratch + level * level_bytes)
            top.set(job.scratch + level * level_bytes)
            for _ in code.trailing_ones(first // order.FEWEST_CHAINS):
                self._add(top.get())
                top.set(top.get() + level_bytes)
            self._put(top.get())
        return top.get()

    def _run(self, chain: Value) -> None:
        start = chain * self._job.pitch
        left, right = self._left + start * (STRIP * 4), self._right + start * (self._columns * 4)
        # Starting with a plain product is much quicker than clearing the sums, and changes only a zero's sign.
        self._step(left, right, is_first=True)
        for step in self._code.loop(1, self._job.steps):
            self._step(left + step * (STRIP * 4), right + step * (self._columns * 4), is_first=False)

    def _step(self, left: Value, right: Value, is_first: bool) -> None:
        code, lanes = self._code, self._lanes
        across = {
            column: code.load(right + column * 4, F32, lanes) for column in range(0, self._columns, lanes)
        }
        for row in range(self._rows):
            down = code.repeat(code.load(left + row * 4, F32), lanes)
            for column, values in across.items():
                total = self._sums[row * self._columns + column]
                total.set(down * values if is_first else down.fma(values, total.get()))

    def _add(self, level: Value) -> None:
        for start, total in self._sums.items():
            total.set(total.get() + self._code.load(level + start * 4, F32, self._lanes))

    def _put(self, level: Value) -> None:
        for start, total in self._sums.items():
            self._code.store(level + start * 4, total.get())


def _store_tile(
    code: Code,
    job: Job,
    results: Value,
    batch: Value,
    left_matrix: Value,
    first_row: Value,
    first_column: Value,
) -> None:
    rows, columns = job.target.tile_rows, job.target.tile_columns
    left_over = job.columns - first_column
    bias = code.variable(code.constant(vector(F32, columns), 0))
    with code.when(job.column_bias != 0):
        bias.set(code.load_some(job.column_bias + first_column * 4, F32, columns, left_over))
    first_bias = job.row_bias + left_matrix * job.rows * 4
    for row in code.loop(first_row, (first_row + rows).at_most(job.rows)):
        with code.when(job.row_bias != 0):
            bias.set(code.repeat(code.load(first_bias + row * 4, F32), columns))
        totals = code.load(results + (row - first_row) * (columns * 4), F32, columns)
        target = job.out + ((batch * job.rows + row) * job.columns + first_column) * 4
        code.store_some(target, (totals + 0.0) + bias.get(), left_over)


def _fetcher(code: Code, job: Job, start: Value, stored: Stored, part: Value) -> Callable[[], None]:
    """Give what asks for a little of a panel that will be needed next, so that memory works while the CPU does.

    Each tile that is multiplied meanwhile asks for its own part.
    """
    each = job.terms_to_fetch
    term = code.variable(part * each * (job.chains // order.FEWEST_CHAINS))

    def fetch() -> None:
        for own in code.loop(term.get(), (term.get() + each).at_most(job.terms)):
            for line in range(0, job.target.tile_columns * stored.size, LINE):
                code.prefetch(start + own * job.fetch_stride + line, level=2)
        term.set(term.get() + each)

    return fetch


def _write_multiplying(code: Code, job: Job, stored: Stored) -> None:
    rows, columns = job.target.tile_rows, job.target.tile_columns
    left_panels, right_panels = job.rows.divided_up(rows), job.columns.divided_up(columns)
    runs, blocks = (
        right_panels.divided_up(job.panels_an_item),
        left_panels.divided_up(job.left_panels_an_item),
    )
    batch, left_matrix = job.item // (runs * blocks), job.item // (runs * blocks) % job.left_matrices
    start, top = job.item % runs * job.panels_an_item, job.item // runs % blocks * job.left_panels_an_item
    stop, bottom = (
        (start + job.panels_an_item).at_most(right_panels),
        (top + job.left_panels_an_item).at_most(left_panels),
    )
    matrix, is_packed = _matrix(code, job, stored, batch), job.packed_right != 0
    for first in code.loop(start, stop, job.panels_at_once):
        panels = (stop - first).at_most(job.panels_at_once)
        right = is_packed.where(
            job.packed_right + first * job.panel_bytes, job.scratch + stack_bytes(rows, columns)
        )
        with code.when(is_packed == 0):
            _Packer(code, job, stored, columns, columns).pack(matrix, first * columns, panels, right)
        for down in code.loop(top, bottom):
            left = job.packed_left + (left_matrix * left_panels + down) * (
                job.chains * job.pitch * (STRIP * 4)
            )
            for across in code.loop(0, panels):
                coming = (first + panels + across).at_most(stop - 1)
                unpacked = matrix + code.load(job.line_offsets + coming * (columns * 8), I64) * stored.size
                ahead = is_packed.where(job.packed_right + coming * job.panel_bytes, unpacked)
                tile = _Tile(code, job, left, right + across * job.panel_bytes)
                results = tile.multiply(_fetcher(code, job, ahead, stored, down - top))
                _store_tile(code, job, results, batch, left_matrix, down * rows, (first + across) * columns)


# An item is some panels of one matrix.
PACK = Kernel(f"packed {_FACTOR} panels panels_an_item", _write_packing)
# An item is some panels of the left factor times some of the right. It packs those a few at once, unless the right
# factor is one matrix that is packed already.
MULTIPLY = Kernel(
    f"out packed_left packed_right fetch_stride row_bias column_bias {_FACTOR} "
    "pitch rows columns left_matrices left_panels_an_item panels_an_item panels_at_once terms_to_fetch",
    _write_multiplying,
)
