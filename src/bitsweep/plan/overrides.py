"""`key=value` on the command line, by Hydra's grammar."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Any

from hydra.core.override_parser.types import ChoiceSweep, QuotedString, RangeSweep, Sweep
from hydra.errors import HydraException

from bitsweep.core.errors import UserError
from bitsweep.plan import documents, hydra_internals
from bitsweep.protocol.settings import VARIABLE

_FORM = re.compile(r"(~|\+{0,2})([\w./@-]+)(?:=(.*))?", re.DOTALL)
_ITEM = re.compile(r"""(?:'([^']*)'|"([^"]*)"|([^,]*))(,|$)""", re.DOTALL)


@dataclass(frozen=True)
class Override:
    key: str
    # As typed; None removes the key.
    text: str | None

    def value(self) -> Any:
        """Parse the value into what would stand in a file, where several values are a list."""
        assert self.text is not None
        if self.key.startswith(VARIABLE):
            return _split_at_commas(self.text)
        try:
            parsed = hydra_internals.parse_value(self.text)
        except HydraException as error:
            if re.match(r"""[\[{'"]|\w+\(""", self.text):
                problem = str(error).partition("\n")[0]
                raise UserError(f'{self.key}: cannot read "{self.text}": {problem}') from None
            # The grammar has no place for the accents and punctuation of ordinary paths and sentences.
            return _split_at_commas(self.text)
        return self._plain(parsed)

    def _plain(self, value: Any) -> Any:
        """Turn what Hydra parsed into plain values."""
        if isinstance(value, RangeSweep):
            return self._range(value)
        if isinstance(value, ChoiceSweep):
            value = value.list
        elif isinstance(value, Sweep):
            raise UserError(f'{self.key}: "{self.text}" is no list of values; use commas or range()')
        if isinstance(value, list):
            return [self._plain(item) for item in value]
        if isinstance(value, dict):
            return {str(key): self._plain(item) for key, item in value.items()}
        if isinstance(value, QuotedString):
            return value.text
        if isinstance(value, float):
            exponents = map(documents.number, re.split(r"[\s,:\[\]{}()]", self.text or ""))
            return next((number for number in exponents if number == value), value)
        return value

    def _range(self, sweep: RangeSweep) -> str | list[float]:
        count = math.ceil((sweep.stop - sweep.start) / sweep.step) if sweep.step else 0
        if count < 1:
            raise UserError(f'{self.key}: "{self.text}" is an empty range')
        if self.key == "size" and sweep.step == 1:
            return f"{sweep.start}..{sweep.stop - 1}"
        if count > documents.MOST_VALUES:
            raise UserError(
                f'{self.key}: "{self.text}" is past the limit of {documents.MOST_VALUES:,} values'
            )
        return list(sweep.range())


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
