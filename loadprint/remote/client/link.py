"""One session with one server."""

import math
import queue
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from loadprint.core.errors import LoadprintError
from loadprint.remote import wire
from loadprint.remote.client.channel import explained, grpc, metadata, open_channel
from loadprint.remote.client.servers import Servers
from loadprint.remote.errors import LostError

HELLO_SECONDS = 120.0
"""For a server that has taken the call to start the session's process. One that is out of reach fails far sooner."""
_MESSAGES_AHEAD = 16
_MARKS_AHEAD = 4
_MARK = wire.pack((wire.MARK,))


class Link:
    """Asks for the server's hello at once: `greet` waits for it. Every method may raise LostError."""

    def __init__(self, address: str, servers: Servers) -> None:
        self.address = address
        self.hello: dict[str, Any] = {}
        self._servers = servers
        self._marks = 0
        self._outbox: queue.Queue[bytes | None] = queue.Queue(_MESSAGES_AHEAD)
        self._outbox.put(wire.pack((wire.HELLO, wire.PROTOCOL)))
        try:
            headers, self._channel = metadata(servers), open_channel(address, servers)
        except LoadprintError as error:
            raise LostError(f"the GPU server {address}: {error}") from None
        call: Any = self._channel.stream_stream(wire.METHOD)
        self._stream = call(iter(self._outbox.get, None), metadata=headers)

    def greet(self) -> "Link":
        deadline = threading.Timer(HELLO_SECONDS, self._stream.cancel)
        deadline.daemon = True
        deadline.start()
        try:
            failure, hello = self.answer()
            if failure:
                raise LostError(f"the GPU server {self.address}: {failure[1]}")
        except LostError:
            is_late = self._stream.cancelled()
            self.close()
            if is_late:
                raise LostError(f"the GPU server {self.address}: no session after {HELLO_SECONDS:.0f} s") from None
            raise
        finally:
            deadline.cancel()
        self.hello = {"swap_limit": math.inf} | hello  # a server need not state one
        return self

    def send(self, messages: Iterable[bytes]) -> None:
        for message in messages:
            while True:
                try:
                    self._outbox.put(message, timeout=0.2)
                    break
                except queue.Full:
                    if not self._stream.is_active():
                        raise self._lost() from None

    def mark(self) -> None:
        """Wait if the server has not reached the last few marks."""
        self.send([_MARK])
        self._marks += 1
        if self._marks > _MARKS_AHEAD:
            self._next()
            self._marks -= 1

    def receive(self) -> bytes:
        while self._marks:
            self._next()
            self._marks -= 1
        return self._next()

    def answer(self) -> tuple[Any, Any]:
        """The failure, and the value."""
        failure, value = wire.unpack(self.receive())
        return failure, value

    def close(self) -> None:
        self._stream.cancel()
        self._channel.close()
        with suppress(queue.Full):
            self._outbox.put_nowait(None)

    def _next(self) -> bytes:
        try:
            message: bytes = next(self._stream)
        except (grpc.RpcError, StopIteration):
            raise self._lost() from None
        return message

    def _lost(self) -> LostError:
        return LostError(explained(self.address, self._servers, self._stream, bool(self.hello)))
