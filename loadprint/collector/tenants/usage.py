"""Each tenant's CPU time and host memory: from its cgroup, or else from its GPU processes and their descendants."""

from collections.abc import Iterable
from pathlib import Path

from loadprint.collector.census import Census
from loadprint.collector.cgroup import Cgroups
from loadprint.collector.memory import TreeMemory
from loadprint.collector.tenants.directory import Sighting
from loadprint.collector.tree import Tree
from loadprint.core import process
from loadprint.core.metrics import Values

_CPU, _MEMORY = "tenant_cpu_seconds_total", "tenant_memory_bytes"
_LIMITS_PERIOD = 60.0
_SCAN_BUDGET = 0.0001


def _cpu_seconds(folders: Iterable[Path]) -> float | None:
    for folder in folders:
        if (microseconds := process.number_after(b"usage_usec ", process.read(f"{folder}/cpu.stat"))) is not None:
            return microseconds / 1e6
        if nanoseconds := process.read(f"{folder}/cpuacct.usage"):
            return int(nanoseconds) / 1e9
    return None


def _memory_bytes(folders: Iterable[Path]) -> float | None:
    """Anonymous and shared memory. The page cache gives way when memory is short, and would show any job as full."""
    for folder in folders:
        text = process.read(f"{folder}/memory.stat")
        for own, shared in ((b"anon ", b"shmem "), (b"total_rss ", b"total_shmem ")):
            if (anonymous := process.number_after(own, text)) is not None:
                return anonymous + (process.number_after(shared, text) or 0)
    return None


class Meter:
    """Reads one tenant."""

    def __init__(self, cgroups: Cgroups, census: Census) -> None:
        self._cgroups = cgroups
        self._census = census
        self._paths: dict[str, str] | None = None
        self._folders: dict[str, list[Path]] = {}
        self._limits: Values = {}
        self._limits_due = 0.0
        self._tree: Tree | None = None
        self._memory = TreeMemory(_SCAN_BUDGET)

    def read(self, sighting: Sighting, now: float) -> Values:
        if sighting.cgroups != self._paths or now >= self._limits_due:
            self._locate(sighting.cgroups)
            self._limits_due = now + _LIMITS_PERIOD
        found = {_CPU: _cpu_seconds(self._folders["cpuacct"]), _MEMORY: _memory_bytes(self._folders["memory"])}
        values = {name: value for name, value in found.items() if value is not None}
        if len(values) < len(found):
            fallback = self._from_processes(sighting.pids, now)
            if self._folders["cpuacct"]:  # a counter must not change its source when the cgroup goes away
                fallback.pop(_CPU, None)
            values = fallback | values
        return values | self._limits

    def _locate(self, paths: dict[str, str]) -> None:
        self._paths = paths
        self._folders = {name: list(self._cgroups.folders(paths, name))[:1] for name in ("cpuacct", "memory")}
        limits = self._cgroups.limits(paths)
        self._limits = {"tenant_cpu_limit_cores": limits.quota.cores} if limits.quota else {}
        if limits.memory_bytes:
            self._limits["tenant_memory_limit_bytes"] = limits.memory_bytes

    def _from_processes(self, pids: Iterable[int], now: float) -> Values:
        self._census.refresh()
        for pid in pids:
            self._tree = self._tree or Tree(pid, self._census)
            self._tree.adopt(pid)
        if self._tree is None:
            return {}
        self._tree.refresh()
        memory = self._memory.read(self._tree.members, now)
        return {_CPU: self._tree.total.cpu_seconds} | ({} if memory is None else {_MEMORY: memory})
