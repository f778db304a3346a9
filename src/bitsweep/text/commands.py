"""Where two runs of a command part, in words."""

from __future__ import annotations

from collections.abc import Sequence

from bitsweep.core import records
from bitsweep.method import origins
from bitsweep.protocol.commands import Jump, Origin, Parted, Phase, Suspect
from bitsweep.protocol.variation import VariationFacts
from bitsweep.results import Cause, Crossing, Series
from bitsweep.text import details, explanations, phrases, reasons
from bitsweep.text.details import CauseDetails
from bitsweep.text.explanations import Names

QUANTITIES = {
    "start": "weights before it",
    "gradients": "gradients",
    "weights": "weights' updates",
    "state": "optimizer's state",
    "output": "outputs",
}
PHASES: dict[Phase, str] = {
    "setup": "before the first forward pass",
    "forward": "in the forward pass",
    "backward": "in the backward pass",
    "optimizer": "in the optimizer",
    "between": "outside the model and the optimizer",
}
_SUSPECTS: dict[Suspect, str] = {
    "seed": "a missing seed",
    "data": "other data or another order of it",
    "start": "other initial weights",
    "operators": "another sequence of operators",
}
_OTHER_ORDER = "the DataLoaders give the data in another order"
_OTHER_WORKERS = "only one side loads its data in workers, which draw from generators of their own"
_RUNS: Names = ("in one run", "in the other")


def _shapes(shapes: Sequence[tuple[int, ...]]) -> str:
    return phrases.listed(map(str, shapes), 4)


def _other_operators(origin: Origin, names: Names) -> str:
    own = explanations.operator(origin.step)
    if origin.other is None:
        return f"only {names[origin.second_only]} it runs {own}{explanations.line(origin.step)}"
    if origin.other.operator != origin.step.operator:
        other = explanations.operator(origin.other) + explanations.line(origin.other)
        return f"the sides run other operators: {names[0]}, {own}{explanations.line(origin.step)}; {names[1]}, {other}"
    if origin.shapes != origin.other_shapes or not origin.other_types:
        first, second = f"shapes {_shapes(origin.shapes)}", _shapes(origin.other_shapes)
    else:
        first, second = origin.other_types
    return f"{own} takes {first} {names[0]}, and {second} {names[1]}{explanations.line(origin.step)}"


def _what(origin: Origin, names: Names) -> str:
    if origin.kind == "operators":
        return _other_operators(origin, names)
    first, second = origin.values or (None, None)
    predicates = {
        "arithmetic": "gives other bits from equal inputs",
        "compiled": "gives other bits from equal inputs",
        "collective": "gives other bits, though what each rank put in agrees",
        "generator": "draws from a random generator that is in another state",
        "same_generator": "draws other values from a generator in the same state",
        "argument": f"takes {origin.name}={first} {names[0]}, and {second} {names[1]}",
        "outside": f"reads other values as its `{origin.name}`, which no operator of this step made",
        "other_part": f"reads, as its `{origin.name}`, other values from memory that an operator filled alike",
    }
    return f"{explanations.operator(origin.step)} {predicates[origin.kind]}{explanations.line(origin.step)}"


def _place(origin: Origin, has_ranks: bool) -> str:
    return PHASES[origin.phase] + f", on rank {origin.rank}" * has_ranks


def _sentence(origin: Origin, names: Names, has_ranks: bool, has_steps: bool = True) -> str:
    if not has_steps and origin.phase in ("setup", "between"):
        return f"on rank {origin.rank}, " * has_ranks + _what(origin, names)
    return f"{_place(origin, has_ranks)}, {_what(origin, names)}"


def _where(parted: Parted, names: Names) -> str | None:
    if parted.first:
        return _sentence(parted.first, names, parted.ranks != (1, 1), has_steps=not parted.files)
    return f"no operator is named, since {reasons.clause(parted.no_origin)}" if parted.no_origin else None


def _size(parted: Parted) -> str:
    own = phrases.magnitude([parted.difference] if parted.difference else [])
    gaps = {
        quantity: gap for quantity, gap in parted.gaps.items() if quantity != "state" or len(parted.gaps) == 1
    }
    nouns = QUANTITIES | {"weights": "weights after it"}
    order = [quantity for quantity in nouns if quantity in gaps]
    step = phrases.listed(f"{gaps[quantity]:.2g} in the {nouns[quantity]}" for quantity in order)
    return "; ".join(
        filter(
            None,
            [own and f"{own} in that operator's output", step and f"the step's relative gap (RMS) is {step}"],
        )
    )


