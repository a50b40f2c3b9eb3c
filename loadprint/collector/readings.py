"""Readings: each call that yields metrics has its own period, and fails on its own, with a reason."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from loadprint.core.metrics import CATALOGUE, Values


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
    def __init__(
        self, readings: Iterable[Reading], missing: dict[str, str] | None = None, retry: float = math.inf
    ) -> None:
        """What is unsupported is asked for again after `retry` seconds."""
        self._readings = list(readings)
        self._retry = retry
        self.missing = {} if missing is None else missing
        """Metric name to the latest reason why it could not be read."""
        self.latest: Values = {}
        """Each metric's last value, until a reading of it fails."""
        self.broken: set[str] = set()
        """The metrics that the hardware should give, but whose last reading failed or was nonsense."""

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
                unsupported = isinstance(error, UnsupportedError)
                for name in reading.names:
                    self._drop(name, str(error), broken=not unsupported)
                reading.due = now + (max(self._retry, reading.period) if unsupported else 0.0)
        return values

    def _keep(self, values: Values, names: Sequence[str], found: Sequence[float | None]) -> None:
        for name, value in zip(names, found, strict=False):
            if value is None:
                self._drop(name, "this hardware does not report it", broken=False)
            elif CATALOGUE[name.partition("/")[0]].plausible(value):
                values[name] = self.latest[name] = value
                self.broken.discard(name)
            else:
                self._drop(name, "the value reported was impossible", broken=True)

    def _drop(self, name: str, reason: str, *, broken: bool) -> None:
        self.missing[name] = reason
        self.latest.pop(name, None)
        (self.broken.add if broken else self.broken.discard)(name)
