"""An executor that answers from a script, so that the driver's logic is tested with no probe and no Ray."""

import contextlib
from dataclasses import replace

import numpy as np

from bitsweep.core import ranges
from bitsweep.method import fields
from bitsweep.protocol.evidence import Evidence
from bitsweep.protocol.explaining import Place, Step, ThresholdFacts, ThresholdRequest
from bitsweep.protocol.fixing import Attempt, SettingsRequest, Wrapper, WrapperAttempts, WrapperRequest
from bitsweep.protocol.journal import HardwareClass
from bitsweep.protocol.measuring import Answer, Footprint, MeasureRequest, Observation, Sample
from bitsweep.protocol.outcomes import Ok
from bitsweep.protocol.reasons import because
from bitsweep.protocol.variation import Study, StudyRequest
from bitsweep.results import Hardware, Output, Series, Threshold
from bitsweep.schedule.executor import Executor, Watcher
from bitsweep.store import folders
from bitsweep.store.journal import Journal
from bitsweep.sweep.engine import Sweep
from bitsweep.sweep.run import run_passes

CPU = HardwareClass(id="cpu", hardware=Hardware(cpu="Plain"))
GPU = HardwareClass(id="gpu", hardware=Hardware(cpu="Plain", gpu="Fast"))


class Scripted(Executor):
    """`script(job)` gives each job's outcome. The jobs that were run are kept in `jobs`."""

    def __init__(self, script, classes):
        self._script, self._classes, self.jobs = script, classes, []

    def classes(self):
        return list(self._classes)

    def run(self, jobs, files, watcher, more=tuple):
        for job in jobs:
            self.jobs.append(job)
            yield job, self._script(job)


def probe(value=lambda job, size: 0, values=1000, **fields):
    """Make the script of a probe whose output at a size is `value(job, size)`, and which claims to hold `values`."""

    def script(job):
        if isinstance(job.request, MeasureRequest):
            return Ok(_observation(job, value, values, fields))
        if isinstance(job.request, StudyRequest):
            return Ok(Study())
        return Ok(tuple(_sample(job, plan, value) for plan in job.request.plans))

    return script


def unless(condition, outcome, script):
    """Make a script that ends the jobs which meet a condition with this outcome."""
    return lambda job: outcome if condition(job) else script(job)


def with_a_threshold(job):
    """The script of a probe whose layer `head` changes bits at size 4, and which only tiles mend."""
    changes = Attempt(failure=because("bits_change", size=4), seconds={1: 1.0})
    match job.request:
        case MeasureRequest():
            threshold = Threshold(size=4, previous=3, verdict="rounding", max_abs=1e-7, max_eps=1.0)
            observation = probe(verdict="rounding", thresholds=(threshold,))(job).reply
            evidence = Evidence("vanishes", 1e-7, 0.0, size=4)
            return Ok(replace(observation, evidence=evidence, threshold_evidence={4: evidence}))
        case ThresholdRequest():
            place = Place(
                step=Step(operator="addmm", module="head", module_class="Linear"), inputs_agree=True
            )
            return Ok({4: ThresholdFacts(place=place, no_script=because("installed_module"))})
        case WrapperRequest():
            tiles = Wrapper("tile", {"rows": 16}, job.request.symptoms.layers)
            return Ok(
                WrapperAttempts(baseline=changes, attempts=((tiles, Attempt(trials=8, seconds={1: 3.0})),))
            )
        case SettingsRequest():
            return Ok(changes)


def _observation(job, value, values, fields):
    series = Series(
        id=job.series,
        task=job.task.name,
        hardware=job.hardware,
        settings=job.settings,
        effective=dict(job.settings),
        status="ok",
        verdict="no_change",
        measured=job.sizes,
        inputs_digest="inputs",
        digests={size: repr(value(job, size)) for size in ranges.expand(job.sizes)},
        output=Output(dtypes={"output": "float32"}, values=values, nonfinite=0),
    )
    footprint = Footprint(output_bytes=4, trials=tuple(range(job.trials)), arguments_digest="inputs")
    return Observation(series=replace(series, **fields), footprint=footprint)


def _sample(job, plan, value):
    def packed(size):
        return fields.pack([{"output": fields.Field(np.float32([value(job, size)]), "float32", "settings")}])

    return Sample(
        inputs_digest="inputs",
        arguments_digest="inputs",
        digests={size: repr(value(job, size)) for size in plan.sizes},
        outputs={size: packed(size) for size in plan.fetch},
        answers=tuple(map(Answer, plan.experiments)),
    )


def run(folder, plan, script, classes=(CPU,), work=run_passes):
    """Start or resume the sweep in a folder. Return its results, and the jobs that this call ran."""
    executor = Scripted(script, classes)
    journal = Journal(folder) if folders.holds_sweep(folder) else Journal.create(folder, plan)
    with contextlib.closing(journal):
        work(Sweep(journal, executor, {}, Watcher()))
        return journal.state.results(), executor.jobs
