"""Who is whose child, for all the host's processes. Each process is read once in its life."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from loadprint.core import process


class Entry(NamedTuple):
    inode: int
    parent: int
    """The parent when it was first seen."""
    started: int
    name: bytes


class Census:
    def __init__(self) -> None:
        self.entries: dict[int, Entry] = {}
        self._children: dict[int, list[int]] = {}
        self._last_pid = b""

    def children(self, pid: int) -> Sequence[int]:
        return self._children.get(pid, ())

    def refresh(self) -> None:
        last_pid = process.read("/proc/loadavg").rpartition(b" ")[2]
        if last_pid == self._last_pid and last_pid.strip(b"0\n"):  # sandboxes leave it at zero
            return
        self._last_pid = last_pid
        with os.scandir("/proc") as listing:  # a reused PID has a new inode
            present = {int(item.name): item.inode() for item in listing if item.name.isdigit()}
        known = self.entries
        entries = {pid: entry for pid, inode in present.items() if (entry := known.get(pid)) and entry.inode == inode}
        entries |= {pid: entry for pid in present.keys() - entries.keys() if (entry := _read(pid, present[pid]))}
        children: dict[int, list[int]] = {}
        for pid, entry in entries.items():
            parent = entries.get(entry.parent)
            if entry.parent and (parent is None or parent.started > entry.started):  # orphaned, and adopted since
                entry = entries[pid] = _read(pid, entry.inode) or entry._replace(parent=0)
            children.setdefault(entry.parent, []).append(pid)
        self.entries, self._children = entries, children


def _read(pid: int, inode: int) -> Entry | None:
    text = process.read(f"/proc/{pid}/stat")
    stat = process.parse_stat(text)
    return Entry(inode, stat.parent, stat.started, text.partition(b"(")[2].rpartition(b")")[0]) if stat else None
