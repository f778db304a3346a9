"""Keeping tokens and passwords out of everything that is stored or shown.

This module is sent to Ray workers by value, so it imports only the standard library.
"""

from __future__ import annotations

import os
import re

HIDDEN = "***"

_SECRET_NAME = re.compile(
    r"(^|[_.])(PASSWORD|PASSWD|PASSPHRASE|SECRET|CREDENTIALS?|(API|ACCESS|PRIVATE)_?KEY)($|_)|(^|_)TOKEN$",
    re.IGNORECASE,
)
# A password may hold "/" or "@". Digits and then "/" are a port instead, and the "@" is in a path.
_URL_PASSWORD = re.compile(r"(://[^/\s:@\[]*:)(?!\d+/)[^\s\"'<>]+(@)")
# Text that is one URL and nothing else, where even a space may be part of the password.
_WHOLE_URL_PASSWORD = re.compile(r"\A([\w+.-]+://[^/\s:@\[]*:)(?!\d+[/\s:]).+(@)(?=\S+\Z)")
# A web address's user is a token if it has no password, or if it is longer than names are.
_URL_TOKEN = re.compile(r"(https?://)(?:[^/\s:@]+(?=:?@)|[^/\s:@]{20,}(?=:\*\*\*@))", re.IGNORECASE)
_BEARER = re.compile(r"(\bBearer |\bAuthorization\W{1,4}Basic )[\w.~+/=-]{8,}")
_URL_QUERY = re.compile(r"([?&;](?:password|pwd|token|access_token|secret|sig)=)[^&;\s]+", re.IGNORECASE)


def is_secret(variable: str) -> bool:
    return bool(_SECRET_NAME.search(variable))


def redact(text: str) -> str:
    """The text less passwords in URLs and the values of this process's secret variables."""
    # Longest first, since one secret may be part of another.
    for name, value in sorted(os.environ.items(), key=lambda item: -len(item[1])):
        # A very short value would match ordinary words and numbers.
        if len(value) >= 6 and is_secret(name):
            text = text.replace(value, HIDDEN)
    for pattern in (_WHOLE_URL_PASSWORD, _URL_PASSWORD):
        text = pattern.sub(rf"\1{HIDDEN}\2", text)
    for pattern in (_URL_TOKEN, _URL_QUERY, _BEARER):
        text = pattern.sub(rf"\1{HIDDEN}", text)
    return text
