"""The "explain" job: the facts behind some of a series' thresholds, or behind its side of some crossings."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bitsweep.core import records, values
from bitsweep.method import bits
from bitsweep.method.bits import Array
from bitsweep.probe import hashing, snippets
from bitsweep.probe.explain import alignment, calls, sums, task_script
from bitsweep.probe.measure.cells import hash_output
from bitsweep.probe.serve import describe
from bitsweep.probe.session import Probe, Session
from bitsweep.probe.target.trial import Trial
from bitsweep.protocol.explaining import (
    Account,
    Kernel,
    Listing,
    Order,
    Place,
    Question,
    Side,
    ThresholdFacts,
    Trace,
)
from bitsweep.protocol.jobs import Job
from bitsweep.protocol.settings import Settings
from bitsweep.text import scripts

Element = tuple[int, ...]

# A script may try several seeds, since one input often hides a change; fewer if they are slow.
_SEEDS, _SEED_SECONDS = 16, 1.0
_TICK_SECONDS = 0.05
_DISTURBED = "tracing changes the output's bits, so a trace would show nothing"


def handle(job: Job, probe: Probe) -> list[Any]:
    with probe.session(job) as session:
        explainer = _Explainer(job, session, probe.loader.root or job.task.root)
        return [
            *(explainer.threshold(*entry) for entry in job.payload.get("thresholds", ())),
            *(explainer.traces(size) for size in job.payload.get("traces", ())),
            *(explainer.account(records.decode(Question, data)) for data in job.payload.get("questions", ())),
        ]


def _seeds() -> Iterator[int]:
    end = time.process_time() + _SEED_SECONDS
    return (seed for seed in range(_SEEDS) if not seed or time.process_time() < end)


def _why_untraced(error: Exception) -> str:
    from bitsweep.frameworks.torch.tracing import Disturbed

    return _DISTURBED if isinstance(error, Disturbed) else f"it could not be traced ({describe(error)})"


class _Explainer:
    def __init__(self, job: Job, session: Session, root: str) -> None:
        self._job, self._session, self._root = job, session, root
        self._traceable = session.backend.name == "torch"
        self._kernels: dict[Any, Kernel] = {}
        self._size, self._ticked = 0, 0.0

    def _tick(self) -> None:
        # Probing makes many thousands of short calls, and each message wakes the supervisor.
        if time.monotonic() > self._ticked + _TICK_SECONDS:
            self._start(self._size)

    def _start(self, size: int) -> None:
        self._size, self._ticked = size, time.monotonic()
        self._session.tick(size, 0)

    def threshold(self, previous: int, size: int, rounding: bool) -> ThresholdFacts:
        self._start(size)
        sizes = (previous, size)
        for trial in self._session.trials:
            before, after = (bits.shared(trial.keep(n), previous) for n in sizes)
            if change := bits.change(before, after):
                break
        else:
            return ThresholdFacts(size=size, place=Place(reason="another process did not show the change"))
        field = change.difference.fields[0]
        place, suspect = Place(), None
        if self._traceable:
            from bitsweep.frameworks.torch import kernels, locate, operator_script, tracing

            try:
                place, suspect = locate.Locator(trial, sizes, self._root, self._tick).locate(rounding)
            except Exception as error:
                place = Place(reason=_why_untraced(error))
        makers = [lambda: task_script.blocks(self._job, trial, self._root, size, field, previous)]
        if suspect:
            small, large = (tracing.capture(trial, n, self._root, suspect.step) for n in sizes)
            subjects = [kernels.subject(trial, call, suspect.output) for call in (small, large)]
            elements = [suspect.elements, [alignment.in_larger(e, suspect.index) for e in suspect.elements]]
            makers.insert(0, lambda: (operator_script.block(large, suspect.output, (previous, small)),))
        else:
            subjects = [calls.whole(trial, n, field) for n in sizes]
            a, b = before[field].data, after[field].data
            elements = [alignment.differing_elements(a, b) if a.shape == b.shape else []] * 2
        sides = [
            self._side(subject, (place.step if suspect else None, n), found if rounding else [], first=True)
            for subject, n, found in zip(subjects, sizes, elements, strict=True)
        ]
        script = next(filter(None, (self._script(make, trial, sizes, rounding) for make in makers)), None)
        return ThresholdFacts(size=size, place=place, sides=tuple(sides), script=script)

    def _side(self, subject: calls.Subject, key: Any, elements: list[Element], first: bool) -> Side:
        """With `first`, only the first of the elements whose order can be recovered."""
        if key not in self._kernels:
            self._tick()
            self._kernels[key] = subject.kernel()
        orders: list[Order] = []
        for element in elements:
            orders.append(sums.find(subject.operation, element, self._tick))
            if first and orders[-1].words:
                break
        return Side(
            shapes=subject.operation.shapes,
            kernel=replace(self._kernels[key], threaded=self._session.backend.settings["threads"] > 1),
            orders=tuple(orders[-1:] if first else orders),
        )

    def _listing(self, trial: Trial, blocks: tuple[str, ...]) -> tuple[Listing, Callable[[int, int], Array]]:
        """The listing, and the `compute` that running it here defines."""
        settings = self._job.settings
        if self._traceable:
            settings = Settings({"grad": trial.workload.grad} | settings)
        imports = task_script.FRAMEWORKS[settings["framework"]].imports
        listing = Listing(
            environment=snippets.environment(settings),
            python=values.interpreter(settings["python"]) if "python" in settings else None,
            imports=f"import numpy as np\n{imports}".strip(),
            setup="\n".join(snippets.statements(settings)),
            blocks=blocks,
        )
        namespace: dict[str, Any] = {"__name__": "script", "os": os, "sys": sys}
        exec("\n".join((listing.imports, *blocks)), namespace)

        def compute(seed: int, size: int) -> Array:
            self._tick()
            return np.asarray(namespace["compute"](seed, size))

        return listing, compute

    def _script(
        self, make: Callable[[], tuple[str, ...]], trial: Trial, sizes: tuple[int, int], rounding: bool
    ) -> str | None:
        """None unless its code, run here, shows a difference of the same kind."""
        with contextlib.suppress(Exception):
            listing, compute = self._listing(trial, make())
            for seed in _seeds():
                a, b = (compute(seed, size) for size in sizes)
                if a.shape == b.shape and not alignment.equal(a, b):
                    # Of a lone operator, a large difference would come from inputs that do not correspond.
                    if rounding and len(listing.blocks) == 1 and np.abs(a - b).max() > np.abs(a).max() / 16:
                        return None
                    title = self._title(f"{trial.workload.label} {sizes[0]} and {sizes[1]}")
                    return scripts.for_threshold(title, listing, sizes, seed)
        return None

    def _title(self, between: str) -> str:
        versions = ", ".join(
            f"{name} {version}" for name, version in self._session.backend.libraries().items()
        )
        return f"{self._job.task.name}: the same values get other bits at {between}. Seen with {versions}."

    def traces(self, size: int) -> list[Trace]:
        """One for each trial. Asked only of torch."""
        from bitsweep.frameworks.torch import tracing

        found = []
        for trial in self._session.trials:
            self._start(size)
            output = trial.keep(size)
            trace = Trace(output=hashing.join(list(hash_output(output).whole)))
            try:
                found.append(replace(trace, steps=tracing.digests(trial, size, self._root, output)))
            except Exception as error:
                found.append(replace(trace, reason=_why_untraced(error)))
        return found

    def account(self, question: Question) -> Account:
        size, trial = question.size, self._session.trials[question.trial]
        self._start(size)
        field = question.field or next(iter(trial.run(size)))
        if question.step:
            from bitsweep.frameworks.torch import kernels, operator_script, tracing

            call = tracing.capture(trial, size, self._root, question.step)
            subject = kernels.subject(trial, call)
        else:
            subject = calls.whole(trial, size, field)
        shape = subject.operation.output().shape
        spread = (tuple(n // 2 for n in shape), tuple(n - 1 for n in shape), (0,) * len(shape))
        elements = [] if trial.iterates else list(dict.fromkeys(spread))
        side = self._side(subject, (question.step, size), elements, first=False)
        del subject
        listing = None
        with contextlib.suppress(Exception):
            blocks = (
                (operator_script.block(call, 0),)
                if question.step
                else task_script.blocks(self._job, trial, self._root, size, field, None)
            )
            made, compute = self._listing(trial, blocks)
            digests = (hashing.digest(compute(seed, size), "script") for seed in _seeds())
            listing = replace(made, digests=tuple(f"{digest:x}" for digest in digests))
        return Account(side=side, listing=listing)
