"""The kernels that work on one entry or one row at a time: functions, sums, softmax and norms."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

from bitsweep.frameworks.torch.invariant import functions
from bitsweep.frameworks.torch.invariant.cpu.code import F32, F64, Code, Value, vector
from bitsweep.frameworks.torch.invariant.cpu.kernels import Job, Kernel
from bitsweep.frameworks.torch.invariant.engine import Terms
from bitsweep.frameworks.torch.invariant.order import CHAINS

LANES = 16


def _own_rows(code: Code, job: Job) -> Iterator[Value]:
    first = job.item * job.rows_an_item
    return code.loop(first, (first + job.rows_an_item).at_most(job.rows))


def _wide(code: Code, row: Value, start: Value, length: Value, lanes: int = LANES) -> Value:
    return code.load_some(row + start * 4, F32, lanes, length - start).to(F64)


def _write_each(code: Code, job: Job, function: str, inputs: int) -> None:
    # erf's polynomial is long, and each step waits for the last. More lanes fill the wait.
    first, lanes = job.item * job.entries_an_item, 2 * LANES if function in ("erf", "gelu") else LANES
    for start in code.loop(first, (first + job.entries_an_item).at_most(job.entries), lanes):
        values = [_wide(code, source, start, job.entries, lanes) for source in (job.x, job.y)[:inputs]]
        result = functions.BY_NAME[function](*values)
        code.store_some(job.out + start * 4, result.to(F32), job.entries - start)


def sum_of(code: Code, row: Value, length: Value, term: Callable[[Value], Value] | None = None) -> Value:
    """Add up a row's values in float64, or the squares of `term` of each."""
    totals = code.variable(code.constant(vector(F64, CHAINS), 0))
    whole = length - length % CHAINS

    def add(values: Value) -> Value:
        if term is None:
            return totals.get() + values.to(F64)
        root = term(values.to(F64))
        return root.fma(root, totals.get())

    for start in code.loop(0, whole, CHAINS):
        totals.set(add(code.load(row + start * 4, F32, CHAINS)))
    with code.when(whole < length):
        exists = code.constant(vector(F64, CHAINS), list(range(CHAINS))) < (length - whole).to(F64)
        totals.set(
            exists.where(add(code.load_some(row + whole * 4, F32, CHAINS, length - whole)), totals.get())
        )
    return totals.get().by_halves()


def largest_of(code: Code, row: Value, length: Value) -> Value:
    """Give a row's largest value that is not NaN."""
    largest = code.variable(code.constant(vector(F32, LANES), -math.inf))
    for start in code.loop(0, length, LANES):
        values = code.load_some(row + start * 4, F32, LANES, length - start, -math.inf)
        largest.set(values.at_least(largest.get()))
    return largest.get().by_halves(Value.at_least)


def _moments(code: Code, row: Value, length: Value) -> tuple[Value, Value]:
    """Give a row's mean, and the sum of the squares of its distances from that."""
    mean = sum_of(code, row, length) / length.to(F64)
    return mean, sum_of(code, row, length, lambda values: values - mean)


def _write_sums(code: Code, job: Job, terms: Terms) -> None:
    for index in _own_rows(code, job):
        row = job.x + index * job.length * 4
        if terms == "deviations":
            total = _moments(code, row, job.length)[1]
        else:
            total = sum_of(code, row, job.length, (lambda values: values) if terms == "squares" else None)
        total = total / job.divisor.as_float()
        code.store(job.out + index * 4, (job.root != 0).where(total.sqrt(), total).to(F32))


def _write_softmax(code: Code, job: Job, log: bool) -> None:
    for index in _own_rows(code, job):
        row, out, length = job.x + index * job.length * 4, job.out + index * job.length * 4, job.length
        largest = largest_of(code, row, length).to(F64)
        for start in code.loop(0, length, LANES):
            weights = functions.exp(_wide(code, row, start, length) - largest)
            code.store_some(out + start * 4, weights.to(F32), length - start)
        total = sum_of(code, out, length)
        by_row = functions.log(total) if log else 1.0 / total
        for start in code.loop(0, length, LANES):
            values = _wide(code, row if log else out, start, length)
            result = (values - largest) - by_row if log else values * by_row
            code.store_some(out + start * 4, result.to(F32), length - start)


def _write_layer_norm(code: Code, job: Job, has_weight: bool, has_bias: bool) -> None:
    for index in _own_rows(code, job):
        row, out, length = job.x + index * job.length * 4, job.out + index * job.length * 4, job.length
        mean, squares = _moments(code, row, length)
        scale = 1.0 / (squares / length.to(F64) + job.epsilon.as_float()).sqrt()
        code.store(job.means + index * 4, mean.to(F32))
        code.store(job.scales + index * 4, scale.to(F32))
        for start in code.loop(0, length, LANES):
            weight = _wide(code, job.weight, start, length) if has_weight else 1.0
            bias = _wide(code, job.bias, start, length) if has_bias else 0.0
            result = ((_wide(code, row, start, length) - mean) * scale).fma(weight, bias)
            code.store_some(out + start * 4, result.to(F32), length - start)


def _write_batch_norm(code: Code, job: Job) -> None:
    for index in _own_rows(code, job):
        row, out, length = job.x + index * job.length * 4, job.out + index * job.length * 4, job.length
        mean, variance, weight, bias = (
            code.load(table + index % job.channels * 4, F32).to(F64)
            for table in (job.means, job.variances, job.weight, job.bias)
        )
        scale = weight / (variance + job.epsilon.as_float()).sqrt()
        for start in code.loop(0, length, LANES):
            result = (_wide(code, row, start, length) - mean).fma(scale, bias)
            code.store_some(out + start * 4, result.to(F32), length - start)


EACH = Kernel("out x y entries entries_an_item", _write_each)
_ROWS = "out x rows length rows_an_item"
SUMS = Kernel(f"{_ROWS} divisor root", _write_sums)
SOFTMAX = Kernel(_ROWS, _write_softmax)
LAYER_NORM = Kernel(f"{_ROWS} means scales weight bias epsilon", _write_layer_norm)
BATCH_NORM = Kernel(f"{_ROWS} channels means variances weight bias epsilon", _write_batch_norm)
