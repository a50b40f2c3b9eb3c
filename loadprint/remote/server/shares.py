"""Who has had how much of late."""

from collections.abc import Iterable
from math import exp
from typing import NamedTuple

RECENT = 1.0
"""Seconds in which past use fades to 1/e. So no tenant can save up, and none is in debt for long."""
SLICE = 0.02
"""Seconds by which a tenant may get ahead before it must make way: each change of hands costs time."""
_NOTHING = 1e-6


class Party(NamedTuple):
    session: int
    tenant: str
    weight: float


class Shares:
    """Each tenant's recent use of one resource, in seconds of having all of it."""

    def __init__(self) -> None:
        self._used: dict[str, float] = {}

    def charge(self, seconds: float, holdings: Iterable[tuple[Party, float]]) -> None:
        kept = exp(-seconds / RECENT)
        used = self._used = {tenant: past * kept for tenant, past in self._used.items() if past > _NOTHING}
        for party, part in holdings:
            used[party.tenant] = used.get(party.tenant, 0) + part * RECENT * (1 - kept)

    def add(self, party: Party, seconds: float) -> None:
        self._used[party.tenant] = self._used.get(party.tenant, 0) + min(seconds, RECENT)

    def score(self, party: Party) -> float:
        return self._used.get(party.tenant, 0) / party.weight

    def was_ahead(self, score: float, seconds_ago: float, other: Party) -> bool:
        """Whether a score of that time, as it has faded since, is clearly above the other's."""
        return score * exp(-seconds_ago / RECENT) > self.score(other) + SLICE / other.weight

    def must_yield(self, holder: Party, held_seconds: float, waiter: Party) -> bool:
        if holder.tenant == waiter.tenant:
            return held_seconds >= SLICE
        return self.score(holder) - SLICE / holder.weight > self.score(waiter)
