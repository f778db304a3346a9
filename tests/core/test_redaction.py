import pytest

from bitsweep.core.redaction import is_secret, redact


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("postgresql://me:hunter2@db:5432/runs", "postgresql://me:***@db:5432/runs"),
        ("at mysql+pymysql://me:a/b@c@db/runs.", "at mysql+pymysql://me:***@db/runs."),
        ("https://me:two words@host/", "https://me:***@host/"),
        ("redis://:hunter2@host", "redis://:***@host"),
        ("git clone https://ghp_abc123@host/repo", "git clone https://***@host/repo"),
        ("https://ghp_abcdefghijklmnopqrstuvwxyz:x-oauth-basic@host", "https://***:***@host"),
        ("https://host/x?a=1&token=abc&b=2", "https://host/x?a=1&token=***&b=2"),
        ("{'Authorization': 'Bearer abc.def-123'}", "{'Authorization': 'Bearer ***'}"),
    ],
)
def test_secrets_in_addresses_are_hidden(text, hidden):
    assert redact(text) == hidden
    assert redact(hidden) == hidden


@pytest.mark.parametrize(
    "text",
    [
        "http://127.0.0.1:5000/models/a@1",
        "http://[::1]:5000/a@1",
        "http://host:5000 is down; write to me@host",
        "ssh://git@host/repo",
        "postgresql://me@db/runs",
        "x @ weight.T",
    ],
)
def test_text_without_a_secret_is_unchanged(text):
    assert redact(text) == text


def test_the_values_of_secret_variables_are_hidden_whole(monkeypatch):
    monkeypatch.setenv("A_TOKEN", "abcdefgh")
    monkeypatch.setenv("B_PASSWORD", "abcdefgh-and-more")
    assert redact("abcdefgh-and-more, abcdefgh") == "***, ***"


def test_a_variable_about_tokens_is_no_secret():
    assert all(map(is_secret, ["HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "MLFLOW_TRACKING_PASSWORD"]))
    assert not any(map(is_secret, ["TOKENIZERS_PARALLELISM", "RAY_AUTH_TOKEN_PATH", "MAX_TOKENS"]))
