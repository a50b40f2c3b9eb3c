"""The host's own figures, and what its tenants use of it."""

import platform
import time
from collections.abc import Iterator

from loadprint.collector.agent.board import Board, Post, Series, series_of, until_next
from loadprint.collector.agent.ledger import linger_seconds, tenant_labels
from loadprint.collector.census import Census
from loadprint.collector.host import describe_host, host_readings
from loadprint.collector.tenants.directory import MOST_TENANTS, UNATTRIBUTED, Directory, Tenant
from loadprint.collector.tenants.usage import Meter
from loadprint.collector.tenants.vms import passed_through, running_vms
from loadprint.core import VERSION, process

_REMEMBERED_SECONDS = 600.0  # so that a tenant's CPU time goes on after an outage of its GPU


class HostSource:
    name = "host"

    def __init__(self, board: Board, interval: float, host_name: str) -> None:
        self._board = board
        self._interval = interval
        self._readings = host_readings()
        host = describe_host()
        facts = {"host": host_name, "cpu_model": host.cpu_model or "", "kernel": platform.release()}
        sizes = {
            "host_logical_cpus": host.logical_cpus,
            "host_sockets": host.sockets,
            "host_memory_capacity_bytes": host.memory_bytes,
        }
        self._lasting = [
            Series("agent_info", {"version": VERSION}, 1),
            Series("host_info", facts, 1),
            *(Series(name, {}, size) for name, size in sizes.items() if size),
        ]

    def step(self, now: float, last: bool) -> float:
        self._readings.read(now)
        own = {
            "agent_cpu_seconds_total": time.process_time(),
            "agent_memory_bytes": int(process.read("/proc/self/statm").split()[1]) * process.PAGE_BYTES,
        }
        series = list(series_of(self._readings.latest | own, {}))
        self._board.post(self.name, Post(series, lasting=self._lasting, began=now), self._interval)
        return until_next(self._interval)


class TenantSource:
    name = "tenants"

    def __init__(self, board: Board, interval: float, directory: Directory) -> None:
        self._board = board
        self._interval = interval
        self._directory = directory
        self._census = Census()
        self._meters: dict[Tenant, Meter] = {}
        self._first = True

    def step(self, now: float, last: bool) -> float:
        directory = self._directory
        series = list(self._virtual_machines())
        sightings, meters = directory.sightings(), self._meters
        for tenant, sighting in sightings.items():  # the longest gone come first
            known = tenant in meters
            meters[tenant] = meters.pop(tenant) if known else Meter(sighting.user, directory.cgroups, self._census)
        for tenant in list(meters)[:-MOST_TENANTS]:
            del meters[tenant]
        for tenant, meter in list(meters.items()):
            values, labels = meter.read(sightings.get(tenant), now), tenant_labels(tenant)
            if now - meter.seen <= linger_seconds(self._board.scrape_seconds):
                series += [Series("tenant_info", labels | {"user": meter.user}, 1), *series_of(values, labels)]
            elif now - meter.seen > _REMEMBERED_SECONDS:
                del meters[tenant]
        self._board.post(self.name, Post(series, began=now), self._interval)
        first, self._first = self._first, False
        return min(self._interval, 1.0) if first else until_next(self._interval)  # by then the GPUs have been seen

    def _virtual_machines(self) -> Iterator[Series]:
        directory = self._directory
        devices = passed_through(directory.root)
        if not devices and not directory.wants_vms:
            return
        self._census.refresh()
        owners: dict[str, Tenant] = {}
        by_id: dict[str, Tenant] = {}
        for pid, vm in running_vms(self._census).items():
            if vm.has_devices and (tenant := directory.tenant_of(pid)):
                owners |= dict.fromkeys(vm.pci, tenant)
                by_id |= dict.fromkeys(vm.ids, tenant)
        directory.vms_by_id = by_id
        for address, device_id in devices.items():
            labels = {"pci_bus_id": address, "device_id": device_id, "seen_from": "host"}
            yield Series("gpu_passthrough_info", labels | tenant_labels(owners.get(address, UNATTRIBUTED)), 1)
