"""One session's buffers, on the device or swapped out to host memory.

A buffer leaves by shrinking its storage to nothing in place, so its views are good again when it is back. Never call
`numpy()` on a view of one: that fixes the size of its storage for good.
"""

import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress

import torch

from loadprint.core.units import size as shown
from loadprint.remote.errors import call_too_large, past_swap_limit
from loadprint.remote.layouts import Layout
from loadprint.remote.server.meter import Meter, ruined

_PINNED = range(1 << 20, (1 << 30) + 1)
"""Sizes that are swapped to pinned memory, which PyTorch rounds up to a power of two and keeps for the next time."""
_TEARDOWN_SECONDS = 0.2


class Buffer:
    __slots__ = ("_last", "host", "nbytes", "size", "storage")

    def __init__(self, storage: torch.UntypedStorage, nbytes: int) -> None:
        self.storage = storage
        self.nbytes = nbytes
        """As the client knows it. The storage may be larger."""
        self.size = storage.nbytes()
        """What it counts for."""
        self.host: torch.Tensor | None = None
        """Its bytes while it is swapped out, unless nothing has been written to it."""
        self._last: tuple[Layout, int, torch.Tensor] | None = None

    def view(self, layout: Layout, offset: int) -> torch.Tensor:
        """Only while the buffer is held. The caller has checked the bounds."""
        last = self._last
        if last is not None and last[1] == offset and last[0] == layout:
            return last[2]
        tensor = torch.empty(0, dtype=layout.dtype, device=self.storage.device)
        return self.remember(
            layout, offset, layout.flag(tensor.set_(self.storage, offset, layout.shape, layout.stride))
        )

    def remember(self, layout: Layout, offset: int, tensor: torch.Tensor) -> torch.Tensor:
        self._last = (layout, offset, tensor)
        return tensor

    def forget(self) -> None:
        """An operator may have reshaped the last view."""
        self._last = None

    def bytes(self, offset: int, size: int) -> torch.Tensor:
        """Only while the buffer is held."""
        self.check(offset, size)
        return torch.empty(0, dtype=torch.uint8, device=self.storage.device).set_(self.storage, offset, (size,), (1,))

    def check(self, offset: int, size: int) -> None:
        if offset < 0 or size < 0 or offset + size > self.nbytes:
            raise IndexError(f"bytes {offset} to {offset + size} lie outside a buffer of {self.nbytes}")


