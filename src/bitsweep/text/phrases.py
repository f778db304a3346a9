"""Short phrases that the summary, the report, the exports and MLflow share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from bitsweep.core import ranges
from bitsweep.method import flips
from bitsweep.protocol.settings import as_typed
from bitsweep.results import VERDICTS, Crossing, Difference, Flip, Series
from bitsweep.text import labels, outlines

MOST_FIELDS = 3
# A line quotes this many characters of a text.
_QUOTED = 24


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 or noun.endswith("series") else "s")


class Abridged(NamedTuple):
    """The start of a list, and how many items are left out."""

    shown: tuple[object, ...]
    more: int


def abridged(items: Iterable[object], most: int) -> Abridged:
    """Cut a list to `most` entries, where the count of what is left out takes the last."""
    whole = tuple(items)
    return Abridged(whole, 0) if len(whole) <= most else Abridged(whole[: most - 1], len(whole) - most + 1)


def listed(items: Iterable[object], most: int = 6, last: str = "and") -> str:
    """Join items as in "a, b and c", or in "a, b and 3 more"."""
    shown, more = abridged(items, most)
    words = [*map(str, shown), *([f"{more} more"] if more else [])]
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def first_at(sizes: Iterable[int]) -> str:
    """Say where several series first differ."""
    firsts = sorted(set(sizes))
    if len(firsts) > 5:
        return f"first at sizes from {firsts[0]} to {firsts[-1]}"
    return f"first at {listed(firsts, last='or')}"


def lower(sentence: str) -> str:
    """Start a sentence in lower case, so that it can follow a comma or a colon."""
    return sentence[:1].lower() + sentence[1:]


def settings(values: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={as_typed(setting)}" for name, setting in values.items())


def layer(path: str | None, kind: str | None = None) -> str:
    """Name a layer by its path and its class. A path such as "3" must not read as a count."""
    name = f"layer {path}" if path and path[0].isdigit() else path
    return f"{name} ({kind})" if name and kind else name or kind or ""


def verdict(name: str | None) -> str:
    return (name or "").replace("_", " ")


def magnitude(differences: Iterable[Difference]) -> str:
    """Say how large the differences are, as in "up to 3.9 eps, an argmax flips"; empty if none was measured."""
    measured = list(differences)
    parts = []
    eps = [d.max_eps for d in measured if d.max_eps is not None]
    largest = max((d.max_abs for d in measured if d.max_abs is not None), default=None)
    if eps and largest:
        own = max(measured, key=lambda d: d.max_eps or 0).computed_in
        unit = f"eps of {own}" if own else "eps"
        parts.append(
            f"up to {max(eps):.2g} {unit}"
            if max(eps) < 100
            else f"up to {largest:.2g} ({max(eps):.1e} {unit})"
        )
    elif largest:
        parts.append(f"up to {largest:.3g}")
    elif largest == 0 and not any(d.dtypes or d.nonfinite or d.flip or d.shapes for d in measured):
        parts.append("only in signs of zero or non-finite values")
    parts += [shapes(d.shapes) for d in measured if d.shapes][:1]
    if first := next((d.flip for d in measured if d.flip), None):
        parts.append(flip(first))
    elif any(d.argmax_flips for d in measured):
        parts.append("an argmax flips")
    parts += [f"output {a} becomes {b}" for a, b in dict.fromkeys(d.dtypes for d in measured if d.dtypes)][:1]
    parts += [
        f"non-finite values go from {d.nonfinite[0]} to {d.nonfinite[1]}" for d in measured if d.nonfinite
    ][:1]
    return ", ".join(parts)


def shapes(sides: tuple[tuple[int, ...] | None, ...], field: str | None = None) -> str:
    first, second = ("absent" if shape is None else f"({', '.join(map(str, shape))})" for shape in sides)
    change = f"stays {first}, though the size grows" if first == second else f"goes from {first} to {second}"
    return f"shape{f' of `{field}`' if field else ''} {change}"


def excerpts(texts: tuple[str, str], before: int, length: int) -> list[str]:
    """Cut two texts to `length` characters, starting `before` characters ahead of where they part."""
    start = max(0, flips.parting(*texts) - before)
    end = start + length
    return ["…" * bool(start) + text[start:end] + "…" * (len(text) > end) for text in texts]


def flip(first: Flip) -> str:
    """Word a flip, as in "tokens[0, 3] flips from 18 to 1270 (margins 0 and 0.062)"."""
    a, b = first.values
    if isinstance(a, str) and isinstance(b, str):
        a, b = excerpts((a, b), _QUOTED // 2, _QUOTED)
    margins = " (margins {:.2g} and {:.2g})".format(*first.margins) if first.margins else ""
    return f"{first.field}{list(first.index) or ''} flips from {a!r} to {b!r}{margins}"


def field_names(differences: Iterable[Difference]) -> list[str]:
    """List the output fields that changed; none where the output is a single array."""
    names = list(dict.fromkeys(name for difference in differences for name in difference.fields))
    return [] if names == ["output"] else names


def changed_fields(differences: Iterable[Difference]) -> str:
    return listed(field_names(differences), MOST_FIELDS)


def differences(series: Series) -> list[Difference]:
    return [*series.thresholds, *filter(None, [series.variation])]


def is_whole_run(series: Series) -> bool:
    """Tell whether a series is of a command that took no step in torch. Its one size is never called step 1."""
    return series.command is not None and series.command.step == "run"


def varies_from(series: Series) -> int | None:
    """Give the first size that does not repeat. None if all do, or if only a command's files vary."""
    cause = series.variation.cause if series.variation else None
    return None if cause and cause.details.get("files") else series.nondeterministic_from


