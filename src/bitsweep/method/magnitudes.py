"""A difference's size as a part of the output, which is what tells a user whether it matters."""

from __future__ import annotations

from bitsweep.method import bits
from bitsweep.protocol.settings import float_type
from bitsweep.results import Difference, Series


def relative(difference: Difference, series: Series) -> float:
    """Give a difference as a part of its field's largest value. Over fields of several types, that is an upper bound."""
    fields = series.output.dtypes if series.output else {}
    own = [dtype for name, dtype in fields.items() if name in difference.fields]
    types = [difference.computed_in, *(difference.dtypes or ()), *own]
    epsilon = max(
        (bits.epsilon(dtype) for dtype in types if dtype and "float" in dtype),
        default=bits.epsilon(float_type(series)),
    )
    return (difference.max_eps or 0) * epsilon
