"""The job source: what the job's whole process tree uses, against the limits that it runs under."""

import os
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from loadprint.collector.census import Census
from loadprint.collector.cgroup import Cgroups, Limits, parse_membership
from loadprint.collector.iowait import IoWait
from loadprint.collector.memory import TreeMemory
from loadprint.collector.tree import Member, Tree
from loadprint.core import process
from loadprint.core.metrics import Values

TOTALS = (
    "job_cpu_seconds_total",
    "job_system_cpu_seconds_total",
    "job_disk_read_bytes_total",
    "job_disk_written_bytes_total",
)
_LIMITS_PERIOD = 30.0
_SHORTEST_WINDOW = 0.05  # CPU time comes in 10 ms ticks


class JobSource:
    def __init__(
        self, tree: Tree, census: Census, gpu_pids: Callable[[], Collection[int]], host_memory: int | None
    ) -> None:
        self._tree = tree
        self._census = census
        self._gpu_pids = gpu_pids
        self._host_memory = host_memory
        self._memory = TreeMemory()
        self._cgroups = Cgroups.mounted()
        self._membership: bytes | None = None
        self._limits = Limits()
        self._limits_due = 0.0
        self._throttled: float | None = None
        self._before: tuple[float, float] | None = None
        self._times: dict[tuple[int, int], tuple[float, float]] = {}
        self.io_wait = IoWait()
        self.missing: dict[str, str] = {}
        if not process.read("/proc/self/io"):
            self.missing = dict.fromkeys(TOTALS[2:], "this kernel keeps no I/O accounts for processes")

    def read(self, now: float) -> Values:
        self._census.refresh()
        self._tree.refresh()
        members, total = self._tree.members, self._tree.total
        values = {name: value for name, value in zip(TOTALS, total, strict=True) if name not in self.missing}
        if not members:  # the job has ended, and only its totals still mean anything
            return values
        values["job_processes"] = len(members)
        values["job_io_wait_ratio"] = self.io_wait.read(members)
        if (memory := self._memory.read(members, now)) is not None:
            values["job_memory_bytes"] = memory

        before, self._before = self._before, (now, total.cpu_seconds)
        seconds, cpu_seconds = (now - before[0], total.cpu_seconds - before[1]) if before else (0.0, 0.0)
        ran, queued = self._spent(members)
        active = sorted((pid for pid in ran if ran[pid] > 0), key=ran.__getitem__, reverse=True)
        cores = cpu_seconds / seconds if seconds >= _SHORTEST_WINDOW else 0.0
        values |= self._read_limits(active or [members[-1].pid], now, seconds, cores)
        if seconds >= _SHORTEST_WINDOW:
            holders = self._gpu_pids()
            busy = {pid: ran[pid] + queued[pid] for pid in active}
            fleeting = cpu_seconds - sum(ran.values())  # processes that came and went count as one helper
            on_gpu = max((spent for pid, spent in busy.items() if pid in holders), default=0.0)
            helper = max([0.0, fleeting, *(spent for pid, spent in busy.items() if pid not in holders)])
            values["job_gpu_process_busy_ratio"] = min(1.0, on_gpu / seconds)
            values["job_helper_busy_ratio"] = min(1.0, helper / seconds)
        return values

    def _spent(self, members: Sequence[Member]) -> tuple[dict[int, float], dict[int, float]]:
        """Seconds since the last sample that each process ran, and that its main thread queued for a CPU."""
        before, self._times = self._times, {}
        ran, queued = {}, {}
        for member in members:
            key, pid = (member.pid, member.stat.started), member.pid
            cpu, waited = before.get(key, (0.0, 0.0))
            ran[pid] = member.stat.cpu_seconds - cpu
            schedule = process.read(f"/proc/{pid}/schedstat").split() if ran[pid] > 0 else []
            queued[pid] = int(schedule[1]) / 1e9 - waited if schedule else 0.0
            self._times[key] = (member.stat.cpu_seconds, waited + queued[pid])
        return ran, queued

    def _read_limits(self, pids: Sequence[int], now: float, seconds: float, cores: float) -> Values:
        """The limits of the processes that do the work, busiest first: a launcher above them may have none."""
        membership = process.read(f"/proc/{pids[0]}/cgroup")
        if membership and (membership != self._membership or now >= self._limits_due):
            limits = self._cgroups.limits(parse_membership(os.fsdecode(membership)))
            if limits.quota != self._limits.quota:
                self._throttled = None
            self._membership, self._limits, self._limits_due = membership, limits, now + _LIMITS_PERIOD
        cpus = _affinity(pids)
        if not cpus or cores > 1.25 * cpus:  # OpenMP pins each thread on its own, the main one too
            cpus = _affinity([self._tree.root, os.getpid()])
        quota = self._limits.quota
        values: Values = {"job_cpu_limit_cores": min(cpus, quota.cores) if quota else cpus}
        if sizes := [size for size in (self._limits.memory_bytes, self._host_memory) if size]:
            values["job_memory_limit_bytes"] = min(sizes)
        if quota:
            before, self._throttled = self._throttled, quota.throttled_seconds()
            if before is not None and seconds >= _SHORTEST_WINDOW:
                values["job_cpu_throttled_ratio"] = min(1.0, max(0.0, self._throttled - before) / seconds)
        return values


def _affinity(pids: Sequence[int]) -> int:
    cpus: set[int] = set()
    for pid in pids:
        with suppress(OSError):
            cpus |= os.sched_getaffinity(pid)
    return len(cpus)
