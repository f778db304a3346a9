"""The answer that every view of a sweep opens with."""

from __future__ import annotations

from bitsweep.results import Results
from bitsweep.text import findings


def paragraphs(results: Results) -> list[str]:
    return [" ".join(findings.lead(results))]
