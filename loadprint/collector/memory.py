"""The memory of a set of processes, with the pages that they share counted once.

PSS says exactly that, but reading it walks every page and holds the process's memory lock: about 4 ms for each
GiB. So it is read within a time budget, and in between each process's growth in anonymous memory is added to it.
"""

import time
from collections.abc import Sequence
from typing import NamedTuple

from loadprint.collector.tree import Member
from loadprint.core import process

_SAVINGS_SECONDS = 25.0  # so much of the budget may be spent at once, when processes start
_SETTLED_SECONDS = 0.05


class _Resident(NamedTuple):
    total: int
    anonymous: int


class _Scan(NamedTuple):
    proportional: int
    anonymous: int


def _resident(pid: int) -> _Resident | None:
    fields = process.read(f"/proc/{pid}/statm").split()
    if len(fields) < 3 or fields[1] == b"0":
        return None
    total, file_backed = (int(field) * process.PAGE_BYTES for field in fields[1:3])
    return _Resident(total, total - file_backed)


class TreeMemory:
    def __init__(self, budget: float = 0.002) -> None:
        """`budget` is the share of the time that scanning may take."""
        self._budget = budget
        self._scans: dict[tuple[int, int, bool], _Scan] = {}
        self._next_scan = 0.0

    def read(self, members: Sequence[Member], now: float) -> int | None:
        ticks = (time.clock_gettime(time.CLOCK_BOOTTIME) - _SETTLED_SECONDS) * process.TICKS_PER_SECOND
        residents = {
            (member.pid, member.stat.started, member.stat.forked): resident
            for member in members
            # Between vfork and exec a child shows its parent's memory as its own, in PSS too.
            if not (member.stat.forked and member.stat.started > ticks) and (resident := _resident(member.pid))
        }
        if len(residents) <= 1:
            return next((resident.total for resident in residents.values()), None)
        if now >= self._next_scan:
            self._scan(residents, now)
        scans, total = {}, 0
        for key, resident in residents.items():
            forked = key[2]  # until it is scanned, all that a forked child has may be its parent's
            scan = scans[key] = self._scans.get(key) or _Scan(0 if forked else resident.anonymous, resident.anonymous)
            total += max(0, scan.proportional + resident.anonymous - scan.anonymous)
        self._scans = scans
        return max(total, *(resident.total for resident in residents.values()))

    def _scan(self, residents: dict[tuple[int, int, bool], _Resident], now: float) -> None:
        began = time.thread_time()
        for key in residents:
            kibibytes = process.number_after(b"Pss:", process.read(f"/proc/{key[0]}/smaps_rollup"))
            if kibibytes is not None and (resident := _resident(key[0])):
                self._scans[key] = _Scan(1024 * kibibytes, resident.anonymous)
        self._next_scan = max(self._next_scan, now - _SAVINGS_SECONDS) + (time.thread_time() - began) / self._budget
