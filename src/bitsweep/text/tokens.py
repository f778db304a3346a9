"""A language model's differences in words: the texts that changed, and gaps in log-probability."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from bitsweep.protocol.explaining import Batches
from bitsweep.results import Difference, LogProbGaps, Results
from bitsweep.text import labels, layout, phrases
from bitsweep.text.findings import measured
from bitsweep.text.names import Namer

MOST_SHOWN = 3
_MOST_GROUPS = 6
# A text is quoted from this many characters before the two part, and to this many in all.
_BEFORE, _QUOTED = 40, 72


class _Finding(NamedTuple):
    difference: Difference
    where: str
    sides: tuple[str, str]


def _findings(results: Results) -> Iterator[_Finding]:
    ran = measured(results)
    namer = Namer((series.task, series.settings) for series in results.series)
    by_id = {series.id: series for series in ran}

    def name(series_id: str) -> str:
        return namer(by_id[series_id], with_hardware=len(results.hardware) > 1)

    for series in ran:
        for t in filter(_is_notable, series.thresholds):
            where = f"At {labels.at(series.label, t.size)}" + f" ({name(series.id)})" * (len(ran) > 1)
            yield _Finding(t, where, (labels.at(series.label, t.previous), labels.at(series.label, t.size)))
    for crossing in results.crossings:
        if crossing.status == "differs" and _is_notable(crossing):
            first, second = (phrases.settings({crossing.axis: value}) for value in crossing.values)
            a, b = map(name, crossing.series) if len(ran) > 2 else (first, second)
            yield _Finding(crossing, f"Between {a} and {b}", (first, second))


def lines(results: Results, most: int | None = MOST_SHOWN) -> list[str]:
    notable = list(_findings(results))
    shown = [line for each in notable[:most] for line in _lines(each)]
    if hidden := notable[most or len(notable) :]:
        shown.append(f"There are {len(hidden):,} more of these.")
    return shown


def _is_notable(difference: Difference) -> bool:
    return bool(_texts(difference) or difference.logprobs)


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
    width = max(map(len, finding.sides))
    # Quoting shows a text's spaces, and keeps its line breaks and control characters out of the terminal.
    quoted = map(repr, phrases.excerpts(texts, _BEFORE, _QUOTED))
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
    """Say how a tokenizer grouped and padded the texts, if it did either in another way."""
    if not all(sides):
        return None
    first, second = (sorted(length for rows, length in batches for _ in range(rows)) for batches in sides)
    if len(first) == len(second):
        groups = [[rows for rows, _ in batches] for batches in sides]
        is_regrouped, is_repadded = groups[0] != groups[1], first != second
    else:
        is_regrouped, is_repadded = False, set(first) != set(second)
    if not (is_regrouped or is_repadded):
        return None
    what = phrases.listed(["regrouped"] * is_regrouped + ["padded to other lengths"] * is_repadded)
    parts = (f"{name}, {_groups(batches)}" for name, batches in zip(names, sides, strict=True))
    return f"the texts are {what}: {'; '.join(parts)}"


def _groups(batches: Batches) -> str:
    if len(batches) == 1:
        return f"{phrases.counted(batches[0][0], 'text')} of {phrases.counted(batches[0][1], 'token')}"
    return (
        f"{phrases.listed((f'{rows}×{length}' for rows, length in batches), _MOST_GROUPS)} (texts × tokens)"
    )
