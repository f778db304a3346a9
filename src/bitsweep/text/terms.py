"""bitsweep's own terms, each with the few words that explain it wherever it is first shown."""

from __future__ import annotations

import re

from bitsweep.results import Results

TERMS = {
    "series": "one task under one choice of settings, run at every size",
    "threshold": "a size at which the same input gets other bits than at the size before",
    "crossing": "two series that differ in one setting, compared size by size",
    "eps": "one rounding step of the float type at the output's largest value",
    "trial": "one set of inputs, the same at every size",
}

VERDICTS = {
    "rounding": "the same mathematics, rounded in another way: no bug, and harmless while it stays small",
    "not rounding": "the two sides compute different things: look for a bug",
    "nondeterministic": "the same call gives other bits from run to run",
    "undetermined": "the checks could not tell rounding from a bug",
}


# A command has steps, and no sizes, inputs or calls.
_OF_A_COMMAND = {
    "series": "one task under one choice of settings",
    "crossing": "two series that differ in one setting, compared step by step",
    "eps": "one rounding step of the float type at the largest value compared",
}


def _has_sizes(results: Results) -> bool:
    return any(series.status == "ok" and not series.command for series in results.series)


def meanings(results: Results) -> dict[str, str]:
    return TERMS if _has_sizes(results) else _OF_A_COMMAND


def verdicts(results: Results) -> dict[str, str]:
    varies = {"nondeterministic": "the same command gives other bits from run to run"}
    return VERDICTS if _has_sizes(results) else VERDICTS | varies


class Key:
    """Explains each term once, under the first text that uses it."""

    def __init__(self, results: Results | None = None) -> None:
        self._unexplained = dict(meanings(results) if results else TERMS)

    def under(self, text: str) -> str:
        """Give the note to put under `text`, which is empty if that uses no new term."""
        entries = []
        # An explanation may use another term.
        while term := next((term for term in self._unexplained if _uses(text, term)), None):
            entries.append(f"{term}: {self._unexplained.pop(term)}")
            text += f" {entries[-1]}"
        return f"({'; '.join(entries)})" if entries else ""


def _uses(text: str, term: str) -> bool:
    """A word inside a path, a name or a setting is no use of a term."""
    return bool(re.search(rf"(?<![^\s(]){term}s?(?=[,.:;)\]]*(\s|$)|'s)", text, re.IGNORECASE))
