"""How much of the time the job is blocked on I/O.

The kernel's delay accounting is off by default and needs root to switch on, so this looks at thread states instead:
once a sample, and several times a second while the job moves data to or from storage.
"""

import os
from collections.abc import Sequence
from contextlib import suppress

from loadprint.collector.tree import Member
from loadprint.core import process

_MOST_THREADS = 64


class IoWait:
    def __init__(self) -> None:
        self._threads: list[str] = []
        self._looks = 0
        self._blocked = 0

    @property
    def watching(self) -> bool:
        return bool(self._threads)

    def look(self) -> None:
        self._looks += 1
        self._blocked += any(_state(thread) == b"D" for thread in self._threads)

    def read(self, members: Sequence[Member]) -> float:
        """The share of the looks since the last call that found a thread blocked."""
        was_blocked = self._blocked > 0
        moving = [m.pid for m in members if m.did_io or m.stat.state == "D"]
        if moving or not was_blocked:  # one slow read can outlast a sample
            self._threads = _threads_doing_io(moving)
        if self._looks or not moving or any(m.did_io for m in members):
            self.look()
        # A lone uninterruptible wait with no I/O around it is as likely the GPU driver's: the next looks will tell.
        ratio = self._blocked / self._looks if self._looks else 0.0
        self._looks = self._blocked = 0
        return ratio


def _state(thread: str) -> bytes:
    return process.read(f"{thread}/stat").rpartition(b") ")[2][:1]


def _threads_doing_io(pids: Sequence[int]) -> list[str]:
    """The threads that have moved most data, since a framework keeps hundreds that never touch a file."""
    moved = []
    for pid in pids:
        with suppress(OSError):
            for tid in os.listdir(f"/proc/{pid}/task"):
                thread = f"/proc/{pid}/task/{tid}"
                text = process.read(f"{thread}/io")
                count = sum(process.number_after(key, text) or 0 for key in (b"read_bytes:", b"write_bytes:"))
                if count or tid == str(pid):
                    moved.append((count, thread))
    return [thread for _, thread in sorted(moved, reverse=True)[:_MOST_THREADS]]
