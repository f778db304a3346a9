"""Which side is closer to the truth, in sentences."""

from __future__ import annotations

from bitsweep.results import Results


def lines(results: Results) -> list[str]:
    errors = [found.max_rel for one in results.series for found in one.accuracy]
    return [f"The largest relative error against a reference is {max(errors):.2g}."] if errors else []
