"""cluster/mlflow-server.sh on PostgreSQL and on an existing SQLite store, and PostgreSQL without a server."""

import base64
import re
import subprocess
import sys

import psutil
import pytest
import sqlalchemy
from playwright.sync_api import expect

from bitsweep.core.errors import UserError
from bitsweep.publish.tracking import database_server, password
from support import browser, mlflow_servers, planted
from support.mlflow_servers import DATABASE_PASSWORD, SCRIPT, request
from support.tracking import assert_whole, log, runs

SEARCH = "/api/2.0/mlflow/experiments/search?max_results=9"
ASSISTANT = "/ajax-api/3.0/mlflow/assistant/config"


@pytest.fixture(scope="module")
def postgres():
    with mlflow_servers.postgres() as uri:
        yield uri


def execute(uri, *statements):
    engine = sqlalchemy.create_engine(uri, isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        for statement in statements:
            connection.execute(sqlalchemy.text(statement))
        return sqlalchemy.inspect(connection).get_table_names()


@pytest.fixture(scope="module")
def team(postgres, tmp_path_factory):
    """A server with a new store on PostgreSQL, and its password's file."""
    folder = tmp_path_factory.mktemp("team") / "server"
    with mlflow_servers.shared(folder, MLFLOW_BACKEND_STORE_URI=f"{postgres}/postgres") as served:
        yield served, folder / "password"


@pytest.mark.slow
def test_a_new_store_needs_its_password_which_others_cannot_read(team):
    served, file = team
    secret = file.read_text().strip()
    assert (len(secret), file.stat().st_mode & 0o777) == (48, 0o600)
    assert [request(served.address + path).status for path in ("/", SEARCH, "/graphql", ASSISTANT)] == [
        401
    ] * 4
    given = {"Authorization": "Basic " + base64.b64encode(f"anyone:{secret}".encode()).decode()}
    assert [request(served.address + path, headers=given).status for path in (SEARCH, ASSISTANT)] == [
        200,
        404,
    ]
    server = psutil.Process(served.process.pid)
    visible = str([process.cmdline() for process in (server, *server.children(recursive=True))])
    assert str(file) in served.log.read_text()
    assert not re.search(f"{secret}|{DATABASE_PASSWORD}", visible + served.log.read_text())


@pytest.mark.slow
def test_a_server_on_postgresql_gets_whole_runs_and_its_link_opens(team, tmp_path, monkeypatch):
    (address, *_), secret, folder = team[0], team[1].read_text().strip(), tmp_path / "sweep"
    planted.sweep(folder, "params.at=4,6", "variant.nudge=0,1")
    assert "put it in MLFLOW_TRACKING_TOKEN" in log(folder, address)
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", secret)
    link = log(folder, address).removeprefix("MLflow: ")
    assert_whole(address, folder)
    assert not any(secret.encode() in path.read_bytes() for path in folder.iterdir() if path.is_file())
    with browser.page(http_credentials={"username": "me", "password": secret}) as page:
        page.goto(link)
        expect(page.get_by_role("link", name=re.compile(r"^steps params\.at="))).to_have_count(4)


@pytest.mark.slow
def test_a_sweep_logs_straight_into_an_empty_postgresql_database(postgres, tmp_path):
    execute(f"{postgres}/postgres", "CREATE DATABASE direct")
    uri, folder = f"{postgres}/direct", tmp_path / "sweep"
    planted.sweep(folder, "variant.nudge=0,1")
    message = log(folder, uri)
    assert f"the runs are in {uri.replace(DATABASE_PASSWORD, '***')};" in message
    assert_whole(uri, folder)
    assert database_server.check(uri)
    assert not any(
        DATABASE_PASSWORD.encode() in path.read_bytes() for path in folder.iterdir() if path.is_file()
    )


@pytest.mark.slow
def test_a_teams_older_database_is_not_migrated(postgres, tmp_path):
    execute(f"{postgres}/postgres", "CREATE DATABASE older")
    uri, folder = f"{postgres}/older", tmp_path / "sweep"
    # The revision of MLflow 1.0's second migration.
    execute(uri, "CREATE TABLE alembic_version AS SELECT '90e64c465722' AS version_num")
    planted.sweep(folder)
    assert "is from an older MLflow, and was left as it is" in log(folder, uri)
    assert execute(uri) == ["alembic_version"]


@pytest.mark.parametrize(
    ("driver", "package"), [("psycopg", r"'psycopg\[binary\]'"), ("psycopg2", "psycopg2-binary")]
)
def test_a_missing_driver_is_named(monkeypatch, driver, package):
    monkeypatch.setitem(sys.modules, driver, None)
    with pytest.raises(
        UserError, match=rf"me:\*\*\*@.* needs the driver {driver},.*pip install {package}.*`postgres`"
    ):
        database_server.check(f"postgresql+{driver}://me:hunter2@127.0.0.1:1/runs")


@pytest.mark.slow
def test_an_existing_store_keeps_its_clients_with_a_warning_whose_advice_works(tmp_path):
    store, folder = tmp_path / "a store", tmp_path / "sweep"
    mlflow_servers.old_database(store)
    planted.sweep(folder)
    with mlflow_servers.shared(store) as served:
        log(folder, served.address)
        assert_whole(served.address, folder)
        assert runs(served.address, "attributes.run_name = 'kept'")[0]
        assert request(served.address + ASSISTANT).status == 404
    assert (store / "mlflow.db.backup-1").exists()
    assert not (store / "password").exists()
    [advice] = re.findall(r"WARNING: this store has no password.*\n(.*)", served.log.read_text())
    subprocess.run(advice, shell=True, check=True)

    given = {"Authorization": f"Bearer {(store / 'password').read_text().strip()}"}
    options = ["--static-prefix=/mlflow", "--gunicorn-opts=--timeout=180"]
    with mlflow_servers.shared(store, *options, health="/mlflow/health") as served:
        asked = [("/", {}), ("/", given), ("/ajax-api/3.0/mlflow/scorer/invoke", given)]
        statuses = [request(f"{served.address}/mlflow{path}", headers=sent).status for path, sent in asked]
    assert statuses == [401, 200, 404]
    assert "no password" not in served.log.read_text()


@pytest.mark.parametrize("text", ["", "\n", "two\nlines", "größe"])
def test_a_password_that_cannot_be_sent_stops_the_server(tmp_path, monkeypatch, text):
    monkeypatch.setattr("os.umask", lambda mask: 0)
    (tmp_path / "password").write_text(text)
    with pytest.raises(UserError, match="must hold the server's password"):
        password.settle(tmp_path, True, None, print)


def test_an_app_with_accounts_of_its_own_gets_no_password(tmp_path):
    assert password.settle(tmp_path, False, "basic-auth", print) is None
    assert list(tmp_path.iterdir()) == []


def test_the_script_needs_a_folder(tmp_path):
    run = subprocess.run([SCRIPT, "--port=1"], cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, "mlflow-server.sh DIR" in run.stderr, list(tmp_path.iterdir())) == (2, True, [])
