import base64

import pytest

from bitsweep.publish.tracking.gate import Admitted, Gate

SEARCH = "/api/2.0/mlflow/experiments/search"
VIEWER, SHARED = Gate(token="abc123"), Gate(password="pass:word", open_paths=("/health",))


def basic(text):
    return {"authorization": "Basic " + base64.b64encode(text.encode()).decode()}


def status(gate, path, headers=()):
    decision = gate.decide(path, dict(headers))
    return 200 if isinstance(decision, Admitted) else decision.status


def test_a_token_in_the_path_is_cut_off():
    assert VIEWER.decide(f"/token=abc123{SEARCH}", {}) == Admitted(len("/token=abc123"))
    assert VIEWER.decide("/token=abc123", {}).headers == {"location": "/token=abc123/"}


@pytest.mark.parametrize(
    "path", ["/", "/health", "/token=/", "/token=abc12/", "/token=abc1234/", "/x/token=abc123/", "/é"]
)
def test_any_other_path_needs_the_token_in_a_header(path):
    assert status(VIEWER, path) == 401
    assert VIEWER.decide(path, {"authorization": "Bearer abc123"}) == Admitted()


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        (basic("anyone:pass:word"), 200),
        ({"authorization": "bearer pass:word"}, 200),
        ({}, 401),
        (basic("pass:word"), 401),
        (basic("anyone:"), 401),
        ({"authorization": "Basic é!"}, 401),
        ({"authorization": "Basic /w=="}, 401),
        ({"authorization": "Bearer "}, 401),
    ],
)
def test_a_password_comes_with_any_name_or_as_a_token(headers, expected):
    assert status(SHARED, SEARCH, headers) == expected


def test_a_browsers_password_does_not_serve_a_page_from_another_port():
    sent = basic("me:pass:word") | {"origin": "http://127.0.0.1:8000"}
    assert status(SHARED, SEARCH, sent | {"sec-fetch-site": "same-site"}) == 401
    assert status(SHARED, SEARCH, sent | {"sec-fetch-site": "same-origin"}) == 200


def test_only_the_health_check_itself_is_open():
    assert status(SHARED, "/health") == 200
    assert status(SHARED, "/api/2.0/mlflow-artifacts/artifacts/1/health") == 401


@pytest.mark.parametrize("prefix", ["", "/behind/a/proxy"])
def test_commands_are_closed_even_with_no_secret(prefix):
    assert status(Gate(), f"{prefix}/ajax-api/3.0/mlflow/assistant/message") == 404
    assert status(Gate(), prefix + SEARCH) == 200
