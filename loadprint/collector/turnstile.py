"""A lock that a holder who never returns cannot keep."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Turnstile:
    """Lets one thread through at a time. One that has been inside for `patience` seconds no longer counts."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._free = threading.Condition()
        self._holder: int | None = None
        self._given_up_at = 0.0

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._free:
            while self._holder is not None and (left := self._given_up_at - time.monotonic()) > 0:
                self._free.wait(left)
            self._holder, self._given_up_at = threading.get_ident(), time.monotonic() + self._patience
        try:
            yield
        finally:
            with self._free:
                if self._holder == threading.get_ident():
                    self._holder = None
                    self._free.notify()
