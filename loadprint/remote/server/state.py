"""All that a session's later answers depend on."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from loadprint.remote import errors
from loadprint.remote.server.memory import Buffer, Memory
from loadprint.remote.server.meter import ruined

Failure = tuple[str, str]
_LOST: Failure = (
    "RuntimeError",
    "this tensor is lost: it was to be computed from a call that did not fit on the remote GPU. Make it anew",
)


class SpoiledError(Exception):
    """A buffer was to be written by a call that failed."""

    def __init__(self, cause: Failure) -> None:
        self.cause = cause


class State:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        device = memory.device
        default = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
        self.generators: dict[int, torch.Generator] = {0: default}
        self.spoiled: dict[int, Failure] = {}
        self.error: Failure | None = None
        """The first that the program has not been told of."""
        self.result: Any = None
        """Of the last OPERATE."""

    def buffers(self, numbers: Sequence[int]) -> list[Buffer]:
        if self.spoiled and (cause := next((self.spoiled[n] for n in numbers if n in self.spoiled), None)):
            raise SpoiledError(cause)
        try:
            return [self.memory.buffers[number] for number in numbers]
        except KeyError as error:
            raise RuntimeError(f"this session has no buffer {error}") from None

    def spoil(self, numbers: Iterable[int], cause: Failure) -> None:
        for number in numbers:
            self.memory.free(number)
            self.spoiled[number] = cause

    @contextmanager
    def spoiling(self, number: int) -> Iterator[None]:
        """Around a write to a buffer."""
        try:
            yield
        except SpoiledError:
            raise
        except Exception as error:
            self.spoil([number], errors.write(error))
            raise

    def forget(self) -> None:
        """The program has been told. A lack of memory is told once, or it would skip every batch from now on."""
        self.error = None
        self.spoiled |= {number: _LOST for number, cause in self.spoiled.items() if errors.lacks_memory(cause)}

    def free(self, number: int) -> None:
        self.memory.free(number)
        self.spoiled.pop(number, None)
        if number:
            self.generators.pop(number, None)

    def synchronize(self) -> None:
        if self.memory.device.type == "cuda":
            torch.cuda.synchronize(self.memory.device)

    def check_usable(self) -> None:
        try:
            self.synchronize()
        except RuntimeError as error:
            raise ruined(error) from None
