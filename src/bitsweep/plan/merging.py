"""Putting a config's files and overrides together, by OmegaConf's rules but in plain dicts and lists.

A file's own values are never changed, since it may be used twice.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from bitsweep.core.errors import UserError
from bitsweep.plan.interpolation import MISSING, Resolver


class Merged:
    def __init__(self, resolver: Resolver) -> None:
        self.values: dict[str, Any] = {}
        self._resolver = resolver

    def merge(self, package: str, values: dict[str, Any]) -> None:
        """Add a file's values under a dotted key."""
        for key in reversed(package.split(".") if package else []):
            values = {key: values}
        self.values = self._merged(self.values, values, ())

    def _merged(self, old: Any, new: Any, keys: tuple[str, ...]) -> Any:
        """Merge mappings key by key. Anything else replaces what was there."""
        if not isinstance(new, dict):
            return old if new == MISSING else new
        if isinstance(old, str) and "${" in old:
            old = self._resolver.mapping_at(self.values, *keys)
        if not isinstance(old, dict):
            return new
        both = {key: self._merged(old[key], item, (*keys, key)) for key, item in new.items() if key in old}
        return old | new | both

    def set(self, dotted: str, value: Any) -> None:
        keys = dotted.split(".")
        holder, key = self._holder(dotted, keys)
        old = holder[key] if isinstance(holder, list) else holder.get(key)
        is_merged = isinstance(old, dict) and isinstance(value, dict)
        holder[key] = self._merged(old, value, tuple(keys)) if is_merged else value

    def remove(self, dotted: str) -> None:
        *parents, name = dotted.split(".")
        holder = self._resolver.mapping_at(self.values, *parents)
        if holder is None or name not in holder:
            raise UserError(f"~{dotted}: the sweep has no such key to remove")
        kept = {key: value for key, value in holder.items() if key != name}
        if parents:
            above, key = self._holder(dotted, parents)
            above[key] = kept
        else:
            self.values = kept

    def _holder(self, dotted: str, keys: Sequence[str]) -> tuple[Any, Any]:
        """Find or make the list or mapping that holds the last key, as a copy that may be changed."""
        holder: Any = self.values
        for name in keys[:-1]:
            key = _key_in(holder, name, dotted)
            below = holder[key] if isinstance(holder, list) else holder.get(key)
            holder[key] = below = below.copy() if isinstance(below, (dict, list)) else {}
            holder = below
        return holder, _key_in(holder, keys[-1], dotted)


def _key_in(holder: Any, name: str, dotted: str) -> Any:
    if isinstance(holder, dict):
        return name
    if not re.fullmatch(r"-?\d{1,9}", name) or not -len(holder) <= int(name) < len(holder):
        raise UserError(f'{dotted}: "{name}" is no place in a list of {len(holder):,}, which counts from 0')
    return int(name)
