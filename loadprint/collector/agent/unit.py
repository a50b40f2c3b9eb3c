"""One GPU or MIG instance: its values, their running totals and peaks, and its tenants' parts."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from loadprint.collector import gpm, nvml
from loadprint.collector.agent.board import Board, Labels, Series, series_of
from loadprint.collector.agent.health import Health
from loadprint.collector.agent.holders import Holders
from loadprint.collector.agent.ledger import IDLE, Ledger, Peak
from loadprint.collector.devices import Device
from loadprint.collector.gpu import BUFFERED_SECONDS, GpuSource, most_watts
from loadprint.collector.readings import LostError, Readings, UnavailableError
from loadprint.collector.tenants.directory import Tenant
from loadprint.core.metrics import OF_THE_CARD, PREFIX, TOTALS, Values

_UTILIZATION, _ENGINE = "gpu_utilization_ratio", "gpu_engine_active_ratio"
_USED, _ENERGY = "gpu_memory_used_bytes", "gpu_energy_joules_total"
_VITAL = {_UTILIZATION, _USED, "gpu_power_watts", "gpu_temperature_celsius"}
# If this value was read, these means cover the window, and this counter says so. Spot checks are not added up.
_WINDOWS = [
    (_UTILIZATION, [_UTILIZATION], "gpu_utilization_observed_seconds_total"),
    (_ENGINE, list(gpm.IDS), "gpu_activity_observed_seconds_total"),
]
_ENERGY_PERIOD = 15.0
_RETRY = 10.0


@dataclass
class Books:
    """What outlasts a connection, so that a GPU that comes back does not reset its counters."""

    totals: Values = field(default_factory=dict)
    peak: Peak = field(default_factory=Peak)
    ledger: Ledger = field(default_factory=Ledger)
    energy_reading: tuple[float, float] | None = None


class Unit:
    """A partitioned card has no `holders`: its work is done, and counted, on its instances."""

    def __init__(self, device: Device, books: Books, holders: Holders | None, board: Board) -> None:
        self._board = board
        self.device = device
        self.labels: Labels = {"uuid": device.gpu.uuid, "gpu": str(device.gpu.index)}
        self._books = books
        self._holders = holders
        self._missing: dict[str, str] = {}
        self._source = GpuSource(device, self._missing, _ENERGY_PERIOD, _RETRY)
        self._health = Readings(Health(device.card).readings() if device.mig_id is None else [], self._missing, _RETRY)
        self._used: float | None = None
        self._processes: int | None = None
        self._values: Values = {}
        self._read_at: float | None = None
        self._watt_seconds = 0.0
        """Energy by the power readings, since the counter was last read."""
        self._energy_is_new = True

    def close(self) -> None:
        self._source.close()

    def glance(self, now: float) -> bool:
        """Look at memory alone, so that short peaks and short visitors are seen. True if it has changed."""
        if self._used is None:
            return False
        try:
            used = nvml.memory(self.device.handle).used
        except LostError:
            raise
        except UnavailableError:
            return False
        if used == self._used:
            return False
        self._note_holders(used, now)
        return True

    def read(self, now: float) -> None:
        source = self._source
        fresh = source.state.read(now)
        if len(broken := source.state.broken & _VITAL) > 1:
            raise LostError(f"its readings fail: {self._missing[min(broken)]}")
        self._note_holders(fresh.get(_USED), now)
        means = source.activity.read(now) if self._holders else {}
        self._health.read(now)

        before, self._read_at = self._read_at, now
        if before is not None and now - before <= BUFFERED_SECONDS:
            self._close_window(fresh | means, now - before)
        elif self._holders:
            self._books.ledger.charge(None, None, 0.0, 0.0)
            fresh.pop(_UTILIZATION, None)  # it would stand beside tenants who add up to nothing
            means = {}
        if self._holders:
            self._holders.begin_window()
        if _ENERGY in fresh:
            self._spend(fresh[_ENERGY], now)
        self._values = fresh | means | self._health.latest

    def _note_holders(self, used: float | None, now: float) -> None:
        if self._holders:
            try:
                holdings = self._holders.holdings()
                self._processes = sum(holding.processes for holding in holdings.values())
            except LostError:
                raise
            except UnavailableError as error:
                holdings, self._processes = {}, None
                self._missing["gpu_processes"] = str(error)
            self._books.ledger.hold(holdings, now, self._board.scrape_seconds)
        self._used = used
        if used is not None:
            self._books.peak.set(self._shown_used(used), now)

    def _shown_used(self, used: float) -> float:
        """The process list is read a moment after the total, and may already hold more."""
        return max(used, self._books.ledger.memory_held())

    def _close_window(self, values: Values, seconds: float) -> None:
        totals = self._books.totals
        self._watt_seconds += values.get("gpu_power_watts", 0.0) * seconds
        for sign, names, observed in _WINDOWS:
            if sign in values:
                amounts = {TOTALS[name].name: values[name] * seconds for name in names if name in values}
                for name, amount in (amounts | {observed: seconds}).items():
                    totals[name] = totals.get(name, 0.0) + amount
        if self._holders:
            busy = values.get(_UTILIZATION if self.device.mig_id is None else _ENGINE)
            shares = self._shares(self._holders) if busy else {}
            if shares is None and (busy or 0) < IDLE:
                shares = {}
            self._books.ledger.charge(busy, shares, seconds, values.get("gpu_power_watts", 1.0))

    def _shares(self, holders: Holders) -> dict[Tenant, float] | None:
        try:
            return holders.shares()
        except LostError:
            raise
        except UnavailableError as error:
            self._missing["tenant_gpu_utilization_ratio"] = str(error)
            return None

    def _spend(self, joules: float, now: float) -> None:
        """We export a total of our own, so that the tenants add up to it across resets and impossible steps."""
        books = self._books
        before, books.energy_reading = books.energy_reading, (joules, now)
        was_reset = before is not None and joules < before[0]
        step = 0.0 if before is None else joules if was_reset else joules - before[0]
        if before and step > most_watts(self.device.gpu) * (now - before[1] + 1):
            step = self._watt_seconds
        books.totals[_ENERGY] = books.totals.get(_ENERGY, joules) + step
        if self._holders:
            unseen = max(0.0, step - self._watt_seconds) if self._energy_is_new else 0.0  # it spans an outage
            books.ledger.spend(step - unseen, unseen)
        self._watt_seconds, was_new, self._energy_is_new = 0.0, self._energy_is_new, False
        if was_reset and not was_new:
            raise LostError("the GPU was reset")

    def series(self, now: float) -> Iterator[Series]:
        gpu, books = self.device.gpu, self._books
        used = None if self._used is None else self._shown_used(self._used)
        found: dict[str, float | None] = {**self._values, **books.totals}
        if self.device.mig_id is not None:
            found = {name: v for name, v in found.items() if name not in OF_THE_CARD}
        found |= {
            _ENERGY: books.totals.get(_ENERGY) if _ENERGY in self._source.state.latest else None,
            _USED: used,
            "gpu_peak_memory_used_bytes": None if used is None else books.peak.read(now, self._board.scrape_seconds),
            "gpu_memory_capacity_bytes": gpu.memory_bytes,
            "gpu_pcie_link_capacity_bytes_per_second": gpu.pcie_bytes_per_second,
            "gpu_processes": self._processes,
        }
        values = {name: value for name, value in found.items() if value is not None}
        yield from series_of(values, self.labels)
        tenants = list(books.ledger.series(self.labels, used, now, self._board.scrape_seconds)) if self._holders else []
        yield from tenants

        present = {name.partition("/")[0] for name in values}
        present |= {s.name for s in tenants if s.labels.get("tenant_kind") != "unattributed"}
        reasons = {name.partition("/")[0]: reason for name, reason in self._missing.items()}
        for name in reasons.keys() - present:
            yield Series("gpu_missing_info", self.labels | {"metric": PREFIX + name, "reason": reasons[name][:200]}, 1)
