"""A GPU as the program sees it: a queue of calls, and a thread that sends them.

The program's threads only append and wait. So Ctrl-C, a signal handler that saves a checkpoint, or the garbage
collector may strike anywhere, and the conversation with the server stays whole.
"""

import queue
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

from loadprint.remote import errors, wire
from loadprint.remote.client.route import Answer, Route

_LINGER = 0.001
"""Seconds for which a call waits for others to travel with."""
_CALLS_PER_MARK = 512
_MOST_QUEUED = 2048
_BYTES_PER_PAUSE = 8 << 20
_FORGET = wire.pack((wire.FORGET,))


class _Errand:
    """Something for the GPU's thread to do, given the calls that came before it."""

    def __init__(self, action: Callable[[Sequence[bytes]], Answer | None], awaited: bool = False) -> None:
        self.action = action
        self.awaited = awaited
        self.value: Any = None
        self.error: Exception | None = None
        self.done = threading.Lock()
        self.done.acquire()

    def wait(self) -> Any:
        with self.done:
            if self.error is not None:
                raise self.error
            return self.value


class Gpu:
    def __init__(self, index: int, route: Route) -> None:
        self.index = index
        self.hello = route.hello
        self.numbers = count(wire.NUMBERS_PER_CALL, wire.NUMBERS_PER_CALL)
        self.allocated = self.peak = 0
        """Bytes in the program's tensors."""
        self.ample = min(self.hello["memory"], self.hello["swap_limit"])
        """Up to so many of them, every call fits."""
        self.closed: Exception | None = None
        self._unheard = False
        """Whether the program has yet to be told why it is closed."""
        self._unanswered = False
        """Whether it has sent calls since its last question."""
        self._route = route
        self._queue: deque[bytes | _Errand] = deque()
        self._wake: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._unpaused = self._unmarked = 0
        self._pause: _Errand | None = None
        threading.Thread(target=self._serve, name=f"loadprint cuda:{index}", daemon=True).start()

    def post(self, entry: bytes) -> None:
        """Never waits, so it is safe in `__del__`."""
        self._queue.append(entry)
        if len(self._queue) == 1:
            self._wake.put(False)

    def send(self, *call: Any) -> None:
        self._push(wire.pack(call))

    def upload(self, number: int, offset: int, data: memoryview) -> None:
        if len(data) <= wire.INLINE:
            self.send(wire.UPLOAD, number, offset, data)
            return
        for chunk in wire.chunks(number, offset, data):
            self._push(chunk)
            self._wake.put(True)

    def ask(self, *question: Any, after: Sequence[Any] = ()) -> Any:
        """`after` is a call that no other thread's may come between."""
        packed, last = wire.pack(question), [wire.pack(after)] if after else []
        return self._run(lambda before: self._route.ask(packed, [*before, *last])).wait()

    def download(self, number: int, offset: int, target: memoryview) -> None:
        self._run(lambda before: self._route.download((number, offset), target, before)).wait()

    def close(self) -> None:
        """Raises the error of a call that nobody has waited for."""
        # A program that has all its results loses nothing with its server.
        with suppress(*[] if self._unanswered else [errors.LostError]):
            if self._unheard:
                self._check()
            if self.closed is None:
                try:
                    self.ask(wire.WAIT)
                finally:
                    if self.closed is None:
                        self._run(self._leave).wait()

    def _leave(self, before: Sequence[bytes]) -> None:
        self._route.send(before)
        self._route.close()
        self.closed = errors.RemoteError("the program is ending, and has left its remote GPU")

    def _check(self) -> None:
        if self.closed is not None:
            self._unheard = False
            raise self.closed

    def _push(self, entry: bytes) -> None:
        self._check()
        if len(entry) > wire.LARGEST_MESSAGE - wire.CHUNK:
            raise errors.RemoteError("a call's CPU arguments are too large for a remote GPU: move them to it first")
        self.post(entry)
        self._unanswered = True
        self._unpaused += len(entry)
        if self._unpaused > _BYTES_PER_PAUSE or len(self._queue) > _MOST_QUEUED:
            self._unpaused = 0
            earlier, self._pause = self._pause, self._run(self._catch_up, awaited=False)
            if earlier is not None:
                with earlier.done:
                    self._check()

    def _catch_up(self, before: Sequence[bytes]) -> None:
        self._route.send(before)
        self._route.pace()

    def _run(self, action: Callable[[Sequence[bytes]], Answer | None], awaited: bool = True) -> _Errand:
        self._check()
        self._unanswered &= not awaited
        errand = _Errand(action, awaited)
        self._queue.append(errand)
        self._wake.put(True)
        return errand

    def _serve(self) -> None:
        while True:
            urgent = self._wake.get() if not self._queue or not self._wake.empty() else False
            if not urgent:
                with suppress(queue.Empty):
                    self._wake.get(timeout=_LINGER)
            while not self._wake.empty():
                self._wake.get()
            self._drain()

    def _drain(self) -> None:
        calls: list[bytes] = []
        for _ in range(len(self._queue)):
            entry = self._queue.popleft()
            if isinstance(entry, bytes):
                calls.append(entry)
                self._unmarked += 1
                if self._unmarked < _CALLS_PER_MARK:
                    continue
                entry = _Errand(self._catch_up)
            self._unmarked = 0
            self._do(entry, calls)
            calls = []
        if calls:
            self._do(_Errand(self._route.send), calls)

    def _do(self, errand: _Errand, calls: Sequence[bytes]) -> None:
        def act() -> None:
            failure, errand.value = errand.action(calls) or (None, None)
            if failure:
                errand.error = errors.read(failure)
                self._route.send([_FORGET])

        if not self._attempt(act):
            errand.error = errand.error or self.closed
            self._unheard &= not errand.awaited
        errand.done.release()
        self._attempt(self._route.rest)

    def _attempt(self, action: Callable[[], None]) -> bool:
        if self.closed is not None:
            return False
        try:
            action()
        except Exception as error:
            self.closed, self._unheard = error, True
            return False
        return True
