"""The sampler: one thread for each source, so that a call that never returns holds up nothing else."""

import threading
import time
from collections.abc import Callable

Step = Callable[[float, bool], float]
"""Takes a sample, given the monotonic time and whether it is the last. Returns the seconds until the next."""

_PAUSE_AFTER_ERROR = 1.0


class Sampler:
    def __init__(self, failed: Callable[[str, Exception], None]) -> None:
        self._failed = failed
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []

    def add(self, name: str, step: Step) -> None:
        """Start sampling at once. Sources may be added from any thread, even while stopping."""
        self.once(name, lambda: self._repeat(name, step))

    def once(self, name: str, task: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                task()
            except Exception as error:
                self._failed(name, error)

        thread = threading.Thread(target=guarded, name=name, daemon=True)
        thread.start()
        self._threads.append(thread)

    def pause(self, seconds: float) -> bool:
        """Sleep, unless sampling stops first. True if it goes on."""
        return not self._stopping.wait(seconds)

    def stop(self, patience: float) -> list[str]:
        """Have every source take a last sample. Returns the names of those that did not answer in time."""
        self._stopping.set()
        deadline = time.monotonic() + patience
        for thread in self._threads:
            thread.join(max(0.0, deadline - time.monotonic()))
        return [thread.name for thread in self._threads if thread.is_alive()]

    def _repeat(self, name: str, step: Step) -> None:
        while True:
            now, last = time.monotonic(), self._stopping.is_set()
            try:
                wait = step(now, last)
            except Exception as error:
                self._failed(name, error)
                wait = _PAUSE_AFTER_ERROR
            if last:
                return
            self.pause(max(now + wait - time.monotonic(), wait / 2))
