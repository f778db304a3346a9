"""Keeping tokens and passwords out of everything that is stored or shown.

Redact text before cutting it, taking one line of it or folding its spaces: a part of a secret is not recognised.

This module is sent to Ray workers by value, so it imports only the standard library.
"""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Callable
from urllib.parse import quote

HIDDEN = "***"
# A shorter value would match ordinary words and numbers.
_SHORTEST = 6

_SURE_NAME = re.compile(
    r"(^|[_.])(PASSWORD|PASSWD|PASSPHRASE|SECRET|CREDENTIALS?|(API|ACCESS|PRIVATE)_?KEY)($|_)|(^|_)TOKEN$",
    re.IGNORECASE,
)
# These mostly name secrets. Inductor's variables end in _PASS too, so that word alone is not enough.
_LIKELY_NAME = re.compile(
    r"(PASSWORD|PASSWD|PASSPHRASE|SECRETS?|TOKEN|(API|ACCESS|AUTH|PRIVATE|SECRET|LICENSE)_?KEYS?"
    r"|_KEY|_PWD|(^|_)(PAT|JWT|AUTH|BEARER|CREDS|WEBHOOK(_URL)?|CONNECTION_STRING)"
    r"|(^|_)(DB|DATABASE|PG|POSTGRES|MYSQL|MONGO|REDIS|SMTP|E?MAIL|FTP|SSH|PROXY|ADMIN|ROOT|USER)_?(PASS|PWD?))"
    r"(_?\d+)?$",
    re.IGNORECASE,
)
_ORDINARY_KEY = re.compile(
    r"(^|_)(PUBLIC|GPG|SORT|CACHE|PARTITION|DISPATCH|PRNG|RNG|DATA|TEXT|LABEL|INPUT|OUTPUT|METRIC|PROJECT)_KEY$",
    re.IGNORECASE,
)
_SWITCHES = ("enabled", "disabled", "default", "required", "optional")

# A password may hold "/" or "@". Digits and then "/" are a port instead, and the "@" is in a path. Both patterns take
# all that could be the password and its host, since a search for the "@" from every "://" would take quadratic time.
_URL_REST = re.compile(r"(://[^/\s:@\[]*:)(?!\d+/)([^\s\"'<>]+)")
# Text that is one URL and nothing else, where even a space may be part of the password.
_WHOLE_URL_REST = re.compile(r"\A([\w+.-]+://[^/\s:@\[]*:)(?!\d+[/\s:])(.+)\Z")
# A web address's user is a token if it has no password, or if it is longer than names are.
_URL_TOKEN = re.compile(r"(https?://)(?:[^/\s:@]+(?=:?@)|[^/\s:@]{20,}(?=:\*\*\*@))", re.IGNORECASE)
_BEARER = re.compile(r"(\bBearer |\bAuthorization\W{1,4}Basic )[\w.~+/=-]{8,}")
_URL_QUERY = re.compile(r"([?&;/](?:password|pwd|token|access_token|secret|sig)=)[^&;\s]+", re.IGNORECASE)


def is_surely_secret(name: str) -> bool:
    """Tell whether a name can only be a secret's, be it a variable's or a keyword's. `sort_key` could be any."""
    return bool(_SURE_NAME.search(name))


def is_secret(variable: str, value: str = "") -> bool:
    """Tell whether an environment variable holds a secret. Under a name like SSH_KEY, a path or a switch is none."""
    if is_surely_secret(variable):
        return True
    if not _LIKELY_NAME.search(variable) or _ORDINARY_KEY.search(variable):
        return False
    is_path = value.startswith(("/", "~", ".")) and os.path.exists(os.path.expanduser(value))
    return not is_path and value.lower() not in _SWITCHES


def _spellings(secret: str) -> set[str]:
    """List a secret as an error may quote it: as it is, escaped by `repr` or JSON, or in a URL."""
    return {secret, repr(secret)[1:-1], json.dumps(secret)[1:-1], quote(os.fsencode(secret), safe="")}


def _without_password(url: re.Match[str]) -> str:
    password, _, host = url[2].rpartition("@")
    return f"{url[1]}{HIDDEN}@{host}" if password and not re.search(r"\s", host) else url[0]


def redact(text: str) -> str:
    """The text less passwords in URLs and the values of this process's secret variables."""
    return redactor()(text)


def redactor() -> Callable[[str], str]:
    """Make a `redact` for many texts, which goes through the environment only once."""
    secrets = {
        spelling
        for name, value in os.environ.items()
        if len(value.strip()) >= _SHORTEST and is_secret(name, value)
        for spelling in _spellings(value.strip())
    }
    # Longest first, since one secret may be part of another.
    return functools.partial(_without, sorted(secrets, key=len, reverse=True))


def _without(secrets: list[str], text: str) -> str:
    for secret in secrets:
        text = text.replace(secret, HIDDEN)
    for pattern in (_WHOLE_URL_REST, _URL_REST):
        text = pattern.sub(_without_password, text)
    for pattern in (_URL_TOKEN, _URL_QUERY, _BEARER):
        text = pattern.sub(rf"\1{HIDDEN}", text)
    return text


def first_line(text: object, most: int) -> str:
    """Give the first line of an error or other text, with no secret and at most so many characters."""
    return redact(str(text).strip()).partition("\n")[0][:most]
