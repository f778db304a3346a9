"""The routes that bitsweep closes are those of the installed MLflow that run commands."""

import ast
import inspect

import pytest

from bitsweep.publish.tracking import server_internals

pytestmark = pytest.mark.slow


def test_every_route_of_the_assistant_and_of_jobs_is_closed():
    from mlflow.server.assistant.api import assistant_router
    from mlflow.server.job_api import job_api_router

    paths = [route.path for router in (assistant_router, job_api_router) for route in router.routes]
    assert len(paths) > 5
    assert [path for path in paths if not server_internals.runs_commands(path)] == []


def test_every_handler_that_submits_a_job_is_closed_and_those_of_runs_are_open():
    from mlflow.server import handlers

    submitting = {
        function.name
        for function in ast.parse(inspect.getsource(handlers)).body
        if isinstance(function, ast.FunctionDef)
        and any(isinstance(node, ast.Name) and node.id == "submit_job" for node in ast.walk(function))
    }
    routes = [(path, handler.__name__) for path, handler, _ in handlers.get_endpoints()]
    assert submitting
    assert submitting <= {name for _, name in routes}
    assert all(server_internals.runs_commands(path) for path, name in routes if name in submitting)
    closed = [path for path, _ in routes if server_internals.runs_commands(path)]
    assert all("job" in path or path.endswith("/invoke") for path in closed)


def test_the_server_has_each_variable():
    from mlflow import environment_variables

    assert [name for name in server_internals.NO_JOBS if not hasattr(environment_variables, name)] == []
