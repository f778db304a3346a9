"""Putting the report together."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from bitsweep.publish.report import explained
from bitsweep.publish.report.rows import Rows, Verdict
from bitsweep.results import Results
from bitsweep.text import accuracy, answer, command_runs, effects, findings, labels, phrases, terms, tokens
from bitsweep.text.names import Namer, machine

MOST_LISTED = 50

# They share one scope, in this order.
_SCRIPTS = ("data", "scale", "tip", "strip", "chart", "explained", "opened", "filters", "lists")


@dataclass(frozen=True)
class _NotRun:
    finding: str
    is_failure: bool
    traceback: str | None
    names: list[str]


def render(results: Results, folder: Path | None = None) -> str:
    """Return the page. Given the sweep's folder, it also holds the text of the causes' scripts."""
    import jinja2
    from markupsafe import Markup

    data = Rows(results).data()
    ran = findings.measured(results)
    paragraphs = answer.paragraphs(results)
    prose = {
        "answer": paragraphs,
        "texts": tokens.lines(results),
        "settings": effects.axis_lines(results),
        "accuracy": _unsaid(accuracy.lines(results), paragraphs),
        "evidence": _unsaid([*findings.evidence(results), *effects.evidence(results)], paragraphs),
        "caveats": _unsaid(findings.caveats(results), paragraphs),
    }
    has_thresholds = any(series.thresholds or series.bit_classes for series in ran)
    headings = ["series", "threshold" * has_thresholds, "crossing" * bool(data["crossings"])]
    given = {value.words for value in data["pool"] if isinstance(value, Verdict)}
    script = '"use strict";\n' + "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.from_string(_asset("report.html.jinja")).render(
        prose,
        results=results,
        terms=_used(terms.meanings(results), [headings, prose, data["pool"]]),
        verdicts={name: meaning for name, meaning in terms.verdicts(results).items() if name in given},
        data=data | {"scripts": explained.scripts(results, folder) if folder else {}},
        command=next((command_runs.line(s.command.arguments) for s in ran if s.command), None),
        label=findings.label_of(ran),
        the_label=labels.the(findings.label_of(ran)),
        has_thresholds=has_thresholds,
        not_run=_not_run(results),
        most=MOST_LISTED,
        hardware=_hardware(results),
        style=Markup(_asset("report.css")),
        script=Markup(script),
        script_hash="sha256-" + base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath("assets").joinpath(name).read_text("utf-8")


def _unsaid(sentences: list[str], paragraphs: list[str]) -> list[str]:
    return [sentence for sentence in sentences if not any(sentence in said for said in paragraphs)]


def _used(meanings: dict[str, str], content: Any) -> dict[str, str]:
    """Keep the terms that appear anywhere in `content`."""
    text = json.dumps(content).lower()
    return {
        term: meaning for term, meaning in meanings.items() if re.search(rf"\b{re.escape(term)}s?\b", text)
    }


def _not_run(results: Results) -> list[_NotRun]:
    namer = Namer((series.task, series.settings) for series in results.series)
    return [
        _NotRun(
            finding=phrases.finding(group[0]),
            is_failure=group[0].status == "failed",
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
