"""From the facts that probes found to a cause in words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import zip_longest
from typing import Any

from bitsweep.core import records
from bitsweep.core.errors import unhandled
from bitsweep.protocol.explaining import Kernel, Order, Place, Side, Step
from bitsweep.protocol.journal import CauseFacts, Examined, NotExamined, PastLimit, SamePeriod, WordedCause
from bitsweep.results import Cause, Crossing, Fingerprint, Series, Threshold, Verdict
from bitsweep.text import details, labels, orders, phrases, reasons, runtimes, tokens, traits
from bitsweep.text.details import CauseDetails

# The two sides, such as ("at batch size 1", "at batch size 2") or ("with threads=1", "with threads=2").
Names = tuple[str, str]


def operator(step: Step) -> str:
    """Name a step, as in "addmm in pooler.dense (Linear)"."""
    module = phrases.layer(step.module, step.module_class)
    return step.operator + (f" in {module}" if module else "")


def line(step: Step) -> str:
    lines = ", called from ".join(filter(None, [step.source, step.caller]))
    return lines and f", at {lines}"


def _operands(sides: Sequence[Side]) -> str:
    """Word the operands' shapes, as in "input (256,), mat1 (1, 128) against (2, 128)"."""
    shapes = [
        {
            (name or f"operand {position}", side.operands[: position - 1].count(name)): shape
            for position, (shape, name) in enumerate(
                zip_longest(side.shapes, side.operands[: len(side.shapes)]), 1
            )
        }
        for side in sides
    ]
    return phrases.listed(
        f"{name} {' against '.join(dict.fromkeys(str(own.get((name, repeat), 'none')) for own in shapes))}"
        for name, repeat in dict.fromkeys(key for own in shapes for key in own)
    )


def _operators(steps: Sequence[Step]) -> str:
    """Name several steps, and say where the last one is."""
    earlier = dict.fromkeys(s.operator for s in steps if s.operator != steps[-1].operator)
    return phrases.listed([*earlier, operator(steps[-1]) + line(steps[-1])])


def _where(place: Place, names: Names) -> str | None:
    if place.step and place.inputs_agree:
        text = f"{operator(place.step)} gives other bits from equal inputs"
        if place.one_sided:
            text += f" (only one side passes {phrases.listed(place.one_sided)})"
        if place.after_undoing:
            text += ", once earlier differences that do not account for the output's are undone"
        text += line(place.step)
        if place.others:
            later = (f"in {phrases.layer(s.module)}" if s.module else s.operator for s in place.others)
            within = phrases.listed(dict.fromkeys(later), 3)
            text += f". Given equal inputs, later operators differ too: {within}"
        return text
    only = [
        f"{'' if all(place.only) else 'only '}{name} it runs {_operators(steps)}"
        for name, steps in zip(names, place.only, strict=True)
        if steps
    ]
    seen = (
        [
            f"of the float operators that both run, the difference first shows at "
            f"{operator(place.step)}{line(place.step)}, whose inputs differ already"
        ]
        if place.step
        else []
    )
    if only or seen:
        return "the sides run other code: " * all(place.only) + "; ".join([*only, *seen])
    return f"no operator is named, since {reasons.clause(place.reason)}" if place.reason else None


def _on_both_sides(kernels: Sequence[Kernel]) -> list[str]:
    named = dict.fromkeys(name for kernel in kernels for name in kernel.names)
    return [name for name in named if all(name in kernel.names + kernel.seen for kernel in kernels)]


def _switch(sides: Sequence[Side]) -> tuple[str, str] | None:
    """Name the kernel of each side, if each has one that the other was never seen to run."""
    kernels = [side.kernel for side in sides]
    both = _on_both_sides(kernels)
    own = [kernel.names[0] for kernel in kernels if kernel.names and kernel.names[0] not in both]
    return (own[0], own[1]) if len(own) == 2 else None


