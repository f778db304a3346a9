"""How many real thresholds each way of searching finds, against a brute-force loop on many trials."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from benchmarks import cases, common, probing
from bitsweep.core import ranges
from bitsweep.method import patterns
from bitsweep.results import Series

LAST = 768
BRUTE_TRIALS = 48
# A reported threshold that those trials miss is a false alarm only if this many more miss it too.
MORE_TRIALS = 3000

Run = Callable[[int], Any]


@dataclass
class Reported:
    """What one method reports for one case."""

    cells: int
    exact: set[int] = field(default_factory=set)
    # Changes that it places only within (previous, size].
    loose: list[tuple[int, int]] = field(default_factory=list)
    # Sizes that it did not measure, and that a period it reports predicts.
    predicted: set[int] = field(default_factory=set)


def _trial(name: str, dtype: str, number: int, last: int = LAST) -> Run:
    """Inputs from torch's own generator, in turn normal, wide, and made so that large terms cancel."""

    def draw(*shape: int) -> Any:
        x = torch.randn(shape, dtype=torch.float64)
        small = 2.0**-12 if dtype == "float16" else 2.0**-18
        kinds = [x, 3 * x, torch.where(torch.rand(shape) < 0.5, x.sign(), x * small)]
        return kinds[number % 3].to(getattr(torch, dtype))

    function, row, others = (cases.OPERATORS | cases.PLANTED)[name]
    x, weights = draw(last, *row), [draw(*shape) for shape in others]
    return lambda size: function(x[:size].clone(), *weights).contiguous().view(torch.uint8).numpy().tobytes()


def _brute_force(trials: list[Run]) -> set[int]:
    reported = set()
    for run in trials:
        previous = run(1)
        for size in range(2, LAST + 1):
            output = run(size)
            if not output.startswith(previous):
                reported.add(size)
            previous = output
    return reported


def _confirmed(name: str, dtype: str, size: int) -> bool:
    trials = (_trial(name, dtype, number, size) for number in range(MORE_TRIALS))
    return any(not run(size).startswith(run(size - 1)) for run in trials)


def _ours(series: Series) -> Reported:
    reported = Reported(ranges.count(series.measured))
    for threshold in series.thresholds:
        if threshold.previous == threshold.size - 1:
            reported.exact.add(threshold.size)
        else:
            reported.loose.append((threshold.previous, threshold.size))
    if series.pattern:
        inside = (size for low, high in reported.loose for size in range(low + 1, high + 1))
        reported.predicted = {size for size in inside if patterns.following(series.pattern, size - 1) == size}
    return reported


def _bisection(run: Run) -> Reported:
    """One input; halve any span whose ends differ in row 0."""
    width, rows = len(run(1)), {}
    reported, spans = Reported(0), [(1, LAST)]
    while spans:
        low, high = spans.pop()
        for size in {low, high} - rows.keys():
            rows[size] = run(size)[:width]
        if rows[low] != rows[high]:
            if high == low + 1:
                reported.exact.add(high)
            else:
                spans += [(low, (low + high) // 2), ((low + high) // 2, high)]
    reported.cells = len(rows)
    return reported


def _ends(run: Run) -> Reported:
    return Reported(2, loose=[] if run(LAST).startswith(run(1)) else [(1, LAST)])


def _score(method: str, scored: list[tuple[set[int], Reported]]) -> list[object]:
    total = sum(len(truth) for truth, _ in scored)
    exact = sum(len(truth & reported.exact) for truth, reported in scored)
    with_periods = sum(len(truth & (reported.exact | reported.predicted)) for truth, reported in scored)
    noticed = sum(bool(reported.exact or reported.loose) for truth, reported in scored if truth)
    alarms = sum(
        len(reported.exact - truth)
        + sum(truth.isdisjoint(range(low + 1, high + 1)) for low, high in reported.loose)
        for truth, reported in scored
    )
    return [
        method,
        f"{noticed} of {sum(bool(truth) for truth, _ in scored)}",
        f"{exact:,} of {total:,} ({exact / total:.1%})",
        f"{with_periods / total:.1%}",
        alarms,
        f"{sum(reported.cells for _, reported in scored) / len(scored):.0f}",
    ]


def _section(title: str, names: dict[str, list[str]]) -> str:
    scored: dict[str, list[tuple[set[int], Reported]]] = {}
    misses = []
    for dtype, own in names.items():
        listed = ",".join(f"'{name}'" for name in own)
        arguments = [
            f"task={cases.__file__}:named",
            f"params.name={listed}",
            f"dtype={dtype}",
            f"size=1..{LAST}",
        ]
        searched = [
            probing.measure(*arguments, f"search={search}").series for search in ("exhaustive", "adaptive")
        ]
        for name, exhaustive, adaptive in zip(own, *searched, strict=True):
            trials = [_trial(name, dtype, number) for number in range(BRUTE_TRIALS)]
            truth = _brute_force(trials)
            methods = {
                "exhaustive": _ours(exhaustive),
                "adaptive": _ours(adaptive),
                "bisection": _bisection(trials[0]),
                "batch 1 against the full batch": _ends(trials[0]),
            }
            unseen = set().union(*(reported.exact for reported in methods.values())) - truth
            truth |= {size for size in unseen if _confirmed(name, dtype, size)}
            for method, reported in methods.items():
                scored.setdefault(method, []).append((truth, reported))
            if wrong := truth ^ methods["exhaustive"].exact:
                misses.append(
                    f"Exhaustive search and the loop disagree on {name} in {dtype} at {sorted(wrong)[:8]}."
                )
    count = sum(map(len, names.values()))
    header = [
        f"{count} {title}",
        "Cases noticed",
        "Thresholds at their size",
        "With periods",
        "False alarms",
        "Cells a case",
    ]
    return "\n\n".join([common.table(header, [_score(*entry) for entry in scored.items()]), *misses])


def run() -> str:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    real = _section("real cases", {"float32": list(cases.OPERATORS), **cases.ALSO})
    return f"{real}\n\n{_section('planted cases', {'float32': list(cases.PLANTED)})}"
