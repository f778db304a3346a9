"""Keeping the report small."""

from __future__ import annotations

from collections.abc import Hashable


class Pool:
    """Stores each distinct value once. Large sweeps repeat themselves, so their rows hold indices into this."""

    def __init__(self) -> None:
        self._indices: dict[Hashable, int] = {}

    def add(self, value: Hashable) -> int:
        return self._indices.setdefault(value, len(self._indices))

    def values(self) -> list[Hashable]:
        return list(self._indices)
