"""A small array library whose sums, like a BLAS's, take another order from five rows on."""

import numpy as np

VERSION = "1.0"
SWITCHES_AT = 5
# With this on, the order is always that of many rows.
backwards = False


def _operator(function):
    return lambda self, other: Array(function(self.values, getattr(other, "values", other)))


class Array:
    def __init__(self, values):
        self.values = values
        self.shape, self.strides, self.dtype = values.shape, values.strides, values.dtype

    def __getitem__(self, index):
        return Array(self.values[index])

    def __array__(self, dtype=None, copy=None):
        return self.values

    def transpose(self, order):
        return Array(self.values.transpose(order))

    __add__ = _operator(np.add)
    __sub__ = _operator(np.subtract)
    __mul__ = __rmul__ = _operator(np.multiply)
    __matmul__ = _operator(np.matmul)


def row_sums(x):
    terms = x.values[:, ::-1] if backwards or x.shape[0] >= SWITCHES_AT else x.values
    return Array(np.add.accumulate(terms, axis=1)[:, -1])


class RowAtATime:
    """Wraps a function of one array, of any framework."""

    def __init__(self, fn):
        self.fn = fn

    def __call__(self, x):
        return np.concatenate([np.asarray(self.fn(x[row : row + 1])) for row in range(x.shape[0])])