def _kernels(kernels: Sequence[Kernel], names: Names) -> str:
    """Name the kernels. What both sides run is said once, so a name under one side is one that the other lacks."""
    a, b = kernels
    library = a.library or b.library
    both = _on_both_sides(kernels) if None in (a.library, b.library) or a.library == b.library else []
    # A side with no library may be a GPU's kernel, or generated code.
    same_library = a.library == b.library or bool(both)
    own = []
    for kernel in kernels:
        functions = phrases.listed(name for name in kernel.names if name not in both)
        where = f" in {kernel.library}" if functions and kernel.library and not same_library else ""
        text = ", ".join(filter(None, [kernel.backend and f"backend {kernel.backend}", functions + where]))
        why = kernel.reason and not both and f"no name, since {reasons.clause(kernel.reason)}"
        own.append(text or why or "")
    parts = [f"on both sides, {phrases.listed(both)}"] if both else []
    if own[0] != own[1]:
        parts += [
            f"{name}, {'also ' * bool(both)}{text}" for name, text in zip(names, own, strict=True) if text
        ]
    elif own[0]:
        parts.append(own[0] if both else f"on both sides, {own[0]}")
    notes = [f"in {library}"] if same_library and library and a.names + b.names else []
    notes += ["only the calling thread was sampled"] * any(k.threaded and bool(k.names) for k in kernels)
    return "; ".join(parts) + f" ({'; '.join(notes)})" * bool(notes)


def _orders(sides: Sequence[Side]) -> tuple[Order, Order] | None:
    """Pick both sides' orders for one output value: if possible, one that they add differently."""
    pairs = list(zip(*(side.orders for side in sides), strict=False))
    known = [pair for pair in pairs if all(order.grouping for order in pair)]
    return next(iter([pair for pair in known if pair[0].digest != pair[1].digest] or known or pairs), None)


def _arithmetic(sides: Sequence[Series], names: Names, crossing: Crossing) -> str | None:
    """Say how the measured fingerprints of the two sides differ."""
    parts = []
    for trait in fields(Fingerprint):
        a, b = (getattr(series.fingerprint, trait.name, None) for series in sides)
        if None in (a, b) or a == b or not traits.may_account_for(trait.name, crossing):
            continue
        if trait.name in traits.WORDS:
            having, lacking = names if a else reversed(names)
            parts.append(f"a test expression {traits.WORDS[trait.name]} {having} and not {lacking}")
        else:
            parts.append(f"products keep {a} mantissa bits {names[0]} and {b} {names[1]}")
    return "; ".join(parts) or None


def _parts(facts: Examined, names: Names, arithmetic: str | None, verdict: Verdict | None) -> dict[str, str]:
    """Of a difference that is not rounding, the kernel and the order of adding explain nothing, and are left out."""
    is_logic = verdict == "not_rounding"
    pair = None if is_logic else _orders(facts.sides)
    # A fingerprint is of a test expression, and a library's own sum may well do otherwise.
    summed = pair and all(order.grouping for order in pair)
    parts = {
        "code": facts.code and runtimes.at_threshold(facts.code, names),
        "texts": facts.batches and tokens.batching(facts.batches, names),
        **(
            runtimes.of_crossing(facts.departures, names)
            if facts.departures
            else {"where": _where(facts.place, names)}
        ),
        "operands": _operands(facts.sides) if _blamed(facts) else None,
        "arithmetic": None if summed or is_logic else arithmetic,
    }
    # Between runtimes the whole call's kernel says little, unless that call is one sum.
    if facts.departures and not summed:
        pair = None
    elif facts.sides and not is_logic:
        place = facts.place
        is_whole = (place.step or any(place.only) or place.reason or facts.code) and not place.inputs_agree
        scope = "of the whole call, " if is_whole else ""
        parts["kernel"] = scope + _kernels([side.kernel for side in facts.sides], names)
    if pair and not all(order.reason and order.reason.kind == "not_a_sum" for order in pair):
        parts["order"] = orders.compared(pair, names)
    if facts.no_script:
        parts["script"] = f"none, since {reasons.clause(facts.no_script)}"
    return {topic: text for topic, text in parts.items() if text}


def _blamed(facts: Examined) -> Step | None:
    return facts.place.step if facts.place.inputs_agree and not facts.departures else None


def _likeness(facts: Examined, arithmetic: str | None, verdict: Verdict | None) -> str:
    """Identify what a cause says, less its sizes, its shapes and whether there were other threads."""
    sides = tuple(replace(s, shapes=(), kernel=replace(s.kernel, threaded=False)) for s in facts.sides)
    return records.identify(_parts(replace(facts, sides=sides), ("first", "second"), arithmetic, verdict))


def _with_words(fact: Place | Kernel | Order) -> dict[str, Any]:
    worded: dict[str, Any] = records.encode(fact) | {"reason": fact.reason and reasons.clause(fact.reason)}
    if isinstance(fact, Order):
        worded["words"] = fact.grouping and orders.grouping(fact.grouping)
    return worded


