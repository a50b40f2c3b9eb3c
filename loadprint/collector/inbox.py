"""The recorder's end of `core.marks`: phases and results that the job sends."""

import json
import math
import os
from contextlib import suppress
from typing import Any

from loadprint.collector.folder import RunFolder
from loadprint.core import table

MOST_PHASES = 200
_MOST_RESULTS = 200
_PIPE_BYTES = 1 << 20


class Inbox:
    def __init__(self, descriptor: int, folder: RunFolder, origin: float) -> None:
        self._descriptor = descriptor
        self._folder = folder
        self._origin = origin
        self._numbers: dict[str, int] = {}
        self._unfinished = b""

    def drain(self) -> None:
        try:
            data = os.read(self._descriptor, _PIPE_BYTES)
        except BlockingIOError:
            return
        if len(data) > 0.95 * _PIPE_BYTES:
            self._folder.note("Phases came faster than they could be recorded, so their figures are incomplete.")
        *lines, self._unfinished = (self._unfinished[:_PIPE_BYTES] + data).split(b"\n")
        rows = []
        for line in lines:
            with suppress(ValueError, KeyError, TypeError, AttributeError):
                message = json.loads(line, parse_constant=lambda _: None)
                if "results" in message:
                    self._keep_results(message["results"])
                elif row := self._phase_row(message):
                    rows.append(row)
        if rows:
            self._folder.append(table.PHASES, *rows)

    def _keep_results(self, results: dict[str, Any]) -> None:
        if len(self._folder.run.results) < _MOST_RESULTS:
            with self._folder.changing() as run:
                run.results.update(results.items())

    def _phase_row(self, message: dict[str, Any]) -> dict[str, float] | None:
        name = str(message["phase"])
        if name not in self._numbers:
            if len(self._numbers) >= MOST_PHASES:
                self._folder.note(f"Only the first {MOST_PHASES} phase names were kept; reuse names across steps.")
                return None
            self._numbers[name] = len(self._numbers)
            with self._folder.changing() as run:
                run.phases.append(name)
        step = math.copysign(1, message["step"])
        return {table.TIME: message["time"] - self._origin, "phase": self._numbers[name], "step": step}
