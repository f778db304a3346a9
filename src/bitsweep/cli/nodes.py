"""`bitsweep nodes`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bitsweep.cli import options
from bitsweep.core import records
from bitsweep.publish import terminal
from bitsweep.text import layout, phrases

if TYPE_CHECKING:
    from bitsweep.schedule.survey import Survey


def command(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[key=value ...]",
            help="The cluster, such as cluster.address=HOST:6379.",
            show_default=False,
        ),
    ] = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Show the hardware classes, and what each can and cannot run."""
    from bitsweep.cli import driving
    from bitsweep.driver import nodes

    plan = nodes.plan_for(arguments or [])
    with driving.reporting_errors():
        cluster = nodes.survey_cluster(plan, os.environ)
        driving.warn_of_nodes(cluster.left_out)
        if as_json:
            options.print_json({"classes": records.encode(cluster.classes)})
        else:
            terminal.say("\n\n".join(map(_text, cluster.classes)))


def _pairs(values: dict[str, Any], between: str) -> str:
    return ", ".join(f"{name}{between}{value}" for name, value in values.items())


def _text(survey: Survey) -> str:
    hardware = survey.hardware
    refusals: dict[str, list[str]] = {}
    for name, reason in survey.cannot_run.items():
        refusals.setdefault(reason, []).append(name)
    rows = [
        ("nodes", ", ".join(survey.nodes[:8]) + (", ..." if survey.nodes[8:] else "")),
        ("cpu", hardware.cpu),
        ("gpu", hardware.gpu and hardware.gpu + (f", driver {hardware.driver}" if hardware.driver else "")),
        ("libraries", _pairs({"python": hardware.python, **hardware.libraries}, " ")),
        ("variables", _pairs(hardware.environment, "=")),
        ("can run", ", ".join(survey.can_run) or "nothing"),
        *(("cannot run", f"{', '.join(names)}: {reason}") for reason, names in refusals.items()),
    ]
    counts = {"node": len(survey.nodes), "core": survey.cpus, "GPU": survey.gpus}
    title = (
        f"{survey.id}: {', '.join(phrases.counted(count, noun) for noun, count in counts.items() if count)}"
    )
    return "\n".join([title, *layout.columns(((name, text) for name, text in rows if text), name_width=10)])
