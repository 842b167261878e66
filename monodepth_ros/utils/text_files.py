"""Readers of user-written text files: whitespace-separated tables and YAML."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml

from monodepth_ros.errors import MonodepthError
from monodepth_ros.utils.options import OptionsT

MAX_LIST_BYTES = 1 << 27
MAX_YAML_BYTES = 1 << 16
NON_YAML_LINE = re.compile(r'^(%YAML:|```).*', re.MULTILINE)
"""OpenCV's header, and the code fences of text pasted from Markdown."""


def read_text(path: Path, max_bytes: int) -> str:
    try:
        if path.stat().st_size > max_bytes:
            raise MonodepthError(f'{path} is over the limit of {max_bytes} bytes for such a file')
        return path.read_text('utf-8-sig')
    except OSError as error:
        raise MonodepthError(f'cannot read {path}: {error.strerror}') from error
    except UnicodeError as error:
        raise MonodepthError(f'{path} is not UTF-8 text; save it as UTF-8') from error


def read_rows(path: Path, layout: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each row's location (path and line number) and the columns that `layout` names.

    Blank lines and those that start with # are skipped. A column with spaces needs double quotes.
    """
    for line_number, raw_line in enumerate(read_text(path, MAX_LIST_BYTES).splitlines(), 1):
        line = raw_line.replace('\t', ' ').strip()
        location = f'{path}, line {line_number}'
        if not line or line.startswith('#'):
            continue
        try:
            columns = next(csv.reader([line], delimiter=' ', skipinitialspace=True))
        except csv.Error as error:
            raise MonodepthError(f'{location}: {error}') from error
        if len(columns) != len(layout.split()):
            raise MonodepthError(
                f'{location}: expected "{layout}" with spaces between, not {line[:200]!r}; '
                'a path with spaces needs double quotes'
            )
        yield location, columns


def parse_stamp(seconds: str) -> int | None:
    """Convert decimal or exponent notation (NumPy, evo) to nanoseconds; None if invalid."""
    is_number = re.fullmatch(r'\d{1,10}(\.\d+)?|\d(\.\d+)?[eE][+-]?0?\d', seconds, re.ASCII)
    return int(Decimal(seconds) * 10**9) if is_number else None


class StringLoader(yaml.BaseLoader):
    """Loads scalars as strings, since YAML 1.1 mistypes `1e-5` and `no`. Rejects duplicate keys."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            keys = [key.value for key, _ in node.value]
            raise yaml.YAMLError(f'{max(keys, key=keys.count)} is given twice')
        return mapping

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError('aliases (*name) are not supported')
        return super().compose_node(parent, index)


def parse_mapping(text: str, path: Path) -> dict[str, Any]:
    """Parse a YAML mapping. `path` is used only in error messages."""
    if len(text) > MAX_YAML_BYTES:
        raise MonodepthError(f'{path} is over the limit of {MAX_YAML_BYTES} bytes for such a file')
    # YAML allows only spaces as indentation; editors insert tabs, and web pages no-break spaces.
    text = NON_YAML_LINE.sub('', text).replace('\xa0', ' ').expandtabs(2)
    try:
        content = yaml.load(text, StringLoader) or {}
    except (yaml.YAMLError, RecursionError) as error:
        raise MonodepthError(f'{path} is not valid YAML: {error}') from error
    if not isinstance(content, dict):
        raise MonodepthError(f'{path} must hold "name: value" lines')
    return content


def read_options(path: Path, options_type: type[OptionsT]) -> OptionsT:
    content = parse_mapping(read_text(path, MAX_YAML_BYTES), path)
    try:
        return options_type.from_mapping(content)
    except MonodepthError as error:
        raise MonodepthError(f'{path}: {error}') from error
