"""What each tenant of one GPU is charged. With the unattributed rest, it adds up to the device."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from loadprint.collector.agent.board import Labels, Series, series_of
from loadprint.collector.tenants.directory import UNATTRIBUTED, Tenant

MOST_TENANTS_PER_GPU = 256
LINGER_SECONDS = 30.0
"""A departed tenant's counters and peak stay at least this long, so that a scrape sees their last values."""
PEAK_SECONDS = 90.0
"""Longer than Prometheus's default scrape interval. No reader resets it, so any number of them agree."""
IDLE = 0.01
_SETTLING_SECONDS = 20.0  # until the energy counter has been read again


def linger_seconds(scrape_seconds: float) -> float:
    return max(LINGER_SECONDS, scrape_seconds + _SETTLING_SECONDS)


def tenant_labels(tenant: Tenant) -> Labels:
    return {"tenant_kind": tenant.kind, "tenant": tenant.name}


class Peak:
    """The highest level in the last `PEAK_SECONDS`, or since the slowest scraper came."""

    def __init__(self) -> None:
        self._level: float | None = None
        self._ended: deque[tuple[float, float]] = deque()  # falling levels, each with the time at which it ended

    def set(self, level: float, now: float) -> None:
        """It lasts until the next one is set."""
        if self._level is not None and level < self._level:
            self._ended.append((self._level, now))
        while self._ended and self._ended[-1][0] <= level:
            self._ended.pop()
        self._level = level

    def read(self, now: float, scrape_seconds: float) -> float | None:
        while self._ended and now - self._ended[0][1] > max(PEAK_SECONDS, scrape_seconds + _SETTLING_SECONDS):
            self._ended.popleft()
        return self._ended[0][0] if self._ended else self._level


@dataclass
class Holding:
    processes: int = 0
    memory: float | None = 0.0
    """None if the driver does not say."""

    def add(self, memory: float | None) -> None:
        self.processes += 1
        self.memory = None if memory is None or self.memory is None else self.memory + memory


@dataclass
class _Account:
    seen: float
    holding: Holding | None = None
    in_window: bool = False
    ratio: float | None = None
    totals: dict[str, float] = field(default_factory=dict)
    energy_weight: float = 0.0
    peak: Peak = field(default_factory=Peak)

    def add(self, name: str, amount: float) -> None:
        self.totals[name] = self.totals.get(name, 0.0) + amount


class Ledger:
    def __init__(self) -> None:
        self._rest = _Account(0.0)
        self._accounts: dict[Tenant, _Account] = {}
        self._unlisted = 0

    def hold(self, holdings: Mapping[Tenant, Holding], now: float, scrape_seconds: float) -> None:
        """Who holds the GPU at this moment."""
        for tenant, account in list(self._accounts.items()):
            if tenant not in holdings:
                if account.holding and account.holding.memory is not None:
                    account.peak.set(0, now)
                account.holding = None
                if now - account.seen > linger_seconds(scrape_seconds):
                    del self._accounts[tenant]
        self._unlisted = 0
        for tenant, holding in holdings.items():
            if tenant == UNATTRIBUTED:
                continue
            if tenant not in self._accounts and not self._open(tenant, now):
                self._unlisted += 1
                continue
            account = self._accounts[tenant]
            account.holding, account.seen, account.in_window = holding, now, True
            if holding.memory is not None:
                account.peak.set(holding.memory, now)

    def _open(self, tenant: Tenant, now: float) -> bool:
        if len(self._accounts) >= MOST_TENANTS_PER_GPU:
            gone = next((t for t, a in self._accounts.items() if not a.in_window and a.ratio is None), None)
            if gone is None:
                return False
            self._rest.energy_weight += self._accounts.pop(gone).energy_weight
        self._accounts[tenant] = _Account(now)
        return True

    def charge(self, busy: float | None, shares: Mapping[Tenant, float] | None, seconds: float, watts: float) -> None:
        """Close a window. `shares` is None when the activity cannot be divided; it is then all unattributed."""
        present = {tenant: account for tenant, account in self._accounts.items() if account.in_window}
        holders = len(present) + self._unlisted
        unclaimed = unclaimed_energy = 1.0
        for tenant, account in self._accounts.items():
            account.ratio = None
            if tenant not in present:
                continue
            account.in_window = account.holding is not None
            account.add("tenant_gpu_held_seconds_total", seconds / holders)
            account.add("tenant_gpu_present_seconds_total", seconds)
            if busy is not None:
                account.add("tenant_gpu_unused_seconds_total", (1 - busy) * seconds / holders)
            if busy is not None and shares is not None:
                share = shares.get(tenant, 0.0)
                energy_share = share if busy >= IDLE else 1 / holders
                self._book(account, busy * share, seconds, watts * energy_share)
                unclaimed, unclaimed_energy = unclaimed - share, unclaimed_energy - energy_share
        ratio = None if busy is None else busy * max(0.0, unclaimed)
        self._book(self._rest, ratio, seconds, watts * max(0.0, unclaimed_energy))

    @staticmethod
    def _book(account: _Account, ratio: float | None, seconds: float, watts: float) -> None:
        account.ratio = ratio
        account.energy_weight += watts * seconds
        if ratio is not None:
            account.add("tenant_gpu_busy_seconds_total", ratio * seconds)

    def spend(self, joules: float, unseen_joules: float = 0.0) -> None:
        """Divide the energy counter's increase over the windows since the last one. What fell in none is nobody's."""
        self._rest.add("tenant_gpu_energy_joules_total", unseen_joules)
        accounts = [self._rest, *self._accounts.values()]
        if not any(account.energy_weight for account in accounts):
            self._rest.energy_weight = 1.0
        whole = sum(account.energy_weight for account in accounts)
        for account in accounts:
            if account.energy_weight or account is self._rest:
                account.add("tenant_gpu_energy_joules_total", joules * account.energy_weight / whole)
                account.energy_weight = 0.0

    def memory_held(self) -> float:
        return sum(account.holding.memory or 0 for account in self._accounts.values() if account.holding)

    def series(self, labels: Labels, used: float | None, now: float, scrape_seconds: float) -> Iterator[Series]:
        yield Series("agent_unlisted_tenants", labels, self._unlisted)
        for tenant, account in (*self._accounts.items(), (UNATTRIBUTED, self._rest)):
            found = {
                "tenant_gpu_utilization_ratio": account.ratio,
                "tenant_gpu_peak_memory_bytes": account.peak.read(now, scrape_seconds),
            }
            if account.holding:
                found["tenant_gpu_processes"] = account.holding.processes
                found["tenant_gpu_memory_bytes"] = account.holding.memory
            elif account is self._rest and used is not None:
                found["tenant_gpu_memory_bytes"] = used - self.memory_held()
            values = account.totals | {name: value for name, value in found.items() if value is not None}
            yield from series_of(values, labels | tenant_labels(tenant))
