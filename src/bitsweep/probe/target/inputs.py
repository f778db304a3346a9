"""Digests of what goes into a trial."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bitsweep.probe import hashing
from bitsweep.probe.backend.base import ModuleState
from bitsweep.probe.target.trial import Trial


@dataclass(frozen=True)
class Inputs:
    """Sets of digests, so that it does not matter whether a weight is a parameter or an argument."""

    given: frozenset[int]
    everything: frozenset[int]
    size_in_bytes: int


class Digester:
    """Hashes each object once, since trials may share a large model."""

    def __init__(self, modules: dict[int, ModuleState]) -> None:
        self._modules = modules
        self._known: dict[int, tuple[Any, dict[int, int]]] = {}

    def of(self, trial: Trial) -> Inputs:
        given = self._digests(trial, trial.given)
        everything = given | self._digests(trial, trial.held)
        return Inputs(frozenset(given), frozenset(everything), sum(everything.values()))

    def _digests(self, trial: Trial, things: Iterable[Any]) -> dict[int, int]:
        """Bytes by digest."""
        found: dict[int, int] = {}
        known: dict[int, tuple[Any, dict[int, int]]] = {}
        for thing in things:
            state = self._modules.get(id(thing))
            cache = self._known if state else known
            if id(thing) not in cache:
                arrays = state.arrays() if state else [thing]
                hosts = (
                    trial.backend.host(x) or (np.frombuffer(x.encode(), np.uint8), "text") for x in arrays
                )
                cache[id(thing)] = (
                    thing,
                    {hashing.digest(data, dtype): data.nbytes for data, dtype in hosts},
                )
            found |= cache[id(thing)][1]
        return found


def join(trials: Iterable[frozenset[int]]) -> str:
    return hashing.join([digest for digests in trials for digest in sorted(digests)])
