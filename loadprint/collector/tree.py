"""The job's process tree, and totals of its CPU time and disk I/O that survive the end of any process."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from loadprint.collector.census import Census
from loadprint.core import process
from loadprint.core.process import Stat

_DEEPEST = 256


class Usage(NamedTuple):
    cpu_seconds: float = 0.0
    system_seconds: float = 0.0
    read_bytes: float = 0.0
    written_bytes: float = 0.0

    def plus(self, other: "Usage", sign: int = 1) -> "Usage":
        return Usage(*(mine + sign * theirs for mine, theirs in zip(self, other, strict=True)))


@dataclass
class Member:
    pid: int
    stat: Stat
    usage: Usage
    """Its own, and that of the children it has waited for."""
    did_io: bool = False


def usage_of(pid: int, stat: Stat, *, own_cpu: bool, before: Usage | None = None) -> Usage:
    cpu = stat.reaped_cpu_seconds + (stat.cpu_seconds if own_cpu else 0.0)
    system = stat.reaped_system_seconds + (stat.system_seconds if own_cpu else 0.0)
    if not (text := process.read(f"/proc/{pid}/io")):  # zombies and setuid programs deny it
        return (before or Usage())._replace(cpu_seconds=cpu, system_seconds=system)
    read, written = (process.number_after(key, text) or 0 for key in (b"read_bytes:", b"write_bytes:"))
    return Usage(cpu, system, read, written)


class Tree:
    """Everything below `root`, and the processes in `extra` with everything below them.

    A wrapper as root is no part of the job, but what it has reaped is; it says in `baseline` what it had used
    before. What any other process has used by the first refresh after it is adopted is left out.
    """

    def __init__(
        self,
        root: int,
        census: Census,
        *,
        baseline: Usage | None = None,
        extra: Collection[int] = (),
        ignored: Iterable[int] = (),
    ) -> None:
        self.root = root
        self.total = Usage()
        self._census = census
        self._ignored: set[tuple[int, int]] = set()
        self._wrapper = None if baseline is None else root
        self._offset = Usage().plus(baseline or Usage(), -1)
        self._members: dict[int, Member] = {}
        self._adopted: set[int] = set()
        for pid in ignored:
            self.ignore(pid)
        for pid in (root, *extra):
            self.adopt(pid)

    def adopt(self, pid: int) -> None:
        """Count a process and its descendants from now on."""
        if pid not in self._members and not self.owns(pid) and (stat := process.stat(pid)):
            self._members = self._members | {pid: Member(pid, stat, Usage())}
            if pid != self._wrapper:
                self._adopted.add(pid)

    @property
    def members(self) -> list[Member]:
        """The live processes of the job."""
        return [member for member in self._members.values() if member.stat.alive and member.pid != self._wrapper]

    def ignore(self, pid: int) -> None:
        if stat := process.stat(pid):
            self._ignored.add((pid, stat.started))

    def owns(self, pid: int) -> bool:
        """Whether a process belongs to the job, even one born since the last refresh. Safe from any thread."""
        members = self._members
        for _ in range(_DEEPEST):
            if not (stat := process.stat(pid)) or (pid, stat.started) in self._ignored:
                return False
            if (member := members.get(pid)) and member.stat.started == stat.started:
                return True
            pid = stat.parent
        return False

    def refresh(self) -> None:
        """Read every member anew. The census must be fresh."""
        # Parents come before their children, so a child reaped in mid-refresh is missed once, never counted twice.
        before, now = self._members, {}
        for pid, old in [*before.items(), *((pid, None) for pid in self._newcomers())]:
            stat = process.stat(pid)
            if stat and (pid, stat.started) not in self._ignored and (old is None or stat.started == old.stat.started):
                usage = usage_of(pid, stat, own_cpu=pid != self._wrapper, before=old.usage if old else None)
                now[pid] = Member(pid, stat, usage, usage[2:] != (old.usage if old else Usage())[2:])
        self._members = now
        for pid in before.keys() - now.keys():
            parent = before.get(before[pid].stat.parent)
            if parent is None or parent.stat.discards_children:  # nobody in the job inherits its usage
                self._offset = self._offset.plus(before[pid].usage)
        if self._adopted:
            for member in now.values():
                if member.pid in self._adopted or (member.pid not in before and self._is_below_adopted(member)):
                    self._offset = self._offset.plus(member.usage, -1)
            self._adopted.clear()
        total = self._offset
        for member in now.values():
            total = total.plus(member.usage)
        self.total = Usage(*(max(old, round(new, 6)) for old, new in zip(self.total, total, strict=True)))

    def _is_below_adopted(self, member: Member | None) -> bool:
        for _ in range(_DEEPEST):
            if member is None or member.pid in self._adopted:
                break
            member = self._members.get(member.stat.parent)
        return member is not None

    def _newcomers(self) -> list[int]:
        """New descendants, each after its parent."""
        found = list(self._members)
        seen = set(found)
        for parent in found:
            for child in self._census.children(parent):
                if child not in seen and (child, self._census.entries[child].started) not in self._ignored:
                    seen.add(child)
                    found.append(child)
        return found[len(self._members) :]
