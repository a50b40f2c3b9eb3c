"""Who holds a GPU, and how its activity divides among them: by process or, on a vGPU host, by guest."""

import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

from loadprint.collector import nvml
from loadprint.collector.agent.ledger import Holding
from loadprint.collector.devices import Device
from loadprint.collector.readings import UnsupportedError
from loadprint.collector.tenants.directory import UNATTRIBUTED, Directory, Tenant, named
from loadprint.collector.users import Users, fractions, is_mps_server

Holdings = dict[Tenant, Holding]


class Holders:
    """The keys are PIDs."""

    def __init__(self, device: Device, directory: Directory, driver: str) -> None:
        self._device = device
        self._directory = directory
        self._users = Users(driver)
        self._listed: Mapping[int, nvml.Process] = {}
        self._present: dict[int, Tenant] = {}
        self._in_window: dict[int, Tenant] = {}

    def holdings(self) -> Holdings:
        holdings: Holdings = defaultdict(Holding)
        found = self._find()
        for tenant, memory in found.values():
            holdings[tenant].add(memory)
        self._present = {key: tenant for key, (tenant, _) in found.items()}
        self._in_window |= self._present
        return holdings

    def shares(self) -> dict[Tenant, float] | None:
        """Each tenant's part of the window's activity. None if there was some, yet the driver names nobody."""
        tenants = set(self._in_window.values())
        if len(tenants) == 1 and self._sees_everybody():  # which spares the dearest call
            return dict.fromkeys(tenants, 1.0)
        shares: dict[Tenant, float] = defaultdict(float)
        for key, share in self._measure().items() if tenants else ():
            shares[self._in_window.get(key, UNATTRIBUTED)] += share
        return shares or None

    def begin_window(self) -> None:
        self._in_window = dict(self._present)
        self._users.begin_window()

    def _find(self) -> dict[int, tuple[Tenant, float | None]]:
        self._listed = listed = nvml.processes(self._device.handle, self._device.gpu.memory_bytes)
        if not self._users.list_is_ours and not self._directory.vm:
            raise UnsupportedError("in a container, this driver lists host PIDs: share the host's PID namespace")
        through_mps = any(entry.through_mps for entry in listed.values())
        return {
            # A process that is ending leaves /proc before it leaves the list.
            pid: (self._directory.tenant_of(pid) or self._present.get(pid, UNATTRIBUTED), entry.memory)
            for pid, entry in listed.items()
            if not (through_mps and is_mps_server(pid))
        }

    def _sees_everybody(self) -> bool:
        return not self._users.contained or bool(self._directory.vm)

    def _measure(self) -> dict[int, float]:
        return self._users.shares(self._device, self._listed)


class VgpuHolders(Holders):
    """The keys are vGPU instances."""

    def _find(self) -> dict[int, tuple[Tenant, float | None]]:
        self._directory.wants_vms = True
        found: dict[int, tuple[Tenant, float | None]] = {}
        for instance in nvml.call("DeviceGetActiveVgpus", self._device.handle):
            with suppress(nvml.NothingFoundError):  # its VM has just stopped
                vm_id = nvml.call("VgpuInstanceGetVmID", instance)[0]
                ids = [
                    os.fsdecode(text).lower()
                    for text in (vm_id, nvml.optional("VgpuInstanceGetMdevUUID", instance))
                    if text
                ]
                known = (self._directory.vms_by_id.get(text) for text in ids)
                tenant = next(filter(None, known), None) or named("vm", ids[0] if ids else str(instance))
                found[instance] = (tenant, nvml.optional("VgpuInstanceGetFbUsage", instance))
        return found

    def _sees_everybody(self) -> bool:
        return True

    def _measure(self) -> dict[int, float]:
        return fractions(nvml.vgpu_samples(self._device.handle, self._users.since))
