"""Putting the report together."""

from __future__ import annotations

import base64
import hashlib
from collections import Counter
from dataclasses import dataclass
from importlib import resources

from bitsweep.publish import summary
from bitsweep.publish.report import rows
from bitsweep.publish.report.scale import WIDTH, Scale
from bitsweep.results import Results
from bitsweep.text import accuracy, causes, effects, findings, phrases, tokens
from bitsweep.text.names import Namer, machine

MOST_LISTED = 50

_LEGEND = {
    "threshold": "threshold",
    "class-1": "bit class of the largest size",
    **{f"class-{number}": f"class {number}" for number in range(2, 7)},
    "class-7": "further classes",
    "unstable": "nondeterministic",
    "raised": "raised an error",
    "measured": "measured, with no bit class",
    "unmeasured": "not measured",
}
# (id, ground, ink, path) of the fills that report.css names.
_TEXTURES = (
    ("rising", "#009e73", "#fff", "M-1 5L5-1M-1 1L1-1M3 5L5 3"),
    ("falling", "#f0e442", "#000", "M-1-1L5 5M-1 3L1 5M3-1L5 1"),
    ("level", "#7b3294", "#fff", "M0 1.5h4"),
    ("dots", "#9aa3ad", "#000", "M1 1.5h1.5"),
    ("checks", "#fff", "#9a1b1b", "M0 .5h2M0 1.5h2M2 2.5h2M2 3.5h2"),
    ("crosses", "#000", "#ff8a80", "M0 0L4 4M0 4L4 0"),
)


@dataclass(frozen=True)
class _NotRun:
    finding: str
    traceback: str | None
    names: list[str]


def render(results: Results) -> str:
    import jinja2
    from markupsafe import Markup

    def asset(name: str) -> str:
        return resources.files(__package__).joinpath(name).read_text("utf-8")

    scale = Scale(rows.sizes_run(results))
    data = rows.Rows(results, scale).data()
    drawn = {
        kind for place in {row[2] for row in data["series"]} for kind, path in data["pool"][place] if path
    }
    common = Counter(threshold.size for series in results.series for threshold in series.thresholds[:4])
    script = asset("report.js")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.from_string(asset("report.html.jinja")).render(
        results=results,
        answer=" ".join(findings.lead(results)),
        notes=[*findings.evidence(results), *effects.evidence(results), *findings.caveats(results)],
        settings=effects.axis_lines(results),
        blocks={
            "Tokens": tokens.lines(results),
            "Accuracy": accuracy.lines(results),
            "Causes and remedies": causes.lines(results),
        },
        summary=summary.text(results),
        data=data,
        label=findings.label_of(findings.measured(results)),
        width=WIDTH,
        ticks=scale.ticks(size for size, _ in common.most_common(4)),
        stretched=scale.stretched,
        legend=[(kind, meaning) for kind, meaning in _LEGEND.items() if kind in {*drawn, "unmeasured"}],
        textures=_TEXTURES,
        not_run=_not_run(results),
        most=MOST_LISTED,
        hardware=_hardware(results),
        style=Markup(asset("report.css")),
        script=Markup(script),
        script_hash="sha256-" + base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _not_run(results: Results) -> list[_NotRun]:
    namer = Namer((series.task, series.settings) for series in results.series)
    return [
        _NotRun(
            finding=phrases.finding(group[0]),
            traceback=group[0].traceback,
            names=[namer(series, with_hardware=len(results.hardware) > 1) for series in group],
        )
        for group in findings.not_run(results)
    ]


def _hardware(results: Results) -> list[tuple[str, str]]:
    described = []
    for name, hardware in results.hardware.items():
        versions = ", ".join(f"{library} {version}" for library, version in hardware.libraries.items())
        python = hardware.python and f"Python {hardware.python}"
        parts = [machine(hardware), python, versions, phrases.settings(hardware.environment)]
        described.append((name, "; ".join(part for part in parts if part)))
    return described
