"""Which hardware classes a sweep is measured on, while nodes come and go.

Every class that has a node while the first pass lasts is taken in, unless `hardware=` leaves it out. The pass
waits for a first node, for the classes that `hardware=` names, and for a GPU node if the plan has use for one.
"""

from __future__ import annotations

from bitsweep.axes import catalog
from bitsweep.core.errors import UserError, suggest
from bitsweep.protocol.journal import GpuAwaited, HardwareClass
from bitsweep.schedule.executor import Need
from bitsweep.sweep.engine import Sweep
from bitsweep.text import phrases

_ONE_CPU, _ONE_GPU = {"CPU": 1.0}, {"CPU": 1.0, "GPU": 1.0}
GPU_NODE = Need("a node with a GPU", _ONE_GPU)


class Roster:
    def __init__(self, sweep: Sweep) -> None:
        self._sweep, self._state, self._executor = sweep, sweep.state, sweep.executor
        self.began_on = [hardware for hardware in sweep.state.classes.values() if not hardware.offline]
        # The classes that have had a node during this pass, by id.
        self._seen: dict[str, HardwareClass] = {}
        self._needs_gpu = {catalog.resources(point.settings).gpu for point in sweep.state.plan.points}
        self._may_ask_for_gpu = True

    def open(self) -> None:
        """Wait until measuring can start, and record the classes. Raise `UserError` if it cannot."""
        if self.began_on:
            self._wait_for_own_class()
        else:
            if self._needs_gpu == {True}:
                self._executor.wait_for([GPU_NODE], self._has_gpu, self._sweep.watcher)
            self._executor.wait_for_first_node(self._sweep.watcher)
        for name in self._state.plan.hardware:
            self._wait_for_named(name)
        self.update()

    def update(self) -> bool:
        """Record the classes that have joined, and tell whether there are any."""
        # In this order, so that at no line of the journal does a GPU series read as unsupported too soon.
        if awaits_gpu := self._ask_for_gpu():
            self._set_awaited(True)
        names, has_started = self._state.plan.hardware, bool(self._state.classes)
        new = [
            hardware
            for hardware in self._look()
            if self._state.classes.get(hardware.id) != hardware
            and (not names or any(_matches(name, hardware) for name in names))
        ]
        for hardware in new:
            self._sweep.record(hardware)
            if has_started:
                self._sweep.tell(f"The hardware class {hardware.id} has joined, and is measured too.")
        self._set_awaited(awaits_gpu)
        return bool(new)

    def _ask_for_gpu(self) -> bool:
        """Tell whether a GPU node is lacking and may come. A cluster that has declined once is not asked again."""
        if self._may_ask_for_gpu and self._lacks_gpu() and self._executor.ask_for(GPU_NODE) != "none":
            return True
        if self._state.awaits_gpu:
            self._stop_asking_for_gpu()
        return False

    def _stop_asking_for_gpu(self) -> None:
        self._may_ask_for_gpu = False
        self._executor.withdraw(GPU_NODE)

    def wait_for_more(self) -> bool:
        """With nothing left to run, wait for the nodes that are on their way. Tell whether a class has joined."""
        self._executor.wait_for_arrivals(self._sweep.watcher)
        if self.update():
            return True
        if not self._state.awaits_gpu:
            return False
        failure = self._executor.wait_for([GPU_NODE], self._has_gpu, self._sweep.watcher)
        self._stop_asking_for_gpu()
        if failure == "late":
            self._sweep.tell(
                "No node with a GPU joined in time, so its series are left for `bitsweep resume`."
            )
            return False
        return self.update()

    def _look(self) -> list[HardwareClass]:
        self._seen |= {hardware.id: hardware for hardware in self._executor.classes()}
        return list(self._seen.values())

    def _has_gpu(self) -> bool:
        return any(hardware.hardware.gpu for hardware in self._look())

    def _lacks_gpu(self) -> bool:
        has_had_one = any(hardware.hardware.gpu for hardware in self._state.classes.values())
        return True in self._needs_gpu and not has_had_one and not self._has_gpu()

    def _set_awaited(self, awaited: bool) -> None:
        if awaited != self._state.awaits_gpu:
            self._sweep.record(GpuAwaited(awaited=awaited))

    def _wait_for_own_class(self) -> None:
        """A sweep is not finished on other hardware altogether, which is what another cluster would be."""
        own = [hardware.id for hardware in self.began_on]
        unfinished = {slot.hardware for slot in self._state.missing()}
        wanted = [hardware for hardware in self.began_on if hardware.id in unfinished] or self.began_on[:1]

        def is_there() -> bool:
            return any(hardware.id in own for hardware in self._look())

        if self._executor.wait_for([Need.of_class(each) for each in wanted], is_there, self._sweep.watcher):
            raise UserError(
                f"this sweep began on {phrases.listed(own)}, and no node here is of such a hardware class: name its "
                "cluster with `resume cluster.address=HOST:PORT`, or put back the libraries and variables that "
                "`bitsweep show --json` lists"
            )

    def _wait_for_named(self, name: str) -> None:
        def known() -> list[HardwareClass]:
            return [*self._look(), *self._state.classes.values()]

        # An autoscaler does not tell its kinds of node, so it is asked for one of the two that it may have.
        needs = [
            Need(f'a {kind} node that matches hardware="{name}"', resources)
            for kind, resources in (("CPU", _ONE_CPU), ("GPU", _ONE_GPU))
        ]
        if self._executor.wait_for(
            needs, lambda: any(_matches(name, each) for each in known()), self._sweep.watcher
        ):
            raise UserError(f'hardware: no class matches "{name}"; {suggest(name, (c.id for c in known()))}')


def _matches(name: str, candidate: HardwareClass) -> bool:
    """Tell whether a word of `hardware=` is part of a class's id, CPU or GPU."""
    return name.lower() in f"{candidate.id}\n{candidate.hardware.cpu}\n{candidate.hardware.gpu or ''}".lower()
