"""`key=value` on the command line, by Hydra's grammar."""

from __future__ import annotations

import contextlib
import functools
import json
import math
import re
from dataclasses import dataclass
from typing import Any

from hydra.core.override_parser.types import ChoiceSweep, Glob, QuotedString, RangeSweep, Sweep
from hydra.errors import HydraException

from bitsweep.core.errors import UserError
from bitsweep.core.redaction import first_line
from bitsweep.plan import documents, hydra_internals, limits
from bitsweep.plan.limits import Allowance
from bitsweep.protocol.settings import VARIABLE

COMMAND_LINE = "command line"

_FORM = re.compile(r"(~|\+{0,2})([\w./@-]+)(?:=(.*))?", re.DOTALL)
_ITEM = re.compile(r"""(?:'([^']*)'|"([^"]*)"|([^,]*))(,|$)""", re.DOTALL)


def _tokens(unquoted: str) -> re.Pattern[str]:
    bare = rf"(?P<bare>{unquoted}(?: +{unquoted})*)"
    return re.compile(rf"""{bare}|[\[\]{{}}]|[,:] *|(?P<quoted>'[^'\\]*'|"[^"\\]*")(?!:)""", re.ASCII)


# A colon is part of a word, as in model.py:head, unless it may end a key.
_TOKEN, _TOKEN_AMONG_KEYS = _tokens(r"[\w./+$%*@?|:-]+"), _tokens(r"[\w./+$%*@?|-]+")


@dataclass(frozen=True)
class Override:
    key: str
    # As typed; None removes the key.
    text: str | None
    # A file and line, if it is one of `hydra.sweeper.params`.
    origin: str = COMMAND_LINE
    # In place of the text: a list that a file gave.
    items: list[Any] | None = None

    def value(self, listed: Allowance) -> Any:
        """Parse the value into what would stand in a file, where several values are a list.

        The values of a range count against `listed`.
        """
        assert self.text is not None
        if self.items is not None:
            return self.items
        if self.key.startswith(VARIABLE):
            return _split_at_commas(self.text)
        if self.key == "command" and not re.match(r"""[\['"]|null$""", self.text):
            return self.text  # Its commas and braces are the command's own.
        try:
            parsed = _parse(self.text)
            return self._range(parsed, listed) if isinstance(parsed, RangeSweep) else self._plain(parsed)
        except RecursionError:
            raise UserError(f"{self.key}: it is nested past the limit of {limits.DEEPEST} levels") from None
        except HydraException as error:
            if re.match(r"""[\[{'"]|\w+\(""", self.text):
                problem = f'cannot read "{first_line(self.text, 200)}": {first_line(error, 200)}'
                raise UserError(f"{self.key}: {problem}") from None
            # The grammar has no place for the accents and punctuation of ordinary paths and sentences.
            return _split_at_commas(self.text)

    @functools.cached_property
    def _exponents(self) -> dict[float, float]:
        """The numbers that were typed as 1e6, which count as integers where they are whole."""
        numbers = map(documents.number, re.split(r"[\s,:\[\]{}()]", self.text or ""))
        return {number: number for number in numbers if number is not None}

    def _plain(self, value: Any) -> Any:
        """Turn what Hydra parsed into plain values."""
        if isinstance(value, ChoiceSweep):
            value = value.list
        elif isinstance(value, (Sweep, Glob)):
            raise UserError(f'{self.key}: "{self.text}" is no list of values; use commas or range()')
        if isinstance(value, list):
            return [self._plain(item) for item in value]
        if isinstance(value, dict):
            return {str(key): self._plain(item) for key, item in value.items()}
        if isinstance(value, QuotedString):
            return value.text
        return self._exponents.get(value, value) if isinstance(value, float) else value

    def _range(self, sweep: RangeSweep, listed: Allowance) -> str | list[float]:
        try:
            count = (sweep.stop - sweep.start) / sweep.step if sweep.step else 0
        except OverflowError:
            count = math.inf
        if not count > 0:
            raise UserError(f'{self.key}: "{self.text}" is an empty range')
        if self.key == "size" and sweep.step == 1:
            return f"{sweep.start}..{sweep.stop - 1}"
        if count > limits.MOST_VALUES:
            raise UserError(f'{self.key}: "{self.text}" is past the limit of {limits.MOST_VALUES:,} values')
        listed.spend(math.ceil(count))
        return list(sweep.range())


def _parse(text: str) -> Any:
    """Parse as Hydra does. It takes 0.1 ms a value, so what is JSON but for its quotes is read as that instead."""
    written, done = [], 0
    pattern = _TOKEN_AMONG_KEYS if "{" in text else _TOKEN
    while token := pattern.match(text, done):
        done = token.end()
        if token["quoted"]:
            written.append(json.dumps(token[0][1:-1]))
        else:
            written.append(json.dumps(token[0]) if token["bare"] and _is_text(token[0]) else token[0])
    # To Hydra, that word is text.
    if text and done == len(text) and "Infinity" not in text:
        with contextlib.suppress(ValueError):
            values = json.loads(f"[{' '.join(written)}]")
            return values if len(values) > 1 else values[0]
    return hydra_internals.parse_value(text)


def _is_text(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return word.lower() not in ("true", "false", "null")
    return False


def parse(argument: str) -> Override:
    form = _FORM.fullmatch(argument)
    if form is None or (form[1] != "~" and form[3] is None):
        raise UserError(f'"{argument}" is not key=value; only the first argument may name a sweep')
    return Override(documents.canonical(form[2]), None if form[1] == "~" else form[3])


def is_override(argument: str) -> bool:
    form = _FORM.fullmatch(argument)
    return form is not None and (form[1] == "~" or form[3] is not None)


def _split_at_commas(text: str) -> list[str | None]:
    """Split at commas outside quotes, and change nothing else."""
    bracketed = text.startswith("[") and text.endswith("]")
    values: list[str | None] = []
    for item in _ITEM.finditer(re.sub(r",\s+", ",", text[1:-1]) if bracketed else text):
        values.append(None if item[3] == "null" else item[1] or item[2] or item[3] or "")
        if not item[4]:
            break
    return values
