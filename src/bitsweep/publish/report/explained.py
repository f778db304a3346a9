"""What `explain` and `fix` found, as the report shows it: causes, their scripts, and remedies."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from bitsweep.results import Cause, Crossing, Results, Series
from bitsweep.text import causes, details, labels

logger = logging.getLogger(__name__)

# In bytes. A script beyond these is linked and not embedded.
LARGEST_SCRIPT, ALL_SCRIPTS = 100_000, 1_000_000

# A results file may come from anyone, and its paths become links and are read.
_SCRIPT = re.compile(r"scripts/\w+\.py", re.ASCII)


class ShownCause(NamedTuple):
    heading: str
    # Its sentences by topic.
    parts: tuple[tuple[str, str], ...]
    script: str | None


class ShownRemedies(NamedTuple):
    # The summary and the code of each, in the series' order.
    held: tuple[tuple[str, str | None], ...]
    failed: tuple[str, ...]


def causes_of_series(series: Series) -> Iterator[ShownCause]:
    if series.variation and series.variation.cause:
        size = causes.varied_at(series)
        where = f", at {labels.at(series.label, size)}" if size else ""
        yield _shown(f"From run to run{where}", series.variation.cause)
    for threshold in series.thresholds:
        if threshold.cause and not details.of_cause(threshold.cause).is_passed_over:
            yield _shown(f"At {labels.at(series.label, threshold.size)}", threshold.cause)


def causes_of_crossing(crossing: Crossing, label: str | None) -> Iterator[ShownCause]:
    """With no `label`, the cause is at no size: it is in a command's files."""
    if crossing.cause:
        size = details.of_cause(crossing.cause).size
        where = f", at {labels.at(label, size)}" if size and label else ""
        yield _shown(f"Across {crossing.axis}{where}", crossing.cause)


def remedies(series: Series) -> ShownRemedies | None:
    if not (series.remedies or series.failed_remedies):
        return None
    return ShownRemedies(
        held=tuple((remedy.summary, remedy.code) for remedy in series.remedies),
        failed=tuple(remedy.summary for remedy in series.failed_remedies),
    )


def _shown(heading: str, cause: Cause) -> ShownCause:
    parts = details.of_cause(cause).parts or {"cause": cause.summary}
    return ShownCause(
        heading, tuple((topic.capitalize(), words) for topic, words in parts.items()), _script_of(cause)
    )


def _script_of(cause: Cause) -> str | None:
    script = details.of_cause(cause).script
    return script if script and _SCRIPT.fullmatch(script) else None


def scripts(results: Results, folder: Path) -> dict[str, str]:
    """Read the causes' scripts, by path, so that the report still has them when it travels alone."""
    texts, room = {}, ALL_SCRIPTS
    for name in dict.fromkeys(filter(None, map(_script_of, _every_cause(results)))):
        path = folder / name
        try:
            if not path.is_symlink() and (length := path.stat().st_size) <= min(LARGEST_SCRIPT, room):
                texts[name] = path.read_text("utf-8")
                room -= length
        except (OSError, UnicodeDecodeError) as error:
            logger.debug("the report will not hold %s: %s", path, error)
    return texts


def _every_cause(results: Results) -> Iterable[Cause]:
    found = [crossing.cause for crossing in results.crossings]
    for series in results.series:
        found += [threshold.cause for threshold in series.thresholds]
        found += [series.variation.cause] if series.variation else []
    return filter(None, found)
