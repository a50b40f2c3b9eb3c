"""The CPU and memory limits that cgroups (v1, v2 or both) put on a process."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from loadprint.core import process

_NO_LIMIT = 2**60  # v1 spells "none" as a number just under 2**63
_UNIFIED = ""


@dataclass(frozen=True)
class Quota:
    cores: float
    period_seconds: float
    folder: Path

    def throttled_seconds(self) -> float:
        """The total length of the periods in which the quota ran out."""
        periods = process.number_after(b"nr_throttled ", process.read(f"{self.folder}/cpu.stat"))
        return (periods or 0) * self.period_seconds


@dataclass(frozen=True)
class Limits:
    quota: Quota | None = None
    memory_bytes: int | None = None


def parse_membership(text: str) -> dict[str, str]:
    """/proc/PID/cgroup as controller to path. The v2 hierarchy has the empty name."""
    rows = (line.split(":", 2) for line in text.splitlines())  # a path may hold colons itself
    return {controller: row[2] for row in rows if len(row) == 3 for controller in row[1].split(",")}


class Cgroups:
    def __init__(self, mountinfo: str) -> None:
        self._mounts: dict[str, tuple[str, Path]] = {}
        for line in mountinfo.splitlines():
            where, _, what = (part.split() for part in line.partition(" - "))
            if what[:1] in (["cgroup"], ["cgroup2"]):
                for controller in what[-1].split(",") if what[0] == "cgroup" else [_UNIFIED]:
                    self._mounts.setdefault(controller, (where[3], Path(where[4])))

    @classmethod
    def mounted(cls) -> "Cgroups":
        return cls(Path("/proc/self/mountinfo").read_text(errors="replace"))

    def folders(self, membership: dict[str, str], controller: str) -> Iterator[Path]:
        """The process's cgroup for this controller, then each one above it."""
        hierarchy = controller if controller in membership else _UNIFIED
        if hierarchy not in membership or hierarchy not in self._mounts:
            return
        root, mount = self._mounts[hierarchy]  # in a container, the mount shows only a subtree
        path = PurePosixPath(membership[hierarchy])
        if path.is_relative_to(root) and ".." not in path.parts:
            inner = path.relative_to(root)
            yield from (mount / part for part in (inner, *inner.parents))

    def limits(self, membership: dict[str, str]) -> Limits:
        """The tightest limits on the way up: Slurm and Kubernetes set theirs above the process's own cgroup."""
        quotas = [quota for folder in self.folders(membership, "cpu") if (quota := _quota(folder))]
        sizes = [
            int(text)
            for folder in self.folders(membership, "memory")
            for name in ("memory.max", "memory.limit_in_bytes")
            if (text := process.read(f"{folder}/{name}").strip()).isdigit() and int(text) < _NO_LIMIT
        ]
        return Limits(min(quotas, key=lambda quota: quota.cores, default=None), min(sizes, default=None))


def _quota(folder: Path) -> Quota | None:
    names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    words = b" ".join(process.read(f"{folder}/{name}") for name in names).split()
    if len(words) != 2 or not words[0].isdigit():
        return None
    allowed, period = map(int, words)
    return Quota(allowed / period, period / 1e6, folder)
