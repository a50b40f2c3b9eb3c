"""Sample files: one line of JSON that names the columns, then fixed-size little-endian rows.

Rows are only ever appended, so a reader needs no lock, and a crash can cost no more than the last row.
"""

import json
import math
import os
import struct
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from loadprint.core.errors import DamagedRunError
from loadprint.core.metrics import metrics_of

TIME = "time_seconds"
SUFFIX = ".samples"
PHASES = "phases"
PHASE_COLUMNS = {TIME: "d", "phase": "d", "step": "f"}
"""`phase` indexes the run's phase names; `step` is 1 on entering and -1 on leaving."""

_HEADER_LIMIT = 1 << 16


def columns_of(source: str) -> dict[str, str]:
    """Column name to `struct` code. Totals and sizes need every digit; seven are plenty for the rest."""
    exact = {m.name: "d" if m.kind == "counter" or m.unit == "bytes" else "f" for m in metrics_of(source)}
    return {TIME: "d", **exact}


def header(columns: Mapping[str, str]) -> bytes:
    return json.dumps({"columns": columns}).encode() + b"\n"


def read_header(file: BinaryIO) -> dict[str, str] | None:
    """The columns, leaving `file` at the first row. None if the file ends before its header does."""
    line = file.readline(_HEADER_LIMIT)
    if not line.endswith(b"\n") and line[:1] in (b"", b"{"):
        return None
    with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
        columns: dict[str, str] = json.loads(line)["columns"]
        if TIME in columns and set(columns.values()) <= {"d", "f"}:
            return columns
    raise DamagedRunError(f"{file.name} is damaged: its first line does not describe its columns")


class TableWriter:
    """Appends rows. After a failed write (a full disk) the next one starts at the same place."""

    def __init__(self, path: Path, columns: Mapping[str, str]) -> None:
        self._path = path
        self._names = list(columns)
        self._row = struct.Struct("<" + "".join(columns.values()))
        self._header = header(columns)
        self._descriptor: int | None = None
        self._size = 0

    def append(self, *rows: Mapping[str, float]) -> None:
        data = b"".join(self._row.pack(*[row.get(name, math.nan) for name in self._names]) for row in rows)
        if not self._size:
            data = self._header + data
        if self._descriptor is None:
            self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o666)
        written = 0
        while written < len(data):
            written += os.pwrite(self._descriptor, data[written:], self._size + written)
        self._size += written

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