def finding(series: Series) -> str:
    """Say what a series shows, without its magnitude or verdict."""
    if series.status != "ok":
        return f"{series.status}: {series.reason}"
    parts = []
    if series.thresholds:
        fields = changed_fields(series.thresholds)
        where = outlines.of_thresholds(series).words(series.label)
        parts.append(f"bits{fields and ' of '}{fields} change at {where}")
    if series.nondeterministic_from is not None:
        first = varies_from(series)
        parts.append(
            f"nondeterministic {f'from {labels.at(series.label, first)}' if first else 'in its files'}"
        )
    if parts:
        return "; ".join(parts)
    if series.verdict == "no_change":
        return f"no change with {labels.the(series.label).removeprefix('the ')}"
    return "compared across settings only" if series.verdict == "not_compared" else "undetermined"


def coverage(measured: ranges.Ranges) -> str:
    """Say which sizes ran, as in "1..64" or "300 sizes in 1..100000"."""
    if len(measured) <= 3:
        return ranges.text(measured)
    return f"{ranges.count(measured):,} sizes in {measured[0][0]}..{measured[-1][1]}"


def covered(label: str, measured: ranges.Ranges) -> str:
    """Say which sizes ran, as in "batch size 1..64" or "300 lengths in 1..100000"."""
    if len(measured) <= 3:
        return labels.at(label, ranges.text(measured))
    return f"{counted(ranges.count(measured), labels.noun(label))} in {measured[0][0]}..{measured[-1][1]}"


def errors(series: Series) -> str:
    raised, parts = list(series.errors), []
    too_large = raised.pop() if series.largest_that_fits else None
    if raised:
        sizes = outlines.of_ranges(ranges.of(error.size for error in raised))
        parts.append(f"raised at {sizes.words(series.label)}: {raised[0].message}")
    if too_large:
        parts.append(
            f"ran out of memory at {labels.at(series.label, f'{too_large.size:,}')}; the largest that fits is "
            f"{series.largest_that_fits:,}, and no larger one was measured: {too_large.message}"
        )
    return ". It ".join(parts)


def judged(differences: Iterable[Difference], name: str | None) -> str:
    """Word a verdict, which for rounding that has ruined the output must not read as harmless."""
    rounded = list(differences) if name == "rounding" else []
    if any(difference.amplified for difference in rounded):
        return "rounding blown up to the size of the output"
    return "rounding that overflows" if any(difference.nonfinite for difference in rounded) else verdict(name)


def severity(crossing: Crossing) -> tuple[int, bool, bool]:
    return VERDICTS.index(crossing.verdict or VERDICTS[0]), crossing.amplified, bool(crossing.nonfinite)


def compilations(series: Series) -> str:
    """Say at which sizes torch.compile changed the code."""

    def at(kind: str) -> str:
        sizes = ranges.of(each.size for each in series.compilations if each.kind == kind)
        return outlines.of_ranges(sizes).words(series.label) if sizes else ""

    clauses = [
        at("earlier") and "had compiled it before the series began",
        at("static") and f"made code for fixed shapes at {at('static')}",
        at("dynamic") and f"made code for dynamic shapes at {at('dynamic')}",
        at("limit") and f"reached its recompile limit at {at('limit')}, after which new shapes run eagerly",
    ]
    order = ". Sizes that come in another order may get other code" * (len(series.compilations) > 1)
    return f"torch.compile {listed(filter(None, clauses))}{order}"


def uncovered(names: Iterable[str]) -> str:
    return f"the invariant switch does not cover {listed(names)}"


def limits(series: Series) -> list[str]:
    """Say what bitsweep changed, could not see or left out, in clauses."""
    passed_over = series.output.passed_over if series.output else None
    clauses = [
        series.other_process
        and f"The work ran in another process, reached through {series.other_process}, which bitsweep can neither "
        "set up nor look into",
        series.casts and f"Cast to {series.settings['dtype']}: {listed(series.casts)}",
        series.compilations and compilations(series),
        series.uncovered and f"Bits may still vary, since {uncovered(series.uncovered)}",
        passed_over
        and f"Not compared, being no array, number or text of the output's own: {listed(passed_over)}",
    ]
    return [clause for clause in clauses if isinstance(clause, str)]