def _examined(
    facts: Examined,
    names: Names,
    verdict: Verdict | None,
    arithmetic: str | None = None,
    size: int | None = None,
) -> Cause:
    parts, pair = _parts(facts, names, arithmetic, verdict), _orders(facts.sides)
    # Two traces are compared by their digests, which do not tell a small difference from a large one.
    if size and verdict == "not_rounding" and facts.place.step and facts.place.inputs_agree:
        parts["where"] += (
            ". It is the first to differ at all, and a later one may be what is more than rounding"
        )
    sides = [
        {
            "shapes": side.shapes,
            "kernel": _with_words(replace(side.kernel, seen=())),
            "order": _with_words(pair[position]) if pair else None,
        }
        for position, side in enumerate(facts.sides)
    ]
    step = None if size and verdict == "not_rounding" else _blamed(facts)
    shown = details.written(
        CauseDetails(
            parts=parts,
            script=facts.script,
            size=size,
            operator=operator(step) if step else None,
            kernels=_switch(facts.sides) if step and "kernel" in parts else None,
            likeness=_likeness(facts, arithmetic, verdict),
        )
    )
    more = {"place": _with_words(facts.place), "layers": facts.layers, "sides": sides, "script": facts.script}
    more |= {name: own for name in ("code", "departures") if (own := getattr(facts, name))}
    summary = " ".join(f"{topic.capitalize()}: {text}." for topic, text in parts.items())
    return Cause(summary=summary, details=shown | records.encode(more))


def _not_examined(facts: SamePeriod | PastLimit | NotExamined | WordedCause, label: str) -> Cause:
    match facts:
        case SamePeriod():
            place = labels.at(label, facts.size)
            summary = f"It fits the same period as the threshold at {place}, which was examined in its place."
            return Cause(summary=summary, details=details.written(CauseDetails(repeats=facts.size)))
        case PastLimit():
            which = (
                "of a run of thresholds at every size"
                if facts.in_a_row
                else "distinct thresholds of a series"
            )
            why = f"only the first {facts.limit} {which} are"
            return Cause(summary=f"Not examined: {why}.", details=details.written(CauseDetails(skipped=why)))
        case NotExamined():
            why = reasons.clause(facts.reason, label)
            return Cause(
                summary=f"Not examined: {why}.", details=details.written(CauseDetails(unexamined=why))
            )
        case WordedCause():
            return facts.cause
        case _:
            raise unhandled(facts)


def of_threshold(facts: CauseFacts, threshold: Threshold, label: str) -> Cause:
    if not isinstance(facts, Examined):
        return _not_examined(facts, label)
    names = (f"at {labels.at(label, threshold.previous)}", f"at {threshold.size}")
    return _examined(facts, names, threshold.verdict)


def of_variation(place: Place) -> Cause | None:
    if place.step and place.inputs_agree:
        summary = f"The first operator to vary on equal inputs is {operator(place.step)}{line(place.step)}."
    elif place.step:
        summary = (
            f"No operator is named: the inputs of {operator(place.step)}{line(place.step)} vary already."
        )
    elif place.reason:
        summary = f"No operator is named, since {reasons.clause(place.reason)}."
    else:
        return None
    return Cause(summary=summary, details={"place": _with_words(place)})


def of_crossing(
    facts: CauseFacts, crossing: Crossing, sides: Sequence[Series], start: Examined | None
) -> Cause:
    label = sides[0].label
    if not isinstance(facts, Examined):
        return _not_examined(facts, label)
    first, second = (f"with {phrases.settings({crossing.axis: value})}" for value in crossing.values)
    cause = _examined(
        facts, (first, second), crossing.verdict, _arithmetic(sides, (first, second), crossing), facts.size
    )
    summary = f"At {labels.at(label, facts.size)}. {cause.summary}".strip()
    if start is None:
        return replace(cause, summary=summary)
    earlier = _examined(start, (first, second), None, size=start.size)
    own, other = (details.of_cause(each).parts or {} for each in (cause, earlier))
    news = [
        f"{topic}: {text}"
        for topic, text in other.items()
        if topic not in ("script", "operands") and own.get(topic) != text
    ]
    words = f"it first differs at {labels.at(label, start.size)}" + "".join(
        f". There, {text}" for text in news[:1]
    )
    more = {"parts": own | {"start": words}, "start": earlier.details}
    return Cause(summary=f"{summary} Start: {words}.", details=cause.details | more)
