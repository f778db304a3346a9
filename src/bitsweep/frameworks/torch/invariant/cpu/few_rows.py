"""Products with so few rows that packing would cost more than multiplying. Weights are read where they lie."""

from __future__ import annotations

from bitsweep.frameworks.torch.invariant.cpu.code import F32, I64, Code, Value, vector
from bitsweep.frameworks.torch.invariant.cpu.kernels import LINE, Job, Kernel, Stored
from bitsweep.frameworks.torch.invariant.order import CHAINS

# The columns that `SCALED_ROWS` takes at a time.
LANES = 16
LEVELS = CHAINS.bit_length()
_STEPS_AT_ONCE = (8, 2, 1)


def _item(job: Job, stored: Stored) -> tuple[Value, Value, Value, Value, Value]:
    """Give an item's three matrices, its first column and the one after its last."""
    groups = job.columns.divided_up(job.columns_an_item)
    batch, first = job.item // groups, job.item % groups * job.columns_an_item
    return (
        job.left + batch * job.left_batch_stride * 4,
        job.right + batch * job.right_batch_stride * stored.size,
        job.out + batch * job.rows * job.columns * 4,
        first,
        (first + job.columns_an_item).at_most(job.columns),
    )


def dots_at_once(is_one_row: bool) -> int:
    """One row waits for memory, which serves more columns at once better. More rows need the registers."""
    return 4 if is_one_row else 3


def _write_dots(code: Code, job: Job, stored: Stored, is_one_row: bool) -> None:
    """The terms of a column adjoin, as in `Linear`. The lanes of a vector are then the chains."""
    left, right, out, first, stop = _item(job, stored)
    stride, whole = job.right_stride * stored.size, job.terms - job.terms % CHAINS
    at_once = dots_at_once(is_one_row)
    # While several rows are multiplied, the next columns are fetched at an even pace.
    pace = code.constant(I64, CHAINS * stored.size).divided_up(job.rows)
    # The columns that are taken together lie far apart, so that each is part of one long stretch of memory.
    apart = (stop - first).divided_up(at_once)
    for column in code.loop(first, first + apart):
        chosen = [(column + apart * i).at_most(stop - 1) for i in range(at_once)]
        sources = [right + each * stride for each in chosen]
        ahead = code.variable(stride)
        for row in code.loop(0, job.rows):
            own = left + row * job.left_stride * 4
            sums = [code.variable(code.constant(vector(F32, CHAINS), 0)) for _ in chosen]
            for term in code.loop(0, whole, CHAINS):
                for source in () if is_one_row else sources:
                    for line in range(0, CHAINS * stored.size, LINE):
                        code.prefetch(source + ahead.get() + line)
                ahead.set(ahead.get() + pace)
                values = code.load(own + term * 4, F32, CHAINS)
                for source, total in zip(sources, sums, strict=True):
                    total.set(values.fma(stored.load(code, source + term * stored.size, CHAINS), total.get()))
            with code.when(whole < job.terms, likely=False):
                values = code.load_some(own + whole * 4, F32, CHAINS, job.terms - whole)
                for source, total in zip(sources, sums, strict=True):
                    weights = stored.load_some(code, source + whole * stored.size, CHAINS, job.terms - whole)
                    total.set(values.fma(weights, total.get()))
            for each, total in zip(chosen, sums, strict=True):
                result = code.variable(total.get().by_halves() + 0.0)
                with code.when(job.bias != 0):
                    result.set(result.get() + code.load(job.bias + each * 4, F32))
                code.store(out + (row * job.columns + each) * 4, result.get())


def _write_scaled_rows(code: Code, job: Job, stored: Stored) -> None:
    """The columns of a term adjoin, as in GPT-2's layers. Each chain's sums are then a row in scratch memory."""
    left, right, out, first, stop = _item(job, stored)
    width, stride = stop - first, job.right_stride * stored.size
    row_bytes = width.divided_up(LANES) * (LANES * 4)
    level_bytes, start = row_bytes * job.rows, right + first * stored.size
    sums = job.scratch

    def add_terms(term: Value, steps: int) -> None:
        sources = [start + (term + step * CHAINS) * stride for step in range(steps)]
        for row in code.loop(0, job.rows):
            own = left + (row * job.left_stride + term) * 4
            scales = [code.repeat(code.load(own + step * CHAINS * 4, F32), LANES) for step in range(steps)]
            for column in code.loop(0, width, LANES):
                # The last columns are read with some of those before them, so as not to pass the row's end.
                offset = column.at_most(width - LANES) * stored.size
                place = sums + row * row_bytes + column * 4
                total = code.load(place, F32, LANES)
                for source, scale in zip(sources, scales, strict=True):
                    total = scale.fma(stored.load(code, source + offset, LANES), total)
                code.store(place, total)

    zeros = code.constant(vector(F32, LANES), 0)
    top = code.variable(sums)
    for position in code.loop(0, CHAINS):
        for offset in code.loop(0, level_bytes, LANES * 4):
            code.store(sums + offset, zeros)
        term = code.variable(code.load(job.chain_order + position * 8, I64))
        for steps in _STEPS_AT_ONCE:
            with code.as_long_as(lambda: term.get() + (steps - 1) * CHAINS < job.terms):  # noqa: B023
                add_terms(term.get(), steps)
                term.set(term.get() + steps * CHAINS)
        for offset in code.loop(0, level_bytes, LANES * 4):
            total = code.variable(code.load(sums + offset, F32, LANES))
            top.set(sums + level_bytes)
            for _ in code.trailing_ones(position):
                total.set(total.get() + code.load(top.get() + offset, F32, LANES))
                top.set(top.get() + level_bytes)
            code.store(top.get() + offset, total.get())
    for row in code.loop(0, job.rows):
        for column in code.loop(0, width, LANES):
            at = first + column.at_most(width - LANES)
            result = code.variable(code.load(top.get() + row * row_bytes + column * 4, F32, LANES) + 0.0)
            with code.when(job.bias != 0):
                result.set(result.get() + code.load(job.bias + at * 4, F32, LANES))
            code.store(out + (row * job.columns + at) * 4, result.get())


# An item is some columns of one product. The left factor is float32, and its terms adjoin.
_ARGUMENTS = (
    "out left right bias rows columns terms left_batch_stride right_batch_stride left_stride right_stride "
    "columns_an_item chain_order"
)
DOTS = Kernel(_ARGUMENTS, _write_dots)
# It needs `LANES` columns or more.
SCALED_ROWS = Kernel(_ARGUMENTS, _write_scaled_rows)