class Memory:
    """`acquire(need, want)` asks the front to raise `allowance`."""

    def __init__(
        self, device: torch.device, meter: Meter, budget: int, room: int, acquire: Callable[[int, int], None]
    ) -> None:
        self.device = device
        self.buffers: dict[int, Buffer] = {}
        self.allowance = 0
        self.room = room
        """The most that all its buffers may have."""
        self.largest_call = budget
        self._meter, self._budget, self._acquire = meter, budget, acquire
        self._here: OrderedDict[Buffer, None] = OrderedDict()
        """The longest unused comes first."""
        self._resident = self._peak = self._owned = self._swapped = 0

    def hold(self, buffers: Sequence[Buffer], more: int) -> None:
        """Have these on the device, with room for `more` bytes, until the next call."""
        try:
            for buffer in buffers:
                self._here.move_to_end(buffer)
        except KeyError:
            pass
        else:
            if self._resident + more <= min(self.allowance, self.largest_call) and self._owned + more <= self.room:
                return
        self._check(buffers, more)
        with suppress(torch.OutOfMemoryError):
            self._fetch(buffers, more)
            return
        self.clear_device(buffers, more)

    def admit(self, buffers: Sequence[Buffer]) -> None:
        """`hold`, after a call has added buffers for which no room was made."""
        if self._owned > self.room:
            raise torch.OutOfMemoryError(f"CUDA out of memory. The server's swap limit leaves {shown(self.room)}.")
        self.hold(buffers, 0)

    def clear_device(self, buffers: Sequence[Buffer], more: int) -> None:
        """`hold`, when the device itself has run out: every other tensor of every session leaves it."""
        self._check(buffers, more)
        while self.allowance < self._budget:
            self._acquire(self._budget, self._budget)
        self._evict(0, buffers)
        self._empty_cache()
        time.sleep(_TEARDOWN_SECONDS)  # the driver may still be clearing up after a worker that has just ended
        self._fetch(buffers, more)

    def add(self, number: int, storage: torch.UntypedStorage, nbytes: int) -> Buffer:
        if number in self.buffers:
            self.free(number)
        buffer = self.buffers[number] = Buffer(storage, nbytes)
        self._here[buffer] = None
        self._owned += buffer.size
        self._resident += buffer.size
        if self._resident > self._peak:
            self._peak = self._resident
        return buffer

    def add_blank(self, number: int, nbytes: int) -> None:
        """A buffer whose bytes are nowhere until it is used."""
        self._check((), nbytes)
        self.free(number)
        buffer = self.buffers[number] = Buffer(torch.empty(0, device=self.device).untyped_storage(), nbytes)
        buffer.size = nbytes
        self._owned += nbytes

    def grow(self, buffer: Buffer, nbytes: int) -> None:
        """Of a buffer that is held. An operator may have grown its storage already."""
        if nbytes > buffer.storage.nbytes():
            buffer.storage.resize_(nbytes)
        buffer.nbytes = max(buffer.nbytes, nbytes)
        self._resize(buffer, buffer.storage.nbytes())

    def free(self, number: int) -> None:
        if (buffer := self.buffers.pop(number, None)) is not None:
            self._owned -= buffer.size
            if self._here.pop(buffer, True) is None:
                self._resident -= buffer.size
            elif buffer.host is not None:
                self._swapped -= buffer.size

    def bytes(self, buffer: Buffer, offset: int, size: int) -> torch.Tensor:
        """To read or write until the next call, wherever they lie. This neither swaps nor waits."""
        buffer.check(offset, size)
        if buffer not in self._here and buffer.host is None:
            if self._resident + buffer.size <= self.allowance:
                try:
                    self._bring_in(buffer)
                except torch.OutOfMemoryError:
                    self._keep_on_host(buffer)
            else:
                self._keep_on_host(buffer)
        return buffer.bytes(offset, size) if buffer.host is None else buffer.host[offset : offset + size]

    def copy_on_host(self, buffer: Buffer) -> torch.Tensor:
        """A new tensor of all its bytes. The buffer stays where it is."""
        return self.bytes(buffer, 0, buffer.nbytes).to("cpu", copy=True)

    def shrink(self, keep: int) -> int:
        """Gives by how much the allowance has fallen."""
        if self.allowance <= keep:
            return 0
        try:
            self._evict(keep, ())
            self._empty_cache()
        except RuntimeError as error:
            raise ruined(error) from None
        before, self.allowance = self.allowance, min(self.allowance, self._resident)
        return before - self.allowance

    def figures(self) -> dict[str, int]:
        return {
            "resident_bytes": self._resident,
            "peak_resident_bytes": self._peak,
            "swapped_bytes": self._swapped,
            "owned": self._owned,
        }

    def _check(self, buffers: Sequence[Buffer], more: int) -> int:
        need = sum(buffer.size for buffer in set(buffers)) + more
        if need > self.largest_call:
            raise call_too_large(need, self.largest_call)
        if more and self._owned + more > self.room:
            raise past_swap_limit(more, self._owned, self.room)
        return need

    def _fetch(self, buffers: Sequence[Buffer], more: int) -> None:
        need, asked = self._check(buffers, more), False
        while True:
            away = [buffer for buffer in dict.fromkeys(buffers) if buffer not in self._here]
            coming = sum(buffer.size for buffer in away) + more
            want = min(self._resident + coming, self._budget)
            if self.allowance >= (need if asked else want):
                break
            self._acquire(need, want)
            asked = True
        self._evict(self.allowance - coming, buffers)
        for buffer in away:
            self._bring_in(buffer)

    def _evict(self, keep: int, held: Sequence[Buffer]) -> None:
        here = self._here
        staying = [buffer for buffer in set(held) if buffer in here]
        for buffer in staying:
            here.move_to_end(buffer)
        while self._resident > keep and len(here) > len(staying):
            buffer = next(iter(here))
            self._meter.settle()
            with self._meter.during("swap_seconds"):
                host = self._host_memory(buffer.nbytes).copy_(buffer.bytes(0, buffer.nbytes))
                buffer.storage.resize_(0)
            self._resize(buffer, buffer.nbytes)
            del here[buffer]
            buffer.host = host
            self._resident -= buffer.size
            self._count(buffer, 1)

    def _bring_in(self, buffer: Buffer) -> None:
        buffer.storage.resize_(buffer.size)
        if buffer.host is not None:
            self._meter.settle()
            with self._meter.during("swap_seconds"):
                buffer.bytes(0, buffer.nbytes).copy_(buffer.host)
            buffer.host = None
            self._count(buffer, -1)
        self._here[buffer] = None
        self._resident += buffer.size
        self._peak = max(self._peak, self._resident)

    def _keep_on_host(self, buffer: Buffer) -> None:
        buffer.host = self._host_memory(buffer.nbytes)
        self._swapped += buffer.size

    def _host_memory(self, nbytes: int) -> torch.Tensor:
        pinned = self.device.type == "cuda" and nbytes in _PINNED
        return torch.empty(nbytes, dtype=torch.uint8, device="cpu", pin_memory=pinned)

    def _count(self, buffer: Buffer, sign: int) -> None:
        self._swapped += sign * buffer.size
        self._meter.totals["swap_bytes"] += buffer.nbytes

    def _resize(self, buffer: Buffer, size: int) -> None:
        self._owned += size - buffer.size
        self._resident += size - buffer.size
        self._peak = max(self._peak, self._resident)
        buffer.size = size

    def _empty_cache(self) -> None:
        if self.device.type == "cuda":
            self._meter.settle()
            with self._meter.during("swap_seconds"):
                torch.cuda.empty_cache()
