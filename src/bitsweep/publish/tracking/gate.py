"""Deciding which requests reach an MLflow server. By itself MLflow takes any caller on loopback for its operator.

`bitsweep ui` has a token, which its links carry as the first part of the path: /token=.../#/experiments. MLflow's
pages use relative addresses, so every request of theirs carries it too. A cookie would be sent to every other
port of 127.0.0.1, whoever listens there. A shared server has a password, which browsers ask for. MLflow's clients
can give either in MLFLOW_TRACKING_TOKEN or MLFLOW_TRACKING_PASSWORD.
"""

from __future__ import annotations

import base64
import hmac
from collections.abc import Mapping
from dataclasses import dataclass, field
from http import HTTPStatus

from bitsweep.publish.tracking import server_internals

_NO_TOKEN = "Open a link that `bitsweep ui` printed, or put the token from one in MLFLOW_TRACKING_TOKEN."
_NO_PASSWORD = (
    "This server needs its password, from the file `password` in its folder: put it in MLFLOW_TRACKING_TOKEN."
)
_CLOSED = "bitsweep does not serve MLflow's Assistant or its jobs, since they run commands."


@dataclass(frozen=True)
class Admitted:
    # How many characters at the start of the path are the token's, and none of MLflow's business.
    prefix: int = 0


@dataclass(frozen=True)
class Refused:
    status: HTTPStatus
    text: str
    headers: dict[str, str] = field(default_factory=dict)


def token_path(token: str) -> str:
    return f"/token={token}"


@dataclass(frozen=True, kw_only=True)
class Gate:
    """With neither a token nor a password, it closes only the routes that run commands."""

    token: str | None = None
    password: str | None = None
    # The paths that a monitor may read without the password.
    open_paths: tuple[str, ...] = ()

    def decide(self, path: str, headers: Mapping[str, str]) -> Admitted | Refused:
        """`path` is decoded, as MLflow's router sees it. The names of `headers` are in lower case."""
        decision = self._identify(path, headers)
        if isinstance(decision, Admitted) and server_internals.runs_commands(path):
            return Refused(HTTPStatus.NOT_FOUND, _CLOSED)
        return decision

    def _identify(self, path: str, headers: Mapping[str, str]) -> Admitted | Refused:
        if self.token:
            prefix = token_path(self.token)
            if _same(path, prefix):
                return Refused(HTTPStatus.TEMPORARY_REDIRECT, "", {"location": f"{prefix}/"})
            if _same(path[: len(prefix) + 1], f"{prefix}/"):
                return Admitted(len(prefix))
            if not _same(_credential(headers), self.token):
                return Refused(HTTPStatus.UNAUTHORIZED, _NO_TOKEN, {"www-authenticate": "Bearer"})
        elif self.password and path not in self.open_paths and not _same(_credential(headers), self.password):
            return Refused(
                HTTPStatus.UNAUTHORIZED, _NO_PASSWORD, {"www-authenticate": 'Basic realm="MLflow"'}
            )
        return Admitted()


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="surrogatepass"), secret.encode(errors="surrogatepass"))


def _credential(headers: Mapping[str, str]) -> str:
    """Read a bearer token, or the password that comes with any name."""
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return value
    # A browser that knows the password adds it to other pages' requests too, and MLflow lets any page that was
    # served on loopback read the answer.
    from_another_page = "origin" in headers and headers.get("sec-fetch-site", "same-origin") != "same-origin"
    if scheme.lower() != "basic" or from_another_page:
        return ""
    try:
        return base64.b64decode(value).decode().partition(":")[2]
    except ValueError:
        return ""
