"""`bitsweep nodes`."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bitsweep.cli import options
from bitsweep.core.errors import UserError
from bitsweep.publish import terminal
from bitsweep.text import phrases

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
) -> None:
    """Show the hardware classes, and what each can and cannot run."""
    from bitsweep.cli import background
    from bitsweep.core import records
    from bitsweep.plan import build
    from bitsweep.publish.progress import Bar
    from bitsweep.schedule import survey

    for argument in arguments or ():
        if not argument.lstrip("+").startswith(("cluster=", "cluster.")):
            raise UserError(f'nodes takes only cluster=NAME and cluster.KEY=VALUE, not "{argument}"')
    config = build.build(arguments or []).plan.cluster

    def show() -> int:
        found: list[Survey] = []
        with background.on(config) as running:
            with Bar() as bar:
                running.start(lambda: found.extend(survey.take(running.cluster, bar)))
                running.wait()
            running.warn_of_nodes_left_out()
        if as_json:
            options.print_json({"classes": records.encode(found)})
        else:
            terminal.say("\n\n".join(map(_text, found)))
        return 0

    background.exit_after(show)


def _pairs(values: dict[str, Any], between: str) -> str:
    return ", ".join(f"{name}{between}{value}" for name, value in values.items())


def _text(found: Survey) -> str:
    hardware = found.hardware
    refusals: dict[str, list[str]] = {}
    for name, reason in found.cannot_run.items():
        refusals.setdefault(reason, []).append(name)
    rows = [
        ("nodes", ", ".join(found.nodes[:8]) + (", ..." if found.nodes[8:] else "")),
        ("cpu", hardware.cpu),
        ("gpu", hardware.gpu and hardware.gpu + (f", driver {hardware.driver}" if hardware.driver else "")),
        ("libraries", _pairs({"python": hardware.python, **hardware.libraries}, " ")),
        ("variables", _pairs(hardware.environment, "=")),
        ("can run", ", ".join(found.can_run) or "nothing"),
        *(("cannot run", f"{', '.join(names)}: {reason}") for reason, names in refusals.items()),
    ]
    counts = {"node": len(found.nodes), "core": found.cpus, "GPU": found.gpus}
    title = (
        f"{found.id}: {', '.join(phrases.counted(count, noun) for noun, count in counts.items() if count)}"
    )
    wrapper = textwrap.TextWrapper(110, subsequent_indent=" " * 14, break_on_hyphens=False)
    return "\n".join([title, *(wrapper.fill(f"  {name:10}  {text}") for name, text in rows if text)])
