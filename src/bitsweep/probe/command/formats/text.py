"""Numbers in text: tables, JSON and plain columns. What is not a number is compared by a digest."""

from __future__ import annotations

import codecs
import csv
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from bitsweep.probe.command.formats.entries import Entry, OutFolder, numbers

# `float` also takes "1_000" and the digits of other scripts.
_NUMBER = re.compile(r"[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_INTEGER = re.compile(r"[+-]?\d+", re.ASCII)
_LARGEST_EXACT = 2**53

# A value, and its index in each list or table that it is in.
_Placed = tuple[tuple[int, ...], Any]


def opened(path: Path) -> TextIO:
    """Open a text so that its byte order mark and its line endings do not show."""
    with path.open("rb") as file:
        is_wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return path.open(encoding="utf-16" if is_wide else "utf-8-sig", errors="surrogateescape")


def is_number(value: object) -> bool:
    """Tell whether float64 holds a value exactly. Counts are floats too, since one run may print 1 for another's 1.01."""
    return type(value) is float or (type(value) is int and abs(value) <= _LARGEST_EXACT)


def _parsed(cell: str) -> float | str:
    bare = cell.strip()
    if not _NUMBER.fullmatch(bare):
        return cell
    value = float(bare)
    is_rounded = _INTEGER.fullmatch(bare) and abs(value) >= _LARGEST_EXACT
    # A checksum such as 12e4567 is no infinity.
    return cell if is_rounded or (math.isinf(value) and bare[-1].isdigit()) else value


def _column(key: str, values: list[_Placed], out: OutFolder) -> Iterator[Entry]:
    """Give the numbers under one key as an array, and a digest of the rest and of where any gaps are."""
    places = [place for place, value in values if is_number(value)]
    is_whole = len(places) == len(values)
    if places:
        data = np.array([value for _, value in values if is_number(value)], np.float64)
        shape = tuple(max(indices) + 1 for indices in zip(*places, strict=False))
        is_grid = len(set(map(len, places))) == 1 and math.prod(shape) == len(places)
        yield numbers(key, data.reshape(shape) if is_grid else data, "text")
        is_whole = is_whole and is_grid
    if not is_whole:
        rest = (part for place, value in values for part in (place, 0 if is_number(value) else value))
        yield out.digest_of_values(f"{key} (other than numbers)".lstrip() if places else key, rest)


def table(path: Path, out: OutFolder) -> Iterator[Entry]:
    with opened(path) as file:
        rows = [
            row for row in csv.reader(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",") if row
        ]
    first = rows[0] if rows else []
    words = [cell for cell in first if isinstance(_parsed(cell), str)]
    # pandas numbers its columns, but a fraction is a measurement, which must not become a name.
    has_header = words and all(cell in words or _INTEGER.fullmatch(cell.strip()) for cell in first)
    header = rows.pop(0) if has_header else []
    columns: dict[int, list[_Placed]] = defaultdict(list)
    for at, row in enumerate(rows):
        for index, cell in enumerate(row):
            columns[index].append(((at,), _parsed(cell)))
    for index in range(max(len(header), len(columns))):
        key = (header[index].strip() if index < len(header) else "") or str(index)
        yield from (
            _column(key, columns[index], out) if columns[index] else [numbers(key, np.empty(0), "text")]
        )


def _of_json(document: Any, out: OutFolder) -> Iterator[Entry]:
    """Gather values by their path of keys, so that the losses in a list of records are one array."""
    columns: dict[tuple[str, ...], list[_Placed]] = defaultdict(list)

    def gather(node: Any, keys: tuple[str, ...], place: tuple[int, ...]) -> None:
        if node and isinstance(node, dict):
            for key, child in node.items():
                gather(child, (*keys, out.hidden_in(key)), place)
        elif node and isinstance(node, list):
            for index, child in enumerate(node):
                gather(child, keys, (*place, index))
        else:
            columns[keys].append((place, node))

    gather(document, (), ())
    for keys in sorted(columns):
        yield from _column(".".join(keys), columns[keys], out)


def _with_distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise ValueError("a key is repeated, so a value would go unseen")
    return mapping


def _from_json(text: str) -> Any:
    return json.loads(text, object_pairs_hook=_with_distinct_keys)


def json_lines(path: Path, out: OutFolder) -> Iterator[Entry]:
    with opened(path) as file:
        return _of_json([_from_json(line) for line in file if line.strip()], out)


def json_file(path: Path, out: OutFolder) -> Iterator[Entry]:
    try:
        with opened(path) as file:
            return _of_json(_from_json(file.read()), out)
    except json.JSONDecodeError:  # Many a log of one record a line is named .json.
        return json_lines(path, out)


def plain_numbers(path: Path, out: OutFolder) -> Iterator[Entry]:
    rows, comments = [], []
    with opened(path) as file:
        for line in file:
            if line.startswith("#"):  # As np.savetxt writes a header.
                comments.append(line)
            elif row := [_parsed(cell) for cell in line.replace(",", " ").split()]:
                if not all(map(is_number, row)):
                    raise ValueError("this is not numbers alone")
                rows.append(row)
    is_column = all(len(row) == 1 for row in rows)
    cells: list[_Placed] = [
        ((at,) if is_column else (at, index), x) for at, row in enumerate(rows) for index, x in enumerate(row)
    ]
    yield from _column("", cells, out)
    if comments:
        yield out.digest_of_values("comments", comments)
