"""Finding a cluster's head, and checking that it will have this driver before anything is started.

Ray's own errors for a wrong token, version or port come late and look alike, so each is looked for here and
answered with what to do.
"""

from __future__ import annotations

import ipaddress
import logging
import os
import re
import shlex
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from bitsweep.core import bundled
from bitsweep.core.errors import UserError
from bitsweep.core.redaction import redact
from bitsweep.schedule import ray_internals
from bitsweep.schedule.ray_internals import Versions

logger = logging.getLogger(__name__)

# The first with token authentication, without which any user of a machine could run code in an embedded Ray.
OLDEST_RAY = "2.52.0"

_PORT = 6379
_ANSWER_WITHIN = 5.0
_GIVE_TOKEN = "put that in ~/.ray/auth_token, or name its file in RAY_AUTH_TOKEN_PATH"
_NO_AUTHENTICATION = "it has no authentication: set RAY_AUTH_MODE=disabled to join it"
# From this version, a head with no authentication refuses a token.
_REFUSES_TOKENS = [2, 61]


class Route(NamedTuple):
    # HOST:PORT.
    head: str
    # This machine's address as the head sees it, if a node must be started here. A driver needs one beside it.
    new_node: str | None


def is_job_server(address: str) -> bool:
    """Tell whether an address is for `ray job submit`, which reads RAY_ADDRESS too."""
    return address.lower().startswith(("http://", "https://"))


def is_loopback(address: str) -> bool:
    """Tell whether a head's address leads to loopback. A bad one does not, and joining says what is wrong."""
    if address == "auto" or "://" in address:
        return False
    try:
        first, *_ = socket.getaddrinfo(urlsplit(f"//{address}").hostname, _PORT, type=socket.SOCK_STREAM)
        host = ipaddress.ip_address(first[4][0])
    except (OSError, ValueError):
        return False
    return host.is_loopback or host.is_unspecified


def find_route(address: str, environment: Mapping[str, str]) -> Route:
    """Find the head and make sure that it can be joined, or raise an error for `refusal`."""
    head, here = (_find_own_head(), None) if address == "auto" else _reach(address)
    _check_token(environment)
    logging.getLogger("ray").setLevel(logging.CRITICAL)  # It warns of another patch release of Python.
    try:
        client = ray_internals.Head(head)
        theirs, mine = client.versions(), ray_internals.own_versions()
    except Exception as error:
        raise ConnectionError(_explain_silence(str(error))) from error
    if not ray_internals.accepts(theirs):
        raise ConnectionError(version_advice(theirs, mine))
    if _ignores_token(head, theirs, environment):
        raise ConnectionError(_NO_AUTHENTICATION)
    return Route(head, here if here and not client.nodes_here() else None)


def refusal(address: str, error: Exception) -> UserError:
    why = " ".join(redact(str(error)).split())[:1000]
    return UserError(redact(f"cannot join the Ray cluster at {address}: {why}"))


def add_this_machine(route: Route, options: Sequence[str], environment: Mapping[str, str]) -> None:
    """Start a node that offers nothing, with further options of `ray start`. The watchdog ends it."""
    logger.info("adding this machine, %s, as a node with no cores", route.new_node)
    command = [*ray_internals.PASSING_NODE, f"--address={route.head}", f"--node-ip-address={route.new_node}"]
    command += ["--num-cpus=0", "--num-gpus=0", *options]
    # A file, since the daemons would hold a pipe open.
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        status = subprocess.call(command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        log.seek(0)
        if status:
            raise ConnectionError(log.read().rpartition("Error: ")[2])


def version_advice(theirs: Versions, mine: Versions) -> str:
    """Say how to get a driver of the cluster's versions."""
    seen = f"it runs Ray {theirs.ray} on Python {theirs.python}, and this is Ray {mine.ray} on Python {mine.python}"
    if _numbers(theirs.ray) < _numbers(OLDEST_RAY):
        return f"{seen}. bitsweep needs Ray {OLDEST_RAY} or later: on every node, pip install ray=={mine.ray}"
    ray = f"ray=={theirs.ray}"
    if _numbers(theirs.python)[:2] == _numbers(mine.python)[:2] and theirs.ray != mine.ray:
        return f"{seen}. To match it: {shlex.join([sys.executable, '-m', 'pip', 'install', ray])}"
    checkout = bundled.folder("cluster").parent
    source = str(checkout) if (checkout / "pyproject.toml").exists() else "BITSWEEP_CHECKOUT"
    return f"{seen}. To match it, in an environment of Python {theirs.python}: {shlex.join(['pip', 'install', ray, source])}"


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)]


def _find_own_head() -> str:
    try:
        return ray_internals.find_head()
    except ConnectionError as error:
        raise ConnectionError("no Ray node runs on this machine; give the head's HOST:PORT") from error


def _reach(address: str) -> tuple[str, str | None]:
    """Connect to the head's port, which shows at once whether anything listens there.

    Return its HOST:PORT, and this machine's address on the way there unless that is loopback.
    """
    parts = urlsplit(f"//{address}")
    if "://" in address or not parts.hostname:
        jobs = "; or send bitsweep there with `ray job submit`" if is_job_server(address) else ""
        raise ValueError(
            f"give the head's HOST:PORT, as for `ray start --address` (usually port {_PORT}){jobs}"
        )
    try:
        with socket.create_connection((parts.hostname, parts.port or _PORT), _ANSWER_WITHIN) as connected:
            here = connected.getsockname()[0]
    except OSError as error:
        advice = "start it, or run on this machine with cluster=local"
        raise ConnectionError(f"{error.strerror or error}; {advice}") from error
    head = address if parts.port else f"{address}:{_PORT}"
    return head, None if ipaddress.ip_address(here).is_loopback else here


def _check_token(environment: Mapping[str, str]) -> None:
    """Refuse a token that is needed and cannot be read, for which Ray would abort the process."""
    if not ray_internals.sends_token():
        return
    file = None if environment.get("RAY_AUTH_TOKEN") else environment.get("RAY_AUTH_TOKEN_PATH")
    if file and not (os.path.isfile(file) and os.access(file, os.R_OK) and os.path.getsize(file)):
        raise ConnectionError(f"RAY_AUTH_TOKEN_PATH names {file}, where no token can be read")
    if not ray_internals.has_token():
        raise ConnectionError(
            f"there is no token here. If the cluster has one, {_GIVE_TOKEN}. "
            "If it has no authentication, set RAY_AUTH_MODE=disabled"
        )


def _ignores_token(head: str, versions: Versions, environment: Mapping[str, str]) -> bool:
    """Tell whether a head took this driver's token and needs none. The driver would then refuse its workers."""
    if _numbers(versions.ray) >= _REFUSES_TOKENS or not ray_internals.sends_token():
        return False
    without = {**environment, **ray_internals.FEW_RETRIES, "RAY_AUTH_MODE": "disabled"}
    return subprocess.run([*ray_internals.ASK_HEAD, head], env=without, capture_output=True).returncode == 0


def _explain_silence(message: str) -> str:
    """Turn Ray's reason for getting no answer from the head into advice."""
    if ray_internals.TOKEN_NOT_WANTED in message:
        return _NO_AUTHENTICATION
    if ray_internals.WRONG_TOKEN in message:
        mode = "" if ray_internals.sends_token() else ", and set RAY_AUTH_MODE=token"
        return f"it needs its own token: {_GIVE_TOKEN}{mode}"
    return (
        f"what listens there does not answer as a Ray head (its port is usually {_PORT}, not the dashboard's)"
    )
