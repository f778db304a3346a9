"""Digests of what goes into a trial. They are stored, and sweeps are compared by them, so they must not change."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bitsweep.method import hashing
from bitsweep.probe.backend.arrays import Arrays

# The size in bytes of some arrays, by their digests.
Digested = dict[int, int]


@dataclass(frozen=True)
class Inputs:
    """Sets of digests, so that it does not matter whether a weight is a parameter or an argument."""

    # What the trial was handed, and that with all else that it holds.
    given: frozenset[int]
    everything: frozenset[int]
    size_in_bytes: int


def digest(arrays: Arrays, things: Iterable[Any]) -> Digested:
    """Hash each of some arrays or strings."""
    return dict(
        hashing.of_parts(
            [(np.frombuffer(x.encode(), np.uint8), "text")] if isinstance(x, str) else arrays.parts(x)
        )
        for x in things
    )


def of(given: Digested, held: Digested | None = None) -> Inputs:
    everything = given | (held or {})
    return Inputs(frozenset(given), frozenset(everything), sum(everything.values()))


def join(trials: Iterable[frozenset[int]]) -> str:
    return hashing.join([digest for digests in trials for digest in sorted(digests)])
