"""Each tenant's CPU time and host memory: from its cgroup, or else from its GPU processes and their descendants."""

from collections.abc import Iterable
from pathlib import Path

from loadprint.collector.census import Census
from loadprint.collector.cgroup import Cgroups
from loadprint.collector.memory import TreeMemory
from loadprint.collector.tenants.directory import Paths, Sighting
from loadprint.collector.tree import Tree
from loadprint.core import process
from loadprint.core.metrics import Values

_CPU, _MEMORY = "tenant_cpu_seconds_total", "tenant_memory_bytes"
PRESENT_SECONDS = 11.0
"""Every GPU lists its processes at least this often."""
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


class _Place:
    """One of a tenant's cgroups or, with no paths, its processes outside any."""

    def __init__(self, paths: dict[str, str], cgroups: Cgroups, census: Census) -> None:
        self._paths = paths
        self._cgroups = cgroups
        self._census = census
        self._folders = {name: list(cgroups.folders(paths, name))[:1] for name in ("cpuacct", "memory")}
        self._limits: Values = {}
        self._limits_due = 0.0
        self._tree: Tree | None = None
        self._memory = TreeMemory(_SCAN_BUDGET)
        self.seen = 0.0
        self.cpu_seconds: float | None = None

    def read(self, pids: Iterable[int], now: float) -> Values:
        found = {_CPU: _cpu_seconds(self._folders["cpuacct"]), _MEMORY: _memory_bytes(self._folders["memory"])}
        values = {name: value for name, value in found.items() if value is not None}
        if len(values) < len(found):
            fallback = self._from_processes(pids, now)
            if self._folders["cpuacct"]:  # a counter must not change its source when the cgroup goes away
                fallback.pop(_CPU, None)
            values = fallback | values
        if now >= self._limits_due:
            self._limits_due, limits = now + _LIMITS_PERIOD, self._cgroups.limits(self._paths)
            self._limits = {"tenant_cpu_limit_cores": limits.quota.cores} if limits.quota else {}
            if limits.memory_bytes:
                self._limits["tenant_memory_limit_bytes"] = limits.memory_bytes
        return values | self._limits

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


class Meter:
    """Reads one tenant. Its CPU time never falls, whatever cgroups it comes and goes in."""

    def __init__(self, user: str, cgroups: Cgroups, census: Census) -> None:
        self.user = user
        self.seen = 0.0
        self._cgroups = cgroups
        self._census = census
        self._places: dict[Paths, _Place] = {}
        self._totals: Values = {}

    def read(self, sighting: Sighting | None, now: float) -> Values:
        """With no sighting for a while, only the total is left."""
        fresh = sighting.places if sighting else {}
        for paths in fresh:
            if paths not in self._places:
                self._places[paths] = _Place(dict(paths), self._cgroups, self._census)
            self.seen = self._places[paths].seen = now
        self._places = {paths: p for paths, p in self._places.items() if self.seen - p.seen <= PRESENT_SECONDS}
        levels: Values = {}
        is_new = not self._totals
        for paths, place in self._places.items() if now - self.seen <= PRESENT_SECONDS else ():
            values = place.read(fresh.get(paths, ()), now)
            if (cpu := values.pop(_CPU, None)) is not None:
                before = place.cpu_seconds if place.cpu_seconds is not None else 0.0 if is_new else cpu
                self._totals[_CPU] = self._totals.get(_CPU, 0.0) + max(0.0, cpu - before)
                place.cpu_seconds = cpu
            levels |= {name: levels.get(name, 0.0) + value for name, value in values.items()}
        return levels | self._totals
