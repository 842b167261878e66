"""MCAP files, including those that were truncated before their index was written."""

from __future__ import annotations

import copy
import io
import struct
from collections.abc import Collection, Generator
from pathlib import Path
from typing import Any

from rosbags.interfaces import Connection
from rosbags.rosbag2.storage_mcap import McapReader

MAGIC = b'\x89MCAP0\r\n'
RECORD_HEADER = struct.Struct('<BQ')
"""The opcode and the content length."""

FOOTER_OPCODE = 0x02
DATA_END_OPCODE = 0x0F
FOOTER_CONTENT_BYTES = 20
UNINDEXED_FOOTER = (
    RECORD_HEADER.pack(FOOTER_OPCODE, FOOTER_CONTENT_BYTES) + bytes(FOOTER_CONTENT_BYTES) + MAGIC
)


class RecoveringMcapReader(McapReader):
    def __init__(self, path: Path) -> None:
        self.truncation_offset = _find_truncation_offset(path)
        readable_path: Any = (
            path
            if self.truncation_offset is None
            else TruncatedMcapPath(path, self.truncation_offset)
        )
        super().__init__(readable_path)

    def messages(
        self, connections: Collection[Connection], start: int | None = None, stop: int | None = None
    ) -> Generator[tuple[Connection, int, bytes], None, None]:
        """Without an index, each caller needs a file position of its own."""
        if self.chunks:
            yield from super().messages(connections, start, stop)
            return
        scanner = copy.copy(self)
        with self.path.open('rb') as scanner.bio:
            yield from scanner.messages_scan(connections, start, stop)


class TruncatedMcapPath:
    """Opens as the file's first `length` bytes plus a footer. The file is not modified."""

    def __init__(self, path: Path, length: int) -> None:
        self._path = path
        self._length = length

    def open(self, _mode: str) -> TruncatedMcapFile:
        return TruncatedMcapFile(self._path, self._length)


class TruncatedMcapFile(io.BufferedReader):
    def __init__(self, path: Path, length: int) -> None:
        super().__init__(io.FileIO(path))
        self._length = length

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        if whence == io.SEEK_END:
            return super().seek(self._length + len(UNINDEXED_FOOTER) + offset)
        return super().seek(offset, whence)

    def read(self, size: int | None = -1, /) -> bytes:
        """McapReader reads the footer in a single call."""
        return UNINDEXED_FOOTER if self.tell() >= self._length else super().read(size)


def _find_truncation_offset(path: Path) -> int | None:
    """Return the end of the last complete record, or None unless `path` is a truncated MCAP file.

    After a power loss, the file may end in zeros.
    """
    size = path.stat().st_size
    with path.open('rb') as stream:
        if stream.read(len(MAGIC)) != MAGIC:
            return None
        stream.seek(-len(MAGIC), io.SEEK_END)
        if stream.read() == MAGIC:
            return None
        end = len(MAGIC)
        while stream.seek(end) + RECORD_HEADER.size <= size:
            opcode, length = RECORD_HEADER.unpack(stream.read(RECORD_HEADER.size))
            if opcode in (0, DATA_END_OPCODE) or end + RECORD_HEADER.size + length > size:
                break
            end += RECORD_HEADER.size + length
        return end
