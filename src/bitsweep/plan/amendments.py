"""The `key=value` arguments of `resume`. They may change how a sweep is run, and nothing that it measures."""

from __future__ import annotations

from collections.abc import Sequence

from bitsweep.core.errors import UserError
from bitsweep.core.redaction import redact
from bitsweep.plan.options import OPTIONS
from bitsweep.protocol.journal import Amendment

_CLUSTER = "cluster."
KEYS = ("timeout", *(key for key in OPTIONS if key.startswith(_CLUSTER)))


def parse(overrides: Sequence[str]) -> Amendment:
    given = {}
    for override in overrides:
        key, _, text = override.lstrip("+").partition("=")
        if key not in KEYS:
            raise UserError(
                f'resume takes only {", ".join(f"{name}=" for name in KEYS)}, and not "{redact(override)}": '
                "to measure something else, start a new sweep"
            )
        try:
            given[key] = OPTIONS[key].default if text == "null" else OPTIONS[key].parse(redact(text))
        except ValueError as error:
            raise UserError(f"{key}: {error}") from None
    timeout = given.pop("timeout", None)
    return Amendment(timeout=timeout, cluster={key.removeprefix(_CLUSTER): v for key, v in given.items()})
