"""When each named phase was under way."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from loadprint.analysis.samples import Array, read_rows
from loadprint.core import table


class Windows(NamedTuple):
    """In order and apart: time that several threads or processes spend in one phase counts once."""

    starts: Array
    ends: Array
    entries: int

    @property
    def seconds(self) -> float:
        return float((self.ends - self.starts).sum())


def phase_windows(folder: Path, names: Sequence[str], runtime: float) -> dict[str, Windows]:
    rows = read_rows(folder, table.PHASES)
    if rows.dtype.names != tuple(table.PHASE_COLUMNS):
        return {}
    rows = rows[np.abs(rows["step"]) == 1]
    rows = rows[np.lexsort((rows[table.TIME], rows["phase"]))]
    bounds = np.searchsorted(rows["phase"], np.arange(len(names) + 1))
    found = {}
    for name, first, end in zip(names, bounds, bounds[1:], strict=False):
        times, steps = np.clip(rows[table.TIME][first:end], 0, runtime), rows["step"][first:end].astype(np.int64)
        depth = np.cumsum(steps)
        depth -= np.minimum(np.minimum.accumulate(depth), 0)  # an exit whose entry was lost closes nothing
        changes = np.diff((depth > 0).astype(np.int8), prepend=0)
        starts, ends = times[changes == 1], times[changes == -1]
        if len(starts):
            # A process that was killed never left its phase.
            found[name] = Windows(starts, np.append(ends, runtime)[: len(starts)], int((steps == 1).sum()))
    return found
