"""From the command line's arguments to the plan of a sweep."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bitsweep.core.redaction import redact
from bitsweep.core.version import __version__
from bitsweep.method import search
from bitsweep.plan import command_files, compose, matrix, saving, spec
from bitsweep.plan.hydra_node import Job
from bitsweep.plan.locating import Flags
from bitsweep.protocol.plan import Plan


@dataclass(frozen=True)
class Planned:
    """A plan, with what the command line needs and the journal does not keep."""

    plan: Plan
    matrix: matrix.Matrix
    # Cells that every series measures; an adaptive search adds more. A command has none, as only a run tells its steps.
    sizes: int
    # The config's MLflow URI with its password, which the plan does not hold.
    tracking_uri: str | None
    job: Job


def build(arguments: Sequence[str], flags: Flags | None = None) -> Planned:
    config = compose.compose(arguments, flags)
    checked, job = spec.check(config), config.job
    options = checked.options
    sizes = (
        0 if checked.command else len(search.first_sizes(checked.sizes, options["search"], options["seed"]))
    )
    expanded = matrix.expand(checked, sizes)
    refs = {name: task.ref for name, task in checked.tasks.items()}
    if checked.command:
        refs = {
            name: command_files.attach(ref, expanded.points, checked.folders) for name, ref in refs.items()
        }

    def section(name: str) -> dict[str, Any]:
        own = {key.removeprefix(name): value for key, value in options.items() if key.startswith(name)}
        return {key: redact(value) if isinstance(value, str) else value for key, value in own.items()}

    plan = Plan(
        id=job.id,
        name=checked.name,
        created=job.started.astimezone().isoformat(timespec="seconds"),
        version=__version__,
        tasks=refs,
        points=expanded.points,
        links=expanded.links,
        sizes=checked.sizes,
        hardware=checked.hardware,
        cluster=section("cluster."),
        mlflow=section("mlflow."),
        config=saving.as_yaml(checked),
        **{key: value for key, value in options.items() if "." not in key},
    )
    return Planned(plan, expanded, sizes, options["mlflow.uri"], job)
