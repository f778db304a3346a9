"""Results that were never measured, for tests of the wording alone."""

from dataclasses import replace

from bitsweep.method import blame
from bitsweep.protocol.commands import Origin, Parted
from bitsweep.protocol.explaining import Step
from bitsweep.results import Command, Crossing, Results, Series, Threshold
from bitsweep.text import commands


def series(sizes=(), verdict="rounding", task="layer", **changed):
    settings = {"framework": "torch", "device": "cpu", "dtype": "float32", "threads": 1} | changed
    return Series(
        id=repr([task, settings]),
        task=task,
        settings=settings,
        effective=settings,
        status="ok",
        verdict=verdict if sizes else "no_change",
        trials=8,
        measured=((1, 64),),
        thresholds=tuple(
            Threshold(size=n, previous=n - 1, verdict=verdict, max_abs=1e-6, max_eps=2) for n in sizes
        ),
    )


def crossing(a, b, **fields):
    """The two series differ at 5..7, by rounding, unless `fields` say otherwise."""
    [axis] = [name for name in a.settings if a.settings[name] != b.settings[name]]
    usual = {"status": "differs", "differs": ((5, 7),), "verdict": "rounding", "max_abs": 1e-6, "max_eps": 3}
    made = Crossing(
        axis=axis,
        values=(a.settings[axis], b.settings[axis]),
        series=(a.id, b.id),
        compared=((1, 64),),
        **{"repeated": True} | (usual if "status" not in fields else {}) | fields,
    )
    return replace(made, blamed=blame.is_blamed(made))


def run(steps="aaaa", files="f", command=None, **changed):
    """A command's series. Each letter of `steps` is a step's digest; with none, the whole run is its one step."""
    digests = dict(enumerate(steps or "-", 1))
    digests[len(digests)] += files and f"+{files}"
    usual = {"step": "optimizer" if steps else "run", "undisturbed": bool(steps and files)}
    return replace(
        series(task="train.py", **changed),
        verdict="not_compared",
        label="step",
        iterates=True,
        command=Command(**{"arguments": ("python", "train.py", "{out}/w.pt")} | usual | (command or {})),
        trials=1,
        measured=((1, len(digests)),),
        digests=digests,
    )


def parted(a, b, step, facts=None, **fields):
    """Two runs part at a step: in one operator and by rounding, unless `facts` of the cause or `fields` say otherwise."""
    last = max(len(a.digests), len(b.digests))
    gaps = tuple((n, 1e-8 * max(n - step + 1, 0)) for n in range(1, last + 1))
    usual = {"differs": ((step, last),), "fields": ("weights",), "gaps": gaps}
    made = replace(crossing(a, b, **usual | fields), compared=((1, last),))
    operator = Step(operator="mm", module="head", module_class="Linear", source="train.py:27")
    origin = Origin(kind="arithmetic", step=operator, phase="backward", rank=1, index=(0, 0))
    own = {"first": origin, "ranks": (2, 2), "script": "scripts/mm.py"} if facts is None else facts
    return replace(made, cause=commands.of_crossing(Parted(step=step, **own), made, (a, b)))


def results(*members, crossings=()):
    return Results(
        id="x", complete=True, sizes=((1, 64),), hardware={}, series=members, crossings=tuple(crossings)
    )


def words(text):
    """Undo the wrapping of paragraphs."""
    return " ".join(text.split())
