"""MLflow's web app behind a `Gate`, as each of the web server's workers builds it: ASGI for uvicorn, or WSGI."""

from __future__ import annotations

import inspect
import json
import os
import pkgutil
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from bitsweep.core import records
from bitsweep.publish.tracking.gate import Gate, Refused

# The gate holds a secret, which other users could read on a command line.
_GATE_VARIABLE, _APP_VARIABLE = "BITSWEEP_MLFLOW_GATE", "BITSWEEP_MLFLOW_APP"
# A page's address holds the token, and neither a linked site nor an HTML artifact should learn it.
_REFERRER_POLICY = (b"referrer-policy", b"strict-origin")


def variables(gate: Gate, app: str) -> dict[str, str]:
    """Give the environment in which `asgi` and `wsgi` put `app`, named as "module:name", behind `gate`."""
    return {_GATE_VARIABLE: json.dumps(records.encode(gate)), _APP_VARIABLE: app}


def _load() -> tuple[Gate, Any]:
    gate = records.decode(Gate, json.loads(os.environ[_GATE_VARIABLE]))
    app = pkgutil.resolve_name(os.environ[_APP_VARIABLE])
    return gate, app() if inspect.isfunction(app) else app


def asgi() -> Callable[[Any, Any, Any], Awaitable[None]]:
    from starlette.responses import PlainTextResponse

    gate, app = _load()
    is_mlflows_own = os.environ[_APP_VARIABLE].startswith("mlflow.")

    async def gated(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan":
            # MLflow starts up only its Assistant and its jobs, and removes other servers' Docker containers.
            if not is_mlflows_own:
                await app(scope, receive, send)
            return
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        decision = gate.decide(scope["path"], headers)
        if isinstance(decision, Refused):
            await PlainTextResponse(decision.text, decision.status, decision.headers)(scope, receive, send)
            return

        async def send_with_policy(message: Any) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), _REFERRER_POLICY]
            await send(message)

        if decision.prefix:
            raw_path = b"/" + scope["raw_path"][1:].partition(b"/")[2]
            scope = scope | {"path": scope["path"][decision.prefix :], "raw_path": raw_path}
        await app(scope, receive, send_with_policy)

    return gated


def wsgi() -> Callable[[Any, Any], Iterable[bytes]]:
    from werkzeug import Request, Response

    gate, app = _load()

    def gated(environ: Any, start_response: Any) -> Iterable[bytes]:
        request = Request(environ, shallow=True)
        decision = gate.decide(request.path, {name.lower(): value for name, value in request.headers})
        if isinstance(decision, Refused):
            return Response(decision.text, decision.status, decision.headers)(environ, start_response)
        environ["PATH_INFO"] = environ["PATH_INFO"][decision.prefix :]
        answer: Iterable[bytes] = app(environ, start_response)
        return answer

    return gated
