"""Products with many rows, and convolutions. A tile of results reads one panel of each factor from start to end."""

from __future__ import annotations

from collections.abc import Callable

from bitsweep.frameworks.torch.invariant import order
from bitsweep.frameworks.torch.invariant.cpu.code import F32, I64, Code, Value, vector
from bitsweep.frameworks.torch.invariant.cpu.kernels import LINE, Job, Kernel, Stored
from bitsweep.frameworks.torch.invariant.cpu.packing import FACTOR, STRIP, Packer, matrix_of

# A tile's partial sums: one for each halving of the chains.
_LEVELS = order.CHAINS.bit_length()


def stack_bytes(rows: int, columns: int) -> int:
    return -(-_LEVELS * rows * columns * 4 // LINE) * LINE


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
    matrix, is_packed = matrix_of(code, job, stored, batch), job.packed_right != 0
    for first in code.loop(start, stop, job.panels_at_once):
        panels = (stop - first).at_most(job.panels_at_once)
        right = is_packed.where(
            job.packed_right + first * job.panel_bytes, job.scratch + stack_bytes(rows, columns)
        )
        with code.when(is_packed == 0):
            Packer(code, job, stored, columns, columns).pack(matrix, first * columns, panels, right)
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


# An item is some panels of the left factor times some of the right. It packs those a few at once, unless the right
# factor is one matrix that is packed already.
MULTIPLY = Kernel(
    f"out packed_left packed_right fetch_stride row_bias column_bias {FACTOR} "
    "pitch rows columns left_matrices left_panels_an_item panels_an_item panels_at_once terms_to_fetch",
    _write_multiplying,
)
