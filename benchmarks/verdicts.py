"""How often a verdict is right, on differences whose truth is known by construction.

Each case runs in each of its dtypes, in plain torch and hidden in a kernel, as a threshold and as a crossing.
"""

import importlib
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks import common, probing
from benchmarks.verdict_cases import ALL, SWITCHES_AT

SETS = {"tuning": "benchmarks.verdict_cases", "written after tuning": "benchmarks.verdict_holdout"}


class Outcome(NamedTuple):
    name: str
    dtype: str
    opaque: bool
    kind: str
    truth: str
    verdict: str | None
    evidence: str | None
    # It is an error below the dtype's rounding, in code that widening cannot reach.
    is_beyond_the_controls: bool


def outcomes(module: str, dtypes: tuple[str, ...] = ALL, seed: int = 0) -> Iterator[Outcome]:
    """Measure a set. A case whose two computations give the same bits here has no verdict, and is left out."""
    cases = importlib.import_module(module)
    for dtype in dtypes:
        names = [name.replace(" ", "_") for name, planted in cases.CASES.items() if dtype in planted.dtypes]
        shared = (
            *(f"task={cases.__file__}:named", f"dtype={dtype}", f"seed={seed}", "params.opaque=false,true"),
            *(f"params.name={','.join(map(repr, names))}", f"size={SWITCHES_AT - 1}..{SWITCHES_AT}"),
        )
        by_size, crossed = probing.measure(*shared), probing.measure(*shared, "variant.side=first,second")
        series = {each.id: each for each in (*by_size.series, *crossed.series)}
        if failed := [each.reason for each in series.values() if each.status != "ok"]:
            raise SystemExit(f"a case did not run: {failed[0]}")
        found = [("threshold", each, t) for each in by_size.series for t in each.thresholds]
        found += [("crossing", series[c.series[0]], c) for c in crossed.crossings if c.status == "differs"]
        for kind, each, finding in found:
            name, opaque = each.settings["params.name"].replace("_", " "), each.settings["params.opaque"]
            planted = cases.CASES[name]
            beyond = planted.needs_widening and opaque
            yield Outcome(name, dtype, opaque, kind, planted.truth, finding.verdict, finding.evidence, beyond)


def score(outcome: Outcome) -> str:
    return (
        "right"
        if outcome.verdict == outcome.truth
        else "undetermined"
        if outcome.verdict == "undetermined"
        else "wrong"
    )


def run() -> str:
    rows, misses = [], []
    for title, module in SETS.items():
        measured = list(outcomes(module))
        for beyond in (False, True):
            own = [outcome for outcome in measured if outcome.is_beyond_the_controls == beyond]
            counts = Counter(map(score, own))
            name = f"{title}, hidden and below rounding" if beyond else title
            rows.append((name, len(own), *(counts[key] for key in ("right", "wrong", "undetermined"))))
        misses += [
            f"- {title}: {o.name}, {o.dtype}, {'hidden' if o.opaque else 'visible'} {o.kind}: {o.verdict}. {o.evidence}"
            for o in measured
            if score(o) != "right" and not o.is_beyond_the_controls
        ]
    return "\n\n".join(
        [common.table(("Set", "Verdicts", "Right", "Wrong", "Undetermined"), rows), "\n".join(misses)]
    )
