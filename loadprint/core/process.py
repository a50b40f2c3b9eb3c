"""Reading and identifying one process through /proc."""

import os
from typing import NamedTuple

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_FORKED_WITHOUT_EXEC = 0x40
_SIGCHLD_BIT = 1 << 16
_HOST_PID_NAMESPACE = "pid:[4026531836]"  # fixed in the kernel


class Stat(NamedTuple):
    state: str
    parent: int
    started: int
    """Clock ticks since boot. With the PID, it identifies the process."""
    cpu_seconds: float
    system_seconds: float
    reaped_cpu_seconds: float
    """CPU time of the children that this process has waited for."""
    reaped_system_seconds: float
    threads: int
    forked: bool
    """It still runs its parent's program, and so began with its parent's pages."""
    discards_children: bool
    """It ignores SIGCHLD, so the kernel adds its children's time to nobody's."""

    @property
    def alive(self) -> bool:
        return self.state != "Z" or self.threads > 1


def read(path: str) -> bytes:
    """A small /proc or /sys file, at a third of the cost of `open`. Empty if it is gone or forbidden."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.read(descriptor, 8192)
        finally:
            os.close(descriptor)
    except OSError:
        return b""


def parse_stat(text: bytes) -> Stat | None:
    fields = text.rpartition(b")")[2].split()  # the name before it may hold spaces and brackets
    if len(fields) < 31:
        return None
    return Stat(
        state=fields[0].decode(),
        parent=int(fields[1]),
        started=int(fields[19]),
        cpu_seconds=(int(fields[11]) + int(fields[12])) / TICKS_PER_SECOND,
        reaped_cpu_seconds=(int(fields[13]) + int(fields[14])) / TICKS_PER_SECOND,
        system_seconds=int(fields[12]) / TICKS_PER_SECOND,
        reaped_system_seconds=int(fields[14]) / TICKS_PER_SECOND,
        threads=int(fields[17]),
        forked=bool(int(fields[6]) & _FORKED_WITHOUT_EXEC),
        discards_children=bool(int(fields[30]) & _SIGCHLD_BIT),
    )


def stat(pid: int) -> Stat | None:
    return parse_stat(read(f"/proc/{pid}/stat"))


def number_after(key: bytes, text: bytes) -> int | None:
    """The number on the line that starts with `key`, in a file of `key value` lines."""
    _, found, rest = (b"\n" + text).partition(b"\n" + key)
    return int(rest.split(None, 1)[0]) if found else None


def _pid_namespace() -> str:
    return os.readlink("/proc/self/ns/pid")


def in_container() -> bool:
    """Whether PIDs here differ from the host's."""
    return _pid_namespace() != _HOST_PID_NAMESPACE


def pid_space() -> str:
    """Equal for two processes exactly when a PID means the same to both."""
    return f"{read('/proc/sys/kernel/random/boot_id').decode().strip()} {_pid_namespace()}"
