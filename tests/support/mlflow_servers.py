"""Real servers on loopback: cluster/mlflow-server.sh, an older MLflow and PostgreSQL. And a proxy that refuses."""

import contextlib
import http.client
import http.server
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest

from bitsweep.core import bundled
from support import sweeps
from support.tracking import until

SCRIPT = bundled.folder("cluster") / "mlflow-server.sh"
DATABASE_PASSWORD = "s3cret-of-postgres"


def environment(**changes):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    offline = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}
    return sweeps.environment(PATH=path, **offline | changes)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def request(url, method="GET", headers=(), body=None):
    """The response, with its body in `data`. The path is sent as it is, and no redirect is followed."""
    parts = urlsplit(url)
    with contextlib.closing(
        http.client.HTTPConnection(parts.hostname, parts.port, timeout=180)
    ) as connection:
        connection.request(method, url.partition(parts.netloc)[2] or "/", body, dict(headers))
        response = connection.getresponse()
        response.data = response.read()
        return response


class Served(NamedTuple):
    address: str
    process: subprocess.Popen
    log: Path


@contextlib.contextmanager
def _serving(command, folder, env, port, health):
    folder.mkdir(parents=True, exist_ok=True)
    address, log = f"http://127.0.0.1:{port}", folder.with_suffix(".log")

    def answers():
        assert process.poll() is None, log.read_text()
        with contextlib.suppress(OSError):
            return request(address + health).status == 200

    with log.open("w") as output:
        process = subprocess.Popen(
            [*map(str, command), f"--port={port}"],
            cwd=folder,
            env=environment(**env),
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        until(answers)
        yield Served(address, process, log)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def shared(folder, *options, port=None, health="/health", **env):
    return _serving([SCRIPT, folder, *options], folder, env, port or free_port(), health)


def old_python():
    """The Python of an MLflow that is more than a year older than ours."""
    python = Path(__file__).parents[2] / ".venv-mlflow-old/bin/python"
    if not python.exists():
        pytest.skip("needs an older MLflow: run .ci/mlflow")
    return python


def old(folder):
    options = ["--host=127.0.0.1", "--workers=1", "--backend-store-uri=sqlite:///mlflow.db"]
    return _serving([old_python(), "-m", "mlflow", "server", *options], folder, {}, free_port(), "/health")


_OLD_RUN = """
import mlflow
client = mlflow.MlflowClient("sqlite:///mlflow.db")
client.log_metric(client.create_run(client.create_experiment("earlier"), run_name="kept").info.run_id, "loss", 0.5)
"""


def old_database(folder):
    """A store that the older MLflow made, with one run named "kept"."""
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(
        [old_python(), "-c", _OLD_RUN], cwd=folder, env=environment(), check=True, capture_output=True
    )
    return folder / "mlflow.db"


@contextlib.contextmanager
def postgres():
    """A new server's URI, with a password and no database's name."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not found:
        pytest.skip("needs PostgreSQL: run .ci/mlflow")
    pytest.importorskip("psycopg", reason="needs PostgreSQL's driver: run .ci/mlflow")
    programs, port = found[-1].parent, free_port()
    # It refuses to run as root, and another user cannot enter pytest's folders.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        Path(home, "secret").write_text(DATABASE_PASSWORD)
        for path in (home, Path(home, "secret")) if user else ():
            shutil.chown(path, user)
        as_user = {"cwd": home, "user": user, "stdout": subprocess.DEVNULL}
        accounts = ["--username=team", "--pwfile=secret", "--auth=scram-sha-256"]
        subprocess.run(
            [programs / "initdb", "--no-sync", "-E", "UTF8", *accounts, "data"], check=True, **as_user
        )
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
        with subprocess.Popen([programs / "postgres", *options], **as_user) as server:
            try:
                ready = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
                until(lambda: subprocess.run(ready).returncode == 0)
                yield f"postgresql://team:{DATABASE_PASSWORD}@127.0.0.1:{port}"
            finally:
                server.send_signal(signal.SIGQUIT)


@contextlib.contextmanager
def proxy(target, refusal):
    """Its address. `refusal(method, path)` gives a status and headers, or None to pass the request on."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if refused := refusal(self.command, self.path):
                (status, headers), data = refused, b"refused by the proxy"
            else:
                response = request(target + self.path, self.command, self.headers.items(), body)
                status, headers, data = response.status, {}, response.data
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(data)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = do_PUT = answer

        def log_message(self, *_):
            """Keep quiet."""

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
