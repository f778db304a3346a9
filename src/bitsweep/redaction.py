"""Keeping tokens and passwords out of everything that is stored or shown."""

from __future__ import annotations

import os
import re

HIDDEN = "***"

_SECRET_NAME = re.compile(
    r"(^|[_.])(PASSWORD|PASSWD|PASSPHRASE|SECRET|CREDENTIALS?|(API|ACCESS|PRIVATE)_?KEY)($|_)|(^|_)TOKEN$",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^/\s]+(@)")
_URL_QUERY = re.compile(r"([?&;](?:password|pwd|token|access_token|secret|sig)=)[^&;\s]+", re.IGNORECASE)


def is_secret(variable: str) -> bool:
    return bool(_SECRET_NAME.search(variable))


def redact(text: str) -> str:
    """The text less passwords in URLs and the values of this process's secret variables."""
    for name, value in os.environ.items():
        # A very short value would match ordinary words and numbers.
        if len(value) >= 6 and is_secret(name):
            text = text.replace(value, HIDDEN)
    return _URL_QUERY.sub(rf"\1{HIDDEN}", _URL_PASSWORD.sub(rf"\1{HIDDEN}\2", text))
