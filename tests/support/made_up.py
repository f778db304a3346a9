"""Results that were never measured, for tests of the wording alone."""

from dataclasses import replace

from bitsweep.method import blame
from bitsweep.results import Crossing, Results, Series, Threshold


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


def results(*members, crossings=()):
    return Results(
        id="x", complete=True, sizes=((1, 64),), hardware={}, series=members, crossings=tuple(crossings)
    )


def words(text):
    """Undo the wrapping of paragraphs."""
    return " ".join(text.split())
