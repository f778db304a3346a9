"""bitsweep's own terms, each with the few words that explain it wherever it is first shown."""

from __future__ import annotations

TERMS = {
    "series": "one task under one choice of settings, run at every size",
    "threshold": "a size at which the same input gets other bits than at the size before",
    "crossing": "two series that differ in one setting, compared size by size",
    "eps": "one rounding step of the float type at the output's largest value",
    "bit class": "sizes that give the same bits as one another",
    "trial": "one set of inputs, the same at every size",
}

VERDICTS = {
    "rounding": "the same mathematics, rounded in another way: harmless unless you need equal bits",
    "not rounding": "the two sides compute different things: look for a bug",
    "nondeterministic": "the same call gives other bits from run to run",
    "undetermined": "the checks could not tell rounding from a bug",
}
