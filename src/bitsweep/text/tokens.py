"""A language model's differences in words: the texts that changed, and gaps in log-probability."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from bitsweep.method import flips
from bitsweep.protocol.explaining import Batches
from bitsweep.results import Difference, LogProbGaps, Results
from bitsweep.text import layout, phrases
from bitsweep.text.findings import measured
from bitsweep.text.names import Namer

MOST_SHOWN = 3
# A text is quoted from this many characters before the two part, and to this many in all.
_BEFORE, _QUOTED = 40, 72


class _Finding(NamedTuple):
    difference: Difference
    where: str
    sides: tuple[str, str]


def _findings(results: Results) -> Iterator[_Finding]:
    ran = measured(results)
    namer = Namer((series.task, series.settings) for series in results.series)
    names = {series.id: namer(series, with_hardware=len(results.hardware) > 1) for series in ran}
    for series in ran:
        for t in series.thresholds:
            where = f"At {series.label} {t.size}" + f" ({names[series.id]})" * (len(ran) > 1)
            yield _Finding(t, where, (f"{series.label} {t.previous}", f"{series.label} {t.size}"))
    for crossing in results.crossings:
        if crossing.status == "differs":
            first, second = (phrases.settings({crossing.axis: value}) for value in crossing.values)
            a, b = (names[name] for name in crossing.series) if len(ran) > 2 else (first, second)
            yield _Finding(crossing, f"Between {a} and {b}", (first, second))


def lines(results: Results) -> list[str]:
    notable = [each for each in _findings(results) if _texts(each.difference) or each.difference.logprobs]
    shown = [line for each in notable[:MOST_SHOWN] for line in _lines(each)]
    if hidden := notable[MOST_SHOWN:]:
        shown.append(f"results.json has {len(hidden):,} more of these.")
    return shown


def _texts(difference: Difference) -> tuple[str, str] | None:
    values = difference.flip.values if difference.flip else None
    return difference.texts or (values if values and isinstance(values[0], str) else None)


def _lines(finding: _Finding) -> list[str]:
    difference, texts = finding.difference, _texts(finding.difference)
    if difference.logprobs:
        return layout.wrapped(f"{finding.where}, {_gaps(difference.logprobs)}.")
    flip = difference.flip
    assert flip and texts
    row = flip.index[:-1] if difference.texts else flip.index
    sentences = [f"{finding.where}, {f'the text of row {row[0]}' if row else 'the text'} changes."]
    if difference.texts:
        sentences.append("It first differs at token {}: {} against {}.".format(flip.index[-1], *flip.values))
    if flip.margins:
        sentences.append("There the top two scores are {:.2g} and {:.2g} apart.".format(*flip.margins))
    if difference.moved_before_flip is not None:
        sentences.append(f"By then the row's scores had moved by up to {difference.moved_before_flip:.2g}.")
    start, width = max(0, flips.parting(*texts) - _BEFORE), max(map(len, finding.sides))
    # Quoting shows a text's spaces, and keeps its line breaks and control characters out of the terminal.
    quoted = (
        repr("…" * bool(start) + text[start:][:_QUOTED] + "…" * (len(text) > start + _QUOTED))
        for text in texts
    )
    return [
        *layout.wrapped(" ".join(sentences)),
        *(f"  {side:{width}}  {text}" for side, text in zip(finding.sides, quoted, strict=True)),
    ]


def _gaps(gaps: LogProbGaps) -> str:
    divergence = f"The KL divergence is {gaps.kl:.2g} nats a token"
    if gaps.first is None:
        return f"the log-probabilities of the {gaps.tokens:,} tokens are equal, and those of others differ. {divergence}"
    *row, position = gaps.first
    return (
        f"the log-probabilities of {phrases.counted(gaps.tokens, 'token')} differ by up to {gaps.largest:.2g} and by "
        f"{gaps.mean:.2g} on average, first at position {position}{f' of row {row[0]}' if row else ''}. {divergence}"
    )


def batching(sides: tuple[Batches, Batches], names: tuple[str, str]) -> str | None:
    """Say how a tokenizer grouped and padded the texts, if it padded them to other lengths."""
    lengths = [sorted({length for _, length in batches}) for batches in sides]
    if not all(sides) or lengths[0] == lengths[1]:
        return None
    are_regrouped = len({sum(rows for rows, _ in batches) for batches in sides}) == 1 and len(
        sides[0]
    ) != len(sides[1])
    parts = (
        f"{name}, {phrases.counted(len(batches), 'group')} of length {phrases.listed(own)}"
        if len(batches) > 1
        else f"{name}, to {phrases.counted(own[0], 'token')}"
        for name, batches, own in zip(names, sides, lengths, strict=True)
    )
    return f"the texts are {'regrouped and ' * are_regrouped}padded to other lengths: {'; '.join(parts)}"
