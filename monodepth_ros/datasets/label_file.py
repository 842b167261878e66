"""The CSV file of ordinal labels, as the labeling page writes it and as spreadsheets save it."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from monodepth_ros.datasets.frame import ORDER_SIGNS
from monodepth_ros.errors import MonodepthError
from monodepth_ros.utils.text_files import read_text

LABEL_COLUMNS = ('image', 'a_x', 'a_y', 'b_x', 'b_y', 'a_is')
DELIMITERS = ',;\t'
MAX_FILE_BYTES = 1 << 26

MAX_HEADER_ROW = 20
"""The last row that may be the header. The rows above it, such as a title, are ignored."""


@dataclass(frozen=True)
class OrdinalLabel:
    location: str
    """The file and line, for messages."""

    input_name: str | None
    """None if the row names only a frame."""

    frame_name: str

    pixels: tuple[int, int, int, int]
    """a_x, a_y, b_x and b_y in the unrectified image."""

    order: int
    """A value of ORDER_SIGNS."""


def make_image_key(input_name: str, frame_name: str) -> str:
    """Return ASCII text that no spreadsheet converts to a number, a date or a formula."""
    names = (quote(name, safe='', errors='surrogateescape') for name in (input_name, frame_name))
    return '/'.join(['.', *names])


def read_labels(path: Path) -> list[OrdinalLabel]:
    """Rows with an empty a_is column are skipped."""
    labels = [_parse_label(location, cells) for location, cells in _read_cells(path) if cells[-1]]
    if not labels:
        raise MonodepthError(f'{path} contains no labels: the a_is column is empty')
    return labels


def _read_cells(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield each data row's location and its cells, in the order of LABEL_COLUMNS."""
    header, rows = _read_header(path)
    if duplicates := [name for name in LABEL_COLUMNS if header.count(name) > 1]:
        raise MonodepthError(f'{path} has two columns named {duplicates[0]}')
    column_indices = [header.index(name) for name in LABEL_COLUMNS]
    for location, row in rows:
        cells = [row[index].strip() for index in column_indices if index < len(row)]
        if not any(cells) or row[0].startswith('#') or _normalize_header(row) == header:
            continue
        if len(cells) < len(LABEL_COLUMNS):
            raise MonodepthError(f'{location}: expected {len(header)} cells, not {len(row)}')
        yield location, cells


def _read_header(path: Path) -> tuple[list[str], Iterator[tuple[str, list[str]]]]:
    """Return the column names and the remaining rows, for the delimiter that the header uses."""
    text = read_text(path, MAX_FILE_BYTES)
    for delimiter in DELIMITERS:
        rows = _parse_csv(path, text, delimiter)
        for _, row in itertools.islice(rows, MAX_HEADER_ROW):
            header = _normalize_header(row)
            if set(LABEL_COLUMNS) <= set(header):
                return header, rows
    raise MonodepthError(f'{path} needs a header with the columns {", ".join(LABEL_COLUMNS)}')


def _parse_csv(path: Path, text: str, delimiter: str) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line_number = 0
    try:
        for row in reader:
            line_number = reader.line_num
            yield f'{path}, line {line_number}', row
    except csv.Error as error:
        raise MonodepthError(f'{path}, after line {line_number}: {error}') from error


def _normalize_header(row: list[str]) -> list[str]:
    return [cell.strip().lower().replace(' ', '_') for cell in row]


def _parse_label(location: str, cells: list[str]) -> OrdinalLabel:
    image_key, *coordinates, answer = cells
    if answer.lower() not in ORDER_SIGNS:
        raise MonodepthError(
            f'{location}: a_is must be nearer, farther or same, not {answer[:80]!r}'
        )
    a_x, a_y, b_x, b_y = (
        _parse_coordinate(location, column, text)
        for column, text in zip(LABEL_COLUMNS[1:5], coordinates, strict=True)
    )
    if (a_x, a_y) == (b_x, b_y):
        raise MonodepthError(f'{location}: A and B are the same point')
    input_name, frame_name = _parse_image_key(image_key)
    order = ORDER_SIGNS[answer.lower()]
    return OrdinalLabel(location, input_name, frame_name, (a_x, a_y, b_x, b_y), order)


def _parse_image_key(image_key: str) -> tuple[str | None, str]:
    """Invert `make_image_key`. Any other text is a frame name without an input name."""
    match = re.fullmatch(r'\./([^/]*)/([^/]+)', image_key)
    if not match:
        return None, image_key
    input_name, frame_name = (unquote(name, errors='surrogateescape') for name in match.groups())
    return input_name, frame_name


def _parse_coordinate(location: str, column: str, text: str) -> int:
    """Accept up to two zero decimals. Three are ambiguous with a thousands separator."""
    match = re.fullmatch(r'\+?([0-9]{1,9})(?:[.,]00?)?', text)
    if not match:
        raise MonodepthError(
            f'{location}: {column} must be a whole number of pixels, without a sign or a '
            f'thousands separator, not {text[:80]!r}'
        )
    return int(match[1])
