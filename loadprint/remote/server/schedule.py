"""Whose turn it is, and who has how much memory. No sockets and no clock: events go in, and orders come out.

A session keeps what it was given until another wants it, so one that is alone never has to ask again.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from loadprint.remote.server import control
from loadprint.remote.server.control import Demand
from loadprint.remote.server.shares import Party, Shares

SILENCE = 0.3
"""Seconds after which others go on beside a session that does not answer a demand, as in a long kernel."""
IDLE = 1.0
"""Seconds without a call, after which a session has no claim to its memory."""
OVERDUE = 2.0
"""Seconds of waiting for memory, after which a call comes first whatever its tenant has had."""
_LEAST_HEADROOM = 16 << 20
_BULK_RATE = 500e6
_LONGEST_BULK_TURN = 0.5

Order = tuple[Party, tuple[Any, ...]]


class Lane:
    def __init__(self, number: int, fair: bool) -> None:
        self.holder: Party | None = None
        self.waiting: list[Party] = []
        self._number, self._fair = number, fair
        self._overrunning: set[Party] = set()
        self._counted: dict[Party, float] = {}
        self._sizes: dict[Party, int] = {}
        self._shares = Shares()
        self._demand = Demand.NONE
        self._now = self._granted = self._heard = 0.0
        self._opening = 0.0
        """The holder's score when its turn began."""

    def advance(self, now: float) -> None:
        """A turn that keeps another waiting counts in full. One that nobody wants counts as far as it is used."""
        seconds, self._now = now - self._now, now
        counted = [*self._overrunning, *([self.holder] if self.holder and self.waiting else [])]
        self._shares.charge(seconds, [(party, 1) for party in counted])
        for party in counted:
            self._counted[party] = self._counted.get(party, 0) + seconds

    def ask(self, party: Party, nbytes: int = 0) -> None:
        """`nbytes` are left of its transfer."""
        self.give_back(party)
        self._sizes[party] = nbytes
        self.waiting.append(party)

    def hear(self, party: Party, seconds: float) -> None:
        """`seconds` were used since it was last heard."""
        self._shares.add(party, max(0, seconds - self._counted.pop(party, 0)))
        if party == self.holder:
            self._heard = self._now

    def leave(self, party: Party) -> None:
        self.give_back(party)
        self._counted.pop(party, None)
        self._sizes.pop(party, None)

    def give_back(self, party: Party) -> None:
        self._overrunning.discard(party)
        if party in self.waiting:
            self.waiting.remove(party)
        if party == self.holder:
            self.holder = None

    def decide(self) -> Iterator[Order]:
        if self.holder and self._demand is Demand.NOW and self._now - self._heard > SILENCE:
            self._overrunning.add(self.holder)
            self.holder = None
        if self.waiting and self.holder is None:
            self.holder = self._next()
            self.waiting.remove(self.holder)
            self._demand, self._granted, self._opening = Demand.NONE, self._now, self._shares.score(self.holder)
            yield self.holder, (control.TURN, self._number)
        if self.waiting and self.holder:
            due = not self._fair or self._is_due(self.holder)
            if (demand := Demand.NOW if due else Demand.WHEN_IDLE) > self._demand:
                self._demand, self._heard = demand, self._now
                yield self.holder, (control.YIELD, self._number, demand)

    def _is_due(self, holder: Party) -> bool:
        """Among large transfers only, turns are long.

        In short turns they would all end together. Then all would compute, and all download, while this lane lay idle.
        A holder that began ahead of one that now waits only found the lane free, and has no right to a long turn.
        """
        held = self._now - self._granted
        bulk = min(_LONGEST_BULK_TURN, min(self._sizes[party] for party in (holder, *self.waiting)) / _BULK_RATE)
        bulk *= min(1, *(holder.weight / party.weight for party in self.waiting))
        waiter = self._next()
        is_long = held < bulk and not self._shares.was_ahead(self._opening, held, waiter)
        return not is_long and self._shares.must_yield(holder, held, waiter)

    def _next(self) -> Party:
        return min(self.waiting, key=self._shares.score) if self._fair else self.waiting[0]


@dataclass
class Holding:
    allowance: int = 0
    used: int = 0
    """As last reported."""
    granted: float = 0
    active: float = 0
    demand: tuple[int, Demand] = (0, Demand.NONE)
    silent_since: float | None = None
    """When it was told to shrink at once, if nothing has been heard from it since."""


@dataclass(frozen=True)
class _Request:
    need: int
    want: int
    since: float


