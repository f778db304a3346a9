import json
import os
from urllib.parse import quote

import pytest

from bitsweep.axes import catalog
from bitsweep.core.redaction import first_line, is_secret, redact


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


SECRETS = """PGPASSWORD MYSQL_PWD OPENAI_KEY GITHUB_PAT AZURE_DEVOPS_EXT_PAT SSHPASS DB_PASS SMTP_PASS REDISCLI_AUTH
NGROK_AUTHTOKEN HF_TOKEN_2 CI_JOB_JWT AZURE_STORAGE_CONNECTION_STRING AZURE_STORAGE_KEY CLIENTSECRET SLACK_WEBHOOK_URL"""
ORDINARY = """PWD OLDPWD PATH LD_LIBRARY_PATH PYTHONPATH HOME USER SSH_AUTH_SOCK SSH_ASKPASS XAUTHORITY PGPASSFILE GPG_KEY
RAY_AUTH_MODE KEYTIMEOUT AWS_REGION OMP_NUM_THREADS TORCHINDUCTOR_POST_GRAD_CUSTOM_PRE_PASS XLA_FLAGS NCCL_COMPAT
GIT_AUTHOR_NAME TORCH_COMPILE_CACHE_KEY LANGFUSE_PUBLIC_KEY MONKEY"""


@pytest.mark.parametrize("name", SECRETS.split())
def test_a_secret_is_known_by_many_names(monkeypatch, name):
    monkeypatch.setenv(name, "abcdefgh")
    assert redact("it was abcdefgh") == "it was ***"


def test_ordinary_variables_are_shown(monkeypatch, tmp_path):
    for name in (*ORDINARY.split(), *catalog.recorded_variables()):
        monkeypatch.setenv(name, "abcdefgh")
    for name, value in {"SUBMIT_PWD": tmp_path, "SSH_KEY": os.devnull, "BASIC_AUTH": "disabled"}.items():
        monkeypatch.setenv(name, str(value))
    text = f"abcdefgh is disabled in {tmp_path} and {os.devnull}"
    assert redact(text) == text


@pytest.mark.parametrize("quoted", [str, repr, json.dumps, lambda text: quote(text, safe="")])
def test_a_secret_is_hidden_however_it_is_quoted(monkeypatch, quoted):
    secret = "first/\\line\nsécond line"
    monkeypatch.setenv("MY_PRIVATE_KEY", secret + "\n")
    assert first_line(quoted(secret), 5).strip("'\"") == "***"


def test_long_text_is_not_searched_again_from_each_position():
    assert len(redact("://a:" * 1_000_000)) == 5_000_000
    assert redact("a://b:" + "@" * 3_000_000 + "host c") == "a://b:***@host c"
