"""When to take a snapshot: seldom enough to cost little, and often enough to keep the log and a replay short."""

import math

LOG_BYTES = 256 << 20
"""A log of this size calls for a snapshot, or one of twice the last snapshot's size. Twice that again forces it."""
LARGEST_LOG = 4 << 30
_BYTES_PER_CALL = 48  # what Python adds to each entry
_ROUND_TRIP = 0.002
"""What any snapshot is taken to cost beyond the server's own time, since the queue of calls runs dry."""
_SHARE_OF_TIME = 0.01
_SMALL_SNAPSHOT = 64 << 20
_FEWEST_CALLS = 32
_FAIR_CHANCE = 0.001


class Cadence:
    def __init__(self) -> None:
        self._due = -math.inf
        self._log_bytes = LOG_BYTES
        self._largest: float = _SMALL_SNAPSHOT
        self._clean = 0
        """Calls verified since the last mismatch."""
        self._usual = math.inf
        """Calls from one mismatch to the next."""

    def largest(self, now: float, calls: int, logged: int) -> float | None:
        """The size up to which a snapshot is worth taking now, if any is."""
        logged += calls * _BYTES_PER_CALL
        if logged >= 2 * self._log_bytes:
            return math.inf
        risky = calls >= max(_FEWEST_CALLS, self._usual / 4, self._clean / 4)
        if calls and (now >= self._due or logged >= self._log_bytes or risky):
            return self._largest
        return None

    def may_hide_fault(self, calls: int) -> bool:
        """Whether, at the rate seen so far, so many calls have a fair chance of holding one."""
        return calls > _FAIR_CHANCE * max(self._usual, self._clean)

    def refused(self) -> None:
        """In the middle of a training step, the activations are many times the state. Try again a little later."""
        self._largest *= 1.1

    def taken(self, now: float, calls: int, seconds: float, size: int) -> None:
        self._due = now + (seconds + _ROUND_TRIP) / _SHARE_OF_TIME
        self._log_bytes = min(max(LOG_BYTES, 2 * size), LARGEST_LOG // 2)
        self._largest = max(_SMALL_SNAPSHOT, size / 2)
        self._clean += calls

    def mismatched(self, calls: int) -> None:
        """Where faults are frequent, so are snapshots."""
        gap = self._clean + calls
        self._usual = gap if math.isinf(self._usual) else (3 * self._usual + gap) / 4
        self._clean = -calls
