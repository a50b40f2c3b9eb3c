"""Phases and results, sent from inside a job to every recorder that watches it.

They travel as lines of JSON through a pipe that any process of the job can open by its /proc path. A write never
waits: if the recorder is gone or has fallen a whole pipe behind, the mark is lost and the job goes on.
"""

import json
import os
import select
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from loadprint.core.command import checked_name

VARIABLE = "LOADPRINT_MARKS"
WARM_UP = "warm-up"
"""A phase of this name counts as start-up."""


def address_of(descriptor: int) -> str:
    return f"/proc/{os.getpid()}/fd/{descriptor}:{os.fstat(descriptor).st_ino}"


def _send(addresses: list[str], message: dict[str, Any]) -> None:
    line = json.dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n"
    if len(line) > select.PIPE_BUF:  # longer writes of two processes could interleave
        raise ValueError(f"a mark may take {select.PIPE_BUF} bytes at most")
    for address in addresses:
        path, _, inode = address.rpartition(":")
        with suppress(OSError):
            # The variable can outlive its recorder, and the path then be another process's file.
            if os.readlink(path) == f"pipe:[{inode}]":
                descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)  # being a reader too rules out SIGPIPE
                try:
                    os.write(descriptor, line)
                finally:
                    os.close(descriptor)


def wait_for_gpu() -> None:
    """Let PyTorch's queued kernels finish, so that they count for the window that launched them."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    if cuda is None or not cuda.is_initialized() or cuda.is_current_stream_capturing():
        return
    for device in range(cuda.device_count()):
        if cuda.memory_reserved(device):  # synchronizing any other would put a new context on it
            cuda.synchronize(device)


@contextmanager
def phase(name: str, *, sync: bool = True) -> Iterator[None]:
    """Name a stretch of the job, such as `eval`. Does nothing when the job is not being recorded.

    With `sync`, PyTorch's queued GPU work is awaited at both edges.
    """
    checked_name(name, "phase")
    addresses = os.environ.get(VARIABLE, "").split()
    if not addresses:
        yield
        return
    if sync:
        wait_for_gpu()
    _send(addresses, {"phase": name, "step": 1, "time": time.monotonic()})
    try:
        yield
        if sync:
            wait_for_gpu()
    finally:
        _send(addresses, {"phase": name, "step": -1, "time": time.monotonic()})


def send_results(results: dict[str, Any]) -> None:
    """Keep a workload's own measurements with its run."""
    _send(os.environ.get(VARIABLE, "").split(), {"results": results})
