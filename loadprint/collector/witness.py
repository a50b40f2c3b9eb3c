"""Telling a signal that was sent to the wrapper alone from one that reached the job as well.

Ctrl-C, `kill -- -PGID` and schedulers that signal a whole cgroup reach both, and passing those on would deliver
them twice. The kernel does not say how a signal was addressed. So an idle process with every signal blocked stands
beside the job: what is pending there went to everybody.
"""

import os
import signal
from collections.abc import Callable
from contextlib import suppress

from loadprint.collector.recording import private_pipe
from loadprint.core import process


class Witness:
    """Its parent must have all signals blocked, and reap it."""

    def __init__(self) -> None:
        self._input, self._keep_open = private_pipe()  # it ends by itself when its parent does
        self.pids: set[int] = set()
        self._pid = self._spawn()

    def _spawn(self) -> int | None:
        # Not a copy of ourselves: `pkill loadprint` must not look like a signal to everybody.
        quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
        try:
            pid = os.posix_spawn("/bin/cat", ["cat"], {}, file_actions=[(os.POSIX_SPAWN_DUP2, self._input, 0), *quiet])
        except OSError:
            return None
        self.pids.add(pid)
        return pid

    def take(self, replaced: Callable[[int], None]) -> set[int]:
        """The signals that it has been sent since the last call."""
        pending = process.read(f"/proc/{self._pid}/status").partition(b"ShdPnd:")[2].split()
        mask = int(pending[0], 16) if pending else 0
        if mask and self._pid:  # only a new process starts with nothing pending
            old, self._pid = self._pid, self._spawn()
            with suppress(OSError):
                os.kill(old, signal.SIGKILL)
            if self._pid:
                replaced(self._pid)
        return {number for number in range(1, signal.NSIG) if mask >> (number - 1) & 1}
