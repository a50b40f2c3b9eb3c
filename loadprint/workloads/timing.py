"""Timing the stages of a step on the device's own clock."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import torch


class StageTimer:
    """CUDA work is asynchronous, so there it is timed by events, which are read only at the end."""

    def __init__(self, device: torch.device) -> None:
        self._on_gpu = device.type == "cuda"
        self._events: list[tuple[str, torch.cuda.Event, torch.cuda.Event]] = []
        self._seconds: dict[str, list[float]] = defaultdict(list)

    @property
    def clock(self) -> str:
        return "cuda-events" if self._on_gpu else "host"

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        if self._on_gpu:
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call]
            start.record()
            yield
            end.record()
            self._events.append((name, start, end))
        else:
            began = time.perf_counter()
            yield
            self._seconds[name].append(time.perf_counter() - began)

    def seconds(self) -> dict[str, list[float]]:
        """Each stage's durations so far. Waits for the device."""
        for name, start, end in self._events:
            end.synchronize()
            self._seconds[name].append(start.elapsed_time(end) / 1000)
        self._events.clear()
        return dict(self._seconds)
