"""What bitsweep relies on inside `mlflow server`: the routes that run commands, and how it starts a web server.

Tests check each against MLflow.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

# The Assistant runs a shell and coding agents for its caller. A job is a process that runs what its caller chose,
# and these routes submit one. Searched for anywhere in a path, since a prefix can come first.
_RUNS_COMMANDS = re.compile(
    r"api/+[\d.]+/+(jobs|mlflow/+(assistant|jobs|prompt-optimization|(scorer|issues|genai/+evaluate)/+invoke))(/|$)"
)
# No job runners, and no scorers that are Python source.
NO_JOBS = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_SERVER_ENABLE_CUSTOM_SCORERS": "false"}

# By web server: the options that say that the app is made by a function, and how that function is named.
_FACTORIES = {
    "uvicorn": (["--factory"], "asgi"),
    "gunicorn": ([], "wsgi()"),
    "waitress": (["--call"], "wsgi"),
}


def runs_commands(path: str) -> bool:
    return bool(_RUNS_COMMANDS.search(path))


def serve(
    arguments: Sequence[str],
    prepare: Callable[[Mapping[str, Any]], Callable[[str], Mapping[str, str]]],
    module: str,
) -> NoReturn:
    """Run `mlflow server`, with the function `asgi` or `wsgi` of `module` making the app.

    `prepare` gets the parsed options before MLflow opens any store. What it returns is given the name of the app
    that MLflow meant to serve, and gives variables for the web server. This process then becomes that server.
    """
    import mlflow.server
    from mlflow.cli import cli, server

    original = server.callback

    def prepared(**options: Any) -> None:
        variables = prepare(options)

        def become(command: list[str], *, extra_env: Mapping[str, str], **_: object) -> NoReturn:
            *start, app = command
            flags, factory = _FACTORIES[start[2]]
            environment = {**os.environ, **extra_env, **variables(app.removesuffix("()"))}
            os.execve(start[0], [*start, *flags, f"{module}:{factory}"], environment)

        # Setting a name that MLflow no longer has would leave the server open.
        if not hasattr(mlflow.server, "_exec_cmd"):
            raise RuntimeError(f"bitsweep cannot guard the server of MLflow {mlflow.__version__}")
        mlflow.server._exec_cmd = become
        original(**options)

    server.callback = prepared
    cli(["server", *arguments], prog_name="mlflow")
    raise AssertionError("a click command ends by exiting")
