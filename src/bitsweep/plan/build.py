"""From the command line's arguments to the plan of a sweep."""

from __future__ import annotations

import datetime
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bitsweep.core.redaction import redact
from bitsweep.core.version import __version__
from bitsweep.method import search
from bitsweep.plan import compose, matrix, saving, spec
from bitsweep.protocol.plan import Plan


@dataclass(frozen=True)
class Planned:
    """A plan, with what the command line needs and the journal does not keep."""

    plan: Plan
    matrix: matrix.Matrix
    # Cells that every series measures; an adaptive search adds more.
    sizes: int
    # The config's MLflow URI with its password, which the plan does not hold.
    tracking_uri: str | None


def build(arguments: Sequence[str]) -> Planned:
    checked = spec.check(compose.compose(arguments))
    options = checked.options
    sizes = len(search.first_sizes(checked.sizes, options["search"], options["seed"]))
    expanded = matrix.expand(checked, sizes)
    now = datetime.datetime.now().astimezone()

    def section(name: str) -> dict[str, Any]:
        own = {key.removeprefix(name): value for key, value in options.items() if key.startswith(name)}
        return {key: redact(value) if isinstance(value, str) else value for key, value in own.items()}

    plan = Plan(
        id=f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}",
        name=checked.name,
        created=now.isoformat(timespec="seconds"),
        version=__version__,
        tasks={name: task.ref for name, task in checked.tasks.items()},
        points=expanded.points,
        links=expanded.links,
        sizes=checked.sizes,
        hardware=checked.hardware,
        cluster=section("cluster."),
        mlflow=section("mlflow."),
        config=saving.as_yaml(checked),
        **{key: value for key, value in options.items() if "." not in key},
    )
    return Planned(plan, expanded, sizes, options["mlflow.uri"])
