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
    hosts = (arrays.host(x) or (np.frombuffer(x.encode(), np.uint8), "text") for x in things)
    return {hashing.digest(data, dtype): data.nbytes for data, dtype in hosts}


def of(given: Digested, held: Digested | None = None) -> Inputs:
    everything = given | (held or {})
    return Inputs(frozenset(given), frozenset(everything), sum(everything.values()))


def join(trials: Iterable[frozenset[int]]) -> str:
    return hashing.join([digest for digests in trials for digest in sorted(digests)])
