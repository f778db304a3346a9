"""The one step of a run that is looked at: its values and, as asked, its operators or a nudge of its weights."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch

from bitsweep.core import records
from bitsweep.frameworks.torch.script import internals, tensors
from bitsweep.method import fields, hashing, nudges, thinning
from bitsweep.probe.command import instructions as files
from bitsweep.probe.command.inside import Log
from bitsweep.protocol.commands import Inside
from bitsweep.protocol.reasons import NoFinding, because

# Tensors with their names, by `Quantity`.
Result = Mapping[str, Sequence[tuple[str, Any]]]

_MOST_VALUES = 2**17
_MOST_BATCHES = 2**17


class Looking:
    def __init__(self, log: Log) -> None:
        assert log.instructions.look
        self._log, self._look = log, log.instructions.look
        self.is_open = False
        self.nudges = bool(self._look.nudge)
        self._start: str | None = None
        self._recorder: Any = None
        self._batches: list[str] = []
        self._has_workers = self._is_sharded = False
        # By a weight's id: the digest that the nudge left it with.
        self._nudged: dict[int, int] = {}
        internals.on_each_batch(self._note_batch)

    def _note_batch(self, indices: Any, has_workers: bool) -> None:
        self._has_workers |= has_workers
        listed = indices if isinstance(indices, list) else [indices]
        if len(self._batches) < _MOST_BATCHES and all(isinstance(index, int) for index in listed):
            self._batches.append(f"{len(listed)} {records.identify(listed)}")

    def begin(self, step: int, weights: Iterable[Any], is_first: bool) -> None:
        if step != self._look.step:
            return
        self.is_open = True
        self.nudge(weights)
        if self._look.trace or self._look.replay:
            from bitsweep.frameworks.torch.script.recorder import Recorder

            self._recorder = Recorder(self._log.instructions.root, self._look, is_first)
            self._recorder.__enter__()  # For good: the process ends with the step.

    def nudge(self, weights: Iterable[Any]) -> None:
        """Move each weight once, and again if a checkpoint has been loaded over it since."""
        with torch.no_grad():
            for weight in weights if self.nudges else ():
                x = tensors.dense(weight)
                if x is None or not (x.is_floating_point() or x.is_complex()):
                    continue
                data, dtype = tensors.on_host(x)
                if self._nudged.get(id(weight)) != hashing.digest(data, dtype):
                    x.data.copy_(torch.from_numpy(nudges.nudged(data, self._look.nudge, draw=0)))
                    self._nudged[id(weight)] = hashing.digest(*tensors.on_host(x))

    def note_start(self, named: Sequence[tuple[str, Any]]) -> None:
        self._is_sharded = any(internals.is_sharded(weight) for _, weight in named)
        self._start = _packed(
            [(name, x) for name, weight in named if (x := tensors.dense(weight)) is not None]
        )

    def enter_optimizer(self) -> None:
        if self._recorder:
            self._recorder.in_optimizer = True

    def finish(self, result: Result | None) -> None:
        """Write what was seen. With no result the run has ended, and every operator since its last step counts."""
        self.is_open = False
        packed = {quantity: _packed(named, result) for quantity, named in result.items()} if result else {}
        trace = no_trace = replayed = None
        if self._is_sharded:  # They pass through buffers that are filled in parts, so a trace would mislead.
            no_trace = because("sharded")
        elif self._recorder:
            roots = None if result is None else [x for named in result.values() for _, x in named]
            replayed = self._recorder.replayed
            try:
                trace = self._recorder.trace(roots) if self._look.trace else None
            except NoFinding as error:
                no_trace = error.reason
        inside = Inside(
            rank=self._log.report.rank,
            values=packed | ({"start": self._start} if self._start else {}),
            trace=trace,
            no_trace=no_trace,
            batches=tuple(self._batches),
            has_workers=self._has_workers,
            replayed=replayed,
        )
        self._log.write(files.INSIDE, inside)


def _packed(named: Sequence[tuple[str, Any]], result: Result | None = None) -> str:
    """The weights set how many values are kept, since one side may lack a gradient that the other has."""
    total = sum(x.numel() for _, x in (result or {}).get("weights", named))
    return fields.pack(
        [{name: thinning.thinned(*tensors.on_host(x), total, _MOST_VALUES) for name, x in named}]
    )
