"""The dot product of two vectors of uniform values, by the framework's own routine."""

from bitsweep import Case, Workload, exact


def dot(case: Case) -> Workload:
    multiply = case.xp.dot
    x, y = case.rand(case.max_size), case.rand(case.max_size)
    return Workload(multiply, x, y, compare="settings", reference=exact.dot, label="length")
