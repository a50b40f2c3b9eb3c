"""Starting and ending workers, for the front.

They are forked from `nursery`, a process that has loaded PyTorch and has seen neither gRPC, a token nor a tensor.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from loadprint.core import process
from loadprint.core.errors import LoadprintError
from loadprint.remote import wire
from loadprint.remote.server import control

_START_SECONDS = 300
_DEATH_SECONDS = 30
_SECRET_WORDS = ("TOKEN", "SECRET", "PASSWORD", "KEY")
_DEFAULTS = {
    # With these segments, emptying the cache gives back every free page, however the tensors that stay are scattered.
    "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True",
    # A library that looks for a GPU as it is imported must not start CUDA, which a fork would ruin.
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # An idle worker's OpenMP threads would otherwise spin for many milliseconds, on cores that others need.
    "GOMP_SPINCOUNT": "10000",
}


class FullDeviceError(LoadprintError):
    """It has no room for another CUDA context."""


class Worker:
    def __init__(self, pid: int, calls: socket.socket, orders: socket.socket, nursery: "_Nursery") -> None:
        self.calls, self.control = calls, orders
        self.facts: dict[str, Any] = {}
        self._pid, self._nursery = pid, nursery

    @property
    def alive(self) -> bool:
        # Its number stays its own until the nursery has been told to reap it.
        stat = process.stat(self._pid)
        return stat is not None and stat.alive and stat.parent == self._nursery.process.pid

    def kill(self) -> None:
        if self.alive:
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)

    def end(self) -> None:
        """Once. Returns when the process has given up its memory."""
        self.kill()
        deadline = time.monotonic() + _DEATH_SECONDS
        while self.alive and time.monotonic() < deadline:
            time.sleep(0.005)
        self._nursery.reap(self._pid)
        self.calls.close()
        self.control.close()


class _Nursery:
    def __init__(self, device: str) -> None:
        self._lock = threading.Lock()
        self._line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._line.settimeout(_START_SECONDS)
        kept = {name: text for name, text in os.environ.items() if not any(word in name for word in _SECRET_WORDS)}
        command = [sys.executable, "-P", "-m", "loadprint.remote.server.nursery", device]
        with theirs:
            self.process = subprocess.Popen(command, stdin=theirs.fileno(), env=_DEFAULTS | kept)

    def fork(self) -> Worker:
        (calls, their_calls), (orders, their_orders) = (
            socket.socketpair(),
            socket.socketpair(type=socket.SOCK_SEQPACKET),
        )
        with self._lock, their_calls, their_orders:
            socket.send_fds(self._line, [b"fork"], [their_calls.fileno(), their_orders.fileno()])
            return Worker(int(self._line.recv(32)), calls, orders, self)

    def reap(self, pid: int) -> None:
        with suppress(OSError):
            self._line.send(b"%d" % pid)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self._line.close()


class Launcher:
    """Keeps one worker ready, since making a CUDA context takes most of a second."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._nursery = _Nursery(device)
        self._lock, self._renewing = threading.Lock(), threading.Lock()
        self._closed = False
        self._starter = ThreadPoolExecutor(1, "spare")
        self._spare: Future[Worker] | None = self._starter.submit(self._start)

    def facts(self) -> dict[str, Any]:
        assert self._spare is not None
        return self._spare.result().facts

    def take(self) -> Worker:
        """A worker that has served nobody. Raises LoadprintError."""
        with self._lock:
            spare, self._spare = self._spare, None
        if spare is None:
            return self._start()
        try:
            with suppress(LoadprintError):
                if (worker := spare.result()).alive:
                    return worker
                worker.end()
            return self._start()
        finally:
            with self._lock, suppress(RuntimeError):  # closed
                self._spare = self._starter.submit(self._start)

    def close(self) -> None:
        """The workers die with the nursery."""
        with self._renewing:
            self._closed = True
            self._nursery.close()
        self._starter.shutdown()
        if self._spare is not None and self._spare.exception() is None:
            self._spare.result().end()

    def _start(self) -> Worker:
        with self._renewing:
            if not self._closed and self._nursery.process.poll() is not None:
                self._nursery.close()
                self._nursery = _Nursery(self._device)
        try:
            worker = self._nursery.fork()
        except (OSError, ValueError):
            raise LoadprintError("the server cannot start a worker process") from None
        worker.control.settimeout(_START_SECONDS)
        try:
            kind, told = wire.unpack(worker.control.recv(control.LARGEST))
        except (OSError, ValueError):
            kind, told = control.FAILED, f"a worker process died as it opened {self._device}"
        if kind != control.READY:
            worker.end()
            raise (FullDeviceError if "out of memory" in told else LoadprintError)(told)
        worker.facts = told
        return worker