def _suspects(parted: Parted, names: Names, is_rounding: bool) -> str:
    found = ["the weights differ before the step"] * parted.other_start + [_OTHER_ORDER] * parted.other_order
    found += [_OTHER_WORKERS] * parted.other_workers
    later = parted.suspect if parted.suspect != parted.first else None
    # Rounding reaches a number too, where a script takes one from a tensor.
    if later and not (is_rounding and later.kind != "operators"):
        found.append(_sentence(later, names, parted.ranks != (1, 1)))
    return "; ".join(found)


def _jump(jump: Jump, names: Names, has_ranks: bool) -> str:
    found = [_OTHER_ORDER] * jump.other_order + (
        [_sentence(jump.origin, names, has_ranks)] if jump.origin else []
    )
    event = (
        f"the gap grows about {jump.factor:.0e} times" if jump.factor else "the optimizers' numbers differ"
    )
    text = f"{event} at step {jump.step:,}"
    if found:
        return f"{text}. There, {'; '.join(found)}"
    return text + ", where both sides run the same operators with the same numbers" * bool(
        jump.looked and jump.factor
    )


def of_crossing(parted: Parted, crossing: Crossing, sides: Sequence[Series]) -> Cause:
    first, second = (f"with {phrases.settings({crossing.axis: value})}" for value in crossing.values)
    names, is_rounding = (first, second), crossing.verdict == "rounding"
    has_steps = bool(sides[0].command and sides[0].command.step != "run")
    lengths = parted.lengths
    parts = {
        "files": parted.files and "every step agrees, and then " * has_steps + _files(parted, names),
        "where": _where(parted, names),
        "size": _size(parted),
        "also": _suspects(parted, names, is_rounding),
        "ruled out": phrases.listed(_SUSPECTS[name] for name in parted.ruled_out),
        "later": parted.jump and _jump(parted.jump, names, parted.ranks != (1, 1)),
        "length": lengths
        and f"it takes {phrases.counted(lengths[0], 'step')} {first}, and {lengths[1]:,} {second}",
        "script": parted.no_script and f"none, since {reasons.clause(parted.no_script)}",
    }
    said = {topic: text for topic, text in parts.items() if text}
    origin = parted.first
    is_blamed = origin and origin.kind in origins.ARITHMETIC and (is_rounding or not parted.suspect)
    shown = CauseDetails(
        parts=said,
        script=parted.script,
        size=parted.step,
        operator=explanations.operator(origin.step) if origin and is_blamed else None,
        likeness=records.identify({topic: text for topic, text in said.items() if topic != "size"}),
        phase=origin.phase if origin else None,
        rank=origin.rank if origin else None,
        source=origin.step.source if origin else None,
    )
    summary = " ".join(f"{topic.capitalize()}: {text}." for topic, text in said.items())
    return Cause(
        summary=f"At step {parted.step:,}. " * (has_steps and not parted.files) + summary,
        details=details.written(shown) | {"parted": records.encode(parted)},
    )


def _files(parted: Parted, names: Names) -> str:
    shared = [name for name in parted.files if not any(name in own for own in parted.only_files)]
    one_sided = (
        f"only {side} it writes {phrases.listed((f'`{name}`' for name in own), 3)}"
        for side, own in zip(names, parted.only_files, strict=True)
        if own
    )
    return "; ".join([*([_differ(shared)] if shared else []), *one_sided])


def _differ(files: Sequence[str]) -> str:
    return f"{phrases.listed((f'`{name}`' for name in files), 3)} differ{'s' * (len(files) == 1)}"


def of_variation(facts: VariationFacts, has_ranks: bool) -> Cause | None:
    """Say where two runs of one series part."""
    sentences = [f"From run to run, {_differ(facts.files)}."] if facts.files else []
    if facts.origin:
        sentences.append(
            f"Where two runs part: {_sentence(facts.origin, _RUNS, has_ranks, not facts.files)}."
        )
    elif facts.place.reason:
        sentences.append(f"No operator is named, since {reasons.clause(facts.place.reason)}.")
    more = records.encode({"origin": facts.origin, "files": facts.files})
    return Cause(summary=" ".join(sentences), details=more) if sentences else None
