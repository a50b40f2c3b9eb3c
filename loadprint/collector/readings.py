"""Readings: each call that yields metrics has its own period, and fails on its own, with a reason."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from loadprint.core.metrics import METRICS, Values


class UnavailableError(Exception):
    """A figure cannot be had right now. The message says why."""


class UnsupportedError(UnavailableError):
    """A figure cannot be had on this hardware, driver or account: asking again will not help."""


class LostError(UnavailableError):
    """The device is gone, and its handle must not be used again."""


@dataclass
class Reading:
    names: Sequence[str]
    read: Callable[[], Sequence[float | None]]
    """One value for each name, or none at all while there is nothing new."""
    period: float = 0.0
    due: float = -math.inf


class Readings:
    def __init__(self, readings: Iterable[Reading], missing: dict[str, str] | None = None) -> None:
        self._readings = list(readings)
        self.missing = {} if missing is None else missing
        """Metric name to the latest reason why it could not be read."""

    def read(self, now: float, *, everything: bool = False) -> Values:
        """The values that are due."""
        values: Values = {}
        for reading in self._readings:
            if now < reading.due and not (everything and reading.due < math.inf):
                continue
            reading.due = now + 0.9 * reading.period  # ticks jitter; a little early beats a whole tick late
            try:
                self._keep(values, reading.names, reading.read())
            except LostError:
                raise
            except (UnavailableError, OSError) as error:
                self.missing.update(dict.fromkeys(reading.names, str(error)))
                if isinstance(error, UnsupportedError):
                    reading.due = math.inf
        return values

    def _keep(self, values: Values, names: Sequence[str], found: Sequence[float | None]) -> None:
        for name, value in zip(names, found, strict=False):
            if value is None:
                self.missing.setdefault(name, "this hardware does not report it")
            elif METRICS[name].plausible(value):
                values[name] = value
            else:
                self.missing[name] = "the value reported was impossible"