class Budget:
    """The allowances never add up to more than `size`. One request is served at a time, so none holds a part."""

    def __init__(self, size: int, fair: bool) -> None:
        self.size = size
        self.holdings: dict[Party, Holding] = {}
        self.waiting: dict[Party, _Request] = {}
        self._fair = fair
        self._shares = Shares()
        self._now = 0.0

    @property
    def free(self) -> int:
        return self.size - sum(holding.allowance for holding in self.holdings.values())

    def advance(self, now: float) -> None:
        """Memory counts against its holders only while it keeps someone waiting."""
        parts = [(party, holding.allowance / self.size) for party, holding in self.holdings.items()]
        self._shares.charge(now - self._now, parts if self.waiting else [])
        self._now = now

    def ask(self, party: Party, need: int, want: int) -> None:
        self.holdings.setdefault(party, Holding()).active = self._now
        need = min(need, self.size)
        self.waiting[party] = _Request(need, max(need, min(want, self.size)), self._now)

    def release(self, party: Party, nbytes: int) -> None:
        holding = self.holdings.setdefault(party, Holding())
        holding.allowance = max(0, holding.allowance - nbytes)
        holding.demand, holding.silent_since = (0, Demand.NONE), None

    def hear(self, party: Party, used: int, active: bool) -> None:
        holding = self.holdings.setdefault(party, Holding())
        holding.used, holding.silent_since = used, None
        if active:
            holding.active = self._now

    def leave(self, party: Party) -> None:
        self.holdings.pop(party, None)
        self.waiting.pop(party, None)

    def silent_for(self, party: Party) -> float:
        since = self.holdings.get(party, Holding()).silent_since
        return 0 if since is None else self._now - since

    def decide(self) -> Iterator[Order]:
        demands: dict[Party, tuple[int, Demand]] = {}
        while self.waiting:
            head = min(self.waiting, key=self._rank)
            holding, free = self.holdings[head], self.free
            if demands := self._demands(head):
                break
            want = self.waiting.pop(head).want
            # Some more than it asks for, or a growing program would ask at every call.
            headroom = 0 if self.waiting else max(want // 4, _LEAST_HEADROOM)
            more = max(0, min(free, want + headroom - holding.allowance))
            holding.allowance += more
            holding.used, holding.granted, holding.active = min(want, holding.allowance), self._now, self._now
            holding.demand, holding.silent_since = (0, Demand.NONE), None
            yield head, (control.GRANT, more)
        for party, holding in self.holdings.items():
            if (demand := demands.get(party, (0, Demand.NONE))) != holding.demand:
                holding.demand = demand
                if demand[1] is Demand.NOW and holding.silent_since is None:
                    holding.silent_since = self._now
                yield party, (control.SHRINK, *demand)

    def _rank(self, party: Party) -> tuple[float, float]:
        since = self.waiting[party].since
        return (-1 if self._by_arrival(party) else self._shares.score(party)), since

    def _by_arrival(self, party: Party) -> bool:
        return not self._fair or self._now - self.waiting[party].since > OVERDUE

    def _claims(self) -> dict[Party, int]:
        """What each session may keep while another only wants more: its part of its tenant's share."""
        weights = {party.tenant: party.weight for party in self.holdings if not self._is_idle(party)}
        held = dict.fromkeys(weights, 0)
        for party, holding in self.holdings.items():
            held[party.tenant] = held.get(party.tenant, 0) + holding.allowance
        shares = {tenant: self.size * weight / sum(weights.values()) for tenant, weight in weights.items()}
        return {
            party: int(shares.get(party.tenant, 0) * (holding.allowance / held[party.tenant]))
            if held[party.tenant]
            else int(shares.get(party.tenant, 0))
            for party, holding in self.holdings.items()
        }

    def _is_idle(self, party: Party) -> bool:
        return party not in self.waiting and self._now - self.holdings[party].active > IDLE

    def _demands(self, head: Party) -> dict[Party, tuple[int, Demand]]:
        """Who must shrink to what. None must if the request can be granted."""
        request, holdings, claims = self.waiting[head], self.holdings, self._claims()
        within_reach = holdings[head].allowance + self.free
        others = sorted(holdings.keys() - {head}, key=lambda party: (holdings[party].granted, party))
        if self._fair:
            others.sort(key=lambda party: -self._shares.score(party))
        prompt = [party for party in others if self.silent_for(party) <= SILENCE]
        # What nobody uses goes first, then what exceeds a share, and a share only if the call cannot do without.
        unused = [(party, holdings[party].used, request.want, True) for party in prompt]
        idle = [(party, 0, request.want, True) for party in prompt if self._is_idle(party)]
        deserved = max(request.need, min(request.want, claims[head])) if self._fair else request.want
        excess = [(party, claims[party] if self._fair else 0, deserved, False) for party in prompt]
        rest = [(party, 0, request.need, False) for party in (*prompt, *(p for p in others if p not in prompt))]
        demands: dict[Party, tuple[int, Demand]] = {}
        for party, floor, goal, harmless in (*unused, *idle, *excess, *rest):
            kept = demands[party][0] if party in demands else holdings[party].allowance
            if (taken := min(kept - floor, goal - within_reach)) > 0:
                within_reach += taken
                held = self._now - holdings[party].granted
                due = harmless or self._by_arrival(head) or self._is_idle(party)
                due = due or self._shares.must_yield(party, held, head)
                demands[party] = (kept - taken, Demand.NOW if due else Demand.WHEN_IDLE)
        return demands
