"""One client's calls, in order.

A call that fails is reported at the client's next question, as CUDA reports a kernel's failure. Whatever it should have
written is spoiled, and so is all that is computed from that: it gives the error again, never a value.
"""

import time
from collections.abc import Callable, Sequence
from itertools import count, takewhile
from typing import Any, Protocol

import torch

from loadprint.remote import errors, wire
from loadprint.remote.layouts import from_host_bytes
from loadprint.remote.server.control import COMPUTE
from loadprint.remote.server.faults import Faults
from loadprint.remote.server.forms import Form
from loadprint.remote.server.leases import Leases
from loadprint.remote.server.memory import Buffer
from loadprint.remote.server.meter import Ending, Meter
from loadprint.remote.server.operators import Call, Operators, SpentError
from loadprint.remote.server.protection import Protection
from loadprint.remote.server.state import SpoiledError, State
from loadprint.remote.server.transfers import Transfers
from loadprint.remote.server.usage import tally_in

_EMPTY = ("aten::empty.memory_format", "aten::empty_strided")


class Client(Protocol):
    def receive(self) -> memoryview:
        """The next message, good until this is called again. EOFError when the client has gone."""

    def send(self, message: bytes | memoryview) -> None: ...


class Session:
    def __init__(self, client: Client, leases: Leases, meter: Meter, faults: Faults, hello: dict[str, Any]) -> None:
        self._client = client
        self._leases, self._meter = leases, meter
        self._memory = memory = leases.memory
        self._faults = faults
        self._state = state = State(memory)
        self._operators = Operators(memory, state.generators)
        self._transfers = Transfers(client.send, state, faults, leases, meter)
        self._protection = protection = Protection(state, self._operators, client)
        self._events: dict[int, Any] = {}
        self.tally: dict[str, float] = {}
        self._calls: dict[int, Callable[..., object]] = {
            wire.OPERATE: self._operate,
            wire.FREE: self._free,
            wire.UPLOAD: self._transfers.upload,
            wire.GROW: self._grow,
            wire.RANDOM: self._random,
            wire.EVENT: self._event,
            wire.FORGET: state.forget,
            wire.PROTECT: self._protect,
            wire.COMMIT: protection.commit,
            wire.TALLY: self._tally,
        }
        self._questions: dict[int, Callable[..., object]] = {
            wire.RESULT: lambda: state.result,
            wire.DOWNLOAD: self._transfers.download,
            wire.GENERATOR: self._generator,
            wire.ELAPSED: self._elapsed,
            wire.WAIT: self._wait,
            wire.USAGE: self._usage,
            wire.HELLO: lambda protocol: hello,
            wire.MARK: lambda: None,
            wire.SNAPSHOT: protection.snapshot,
            wire.RESTORE: protection.restore,
            wire.EXPORT: protection.export,
            wire.IMPORT: protection.take,
        }

    def serve(self) -> None:
        """Until the client goes (EOFError), or Ending."""
        leases = self._leases
        while True:
            message = self._client.receive()
            try:
                if wire.is_chunk(message):
                    self._do(self._transfers.upload_chunk, wire.open_chunk(message))
                    continue
                for kind, *arguments in wire.calls_in(message):
                    leases.between()
                    if kind in self._calls:
                        self._do(self._calls[kind], arguments)
                    else:
                        self._answer(self._questions[kind], kind, arguments)
            except (EOFError, ConnectionError):
                raise
            except Exception:
                raise Ending("the client sent a malformed message") from None
            leases.finish(COMPUTE)

    def _do(self, action: Callable[..., object], arguments: Sequence[Any]) -> None:
        try:
            action(*arguments)
        except SpoiledError as error:
            self._state.error = self._state.error or error.cause
        except Exception as error:
            self._state.error = self._state.error or errors.write(error)

    def _answer(self, question: Callable[..., object], kind: int, arguments: Sequence[Any]) -> None:
        if kind != wire.MARK:
            self._meter.pause()
        failure = self._state.error if kind <= wire.WAIT else None
        if failure is None:
            try:
                answer = wire.pack((None, question(*arguments)))
            except SpoiledError as error:
                failure = error.cause
            except (EOFError, ConnectionError):
                raise
            except Exception as error:
                failure = errors.write(error)
            else:
                self._client.send(answer)
                return
        self._client.send(wire.pack((failure, None)))
        self._state.check_usable()

    def _operate(self, packed: bytes, places: Sequence[int], values: Sequence[Any], first: int) -> None:
        state = self._state
        state.result = None
        form = self._operators.form(packed)
        if form.asked and state.error:  # the program will get that error, and believe that this call did not happen
            return
        numbers = places[::2]
        try:
            call = Call(form, state.buffers(numbers), places[1::2], values, first)
            if form.new_bytes >= wire.CHUNK and self._is_blank(form):
                self._memory.add_blank(first, form.new_bytes)
            else:
                state.result = self._run(call)
        except Exception as error:
            written = [numbers[n] for n in form.written]
            if form.asked:  # the program gets this error from the very call, as it would with a GPU of its own
                for number in self._made(first):
                    state.free(number)
                if isinstance(error, SpentError):
                    state.spoil(written, errors.write(error))
                raise
            where = f"\n(from an earlier call of {form.name} on the remote GPU)"
            cause = error.cause if isinstance(error, SpoiledError) else errors.write(error, where)
            state.spoil([*range(first, first + len(form.new)), *written], cause)
            raise SpoiledError(cause) from None
        self._meter.totals["calls"] += 1
        if self._faults.active:
            self._faults.after_operator(self._memory, call)

    def _is_blank(self, form: Form) -> bool:
        # To be deterministic, PyTorch fills an empty tensor.
        return (
            form.name in _EMPTY and len(form.new) == 1 and not (self._transfers.digests or form.settings.deterministic)
        )

    def _made(self, first: int) -> list[int]:
        return list(takewhile(self._memory.buffers.__contains__, count(first)))

    def _run(self, call: Call) -> Any:
        form, memory = call.form, self._memory
        nbytes = form.new_bytes + sum(form.extents)
        memory.hold(call.buffers, form.new_bytes)
        self._leases.compute(nbytes)
        try:
            result = self._operators.run(call)
        except SpentError:
            raise
        except torch.OutOfMemoryError:
            pass  # not here, where the traceback keeps the failed call's tensors
        else:
            return self._admit(call, result) if form.asked else result
        memory.clear_device(call.buffers, form.new_bytes)
        self._leases.compute(nbytes)
        result = self._operators.run(call)
        return self._admit(call, result) if form.asked else result

    def _admit(self, call: Call, result: Any) -> Any:
        """Results whose size nobody knew can be counted only now."""
        try:
            self._memory.admit([*call.buffers, *(self._memory.buffers[n] for n in self._made(call.first))])
        except torch.OutOfMemoryError as error:
            raise SpentError(str(error)) from None
        return result

    def _wait(self) -> None:
        self._leases.settle()
        self._state.synchronize()

    def _usage(self) -> dict[str, Any]:
        self._leases.settle()
        return self._leases.usage()

    def _tally(self, told: object) -> None:
        self.tally |= tally_in(told)

    def _free(self, number: int) -> None:
        self._state.free(number)
        self._events.pop(number, None)

    def _grow(self, number: int, nbytes: int) -> None:
        with self._state.spoiling(number):
            buffer: Buffer = self._state.buffers([number])[0]
            before = buffer.nbytes
            self._memory.hold([buffer], max(0, nbytes - before))
            self._memory.grow(buffer, nbytes)
            buffer.bytes(before, buffer.nbytes - before).zero_()

    def _random(self, number: int, action: str, value: Any) -> None:
        generators = self._state.generators
        if number not in generators:
            generators[number] = torch.Generator(self._memory.device)
        if action == "seed":
            generators[number].manual_seed(value)
        elif action == "offset":
            generators[number].set_offset(value)
        else:
            state = generators[value].get_state() if action == "copy" else from_host_bytes(value).clone()
            generators[number].set_state(state)

    def _generator(self, number: int) -> tuple[int, bytes, int]:
        generator = self._state.generators[number]
        offset = generator.get_offset() if generator.device.type == "cuda" else 0
        return generator.initial_seed(), generator.get_state().numpy().tobytes(), offset

    def _event(self, number: int) -> None:
        if self._memory.device.type == "cuda":
            self._events[number] = torch.Event(self._memory.device, enable_timing=True)
            self._events[number].record()
        else:
            self._events[number] = time.perf_counter()

    def _elapsed(self, first: int, last: int) -> float:
        if not {first, last} <= self._events.keys():
            raise RuntimeError("an event was recorded on servers that have all been replaced since")
        start, end = self._events[first], self._events[last]
        if isinstance(start, float):
            return float(end - start) * 1000
        start.synchronize()
        end.synchronize()
        return float(start.elapsed_time(end))

    def _protect(self, threads: int, memory: int) -> None:
        self._memory.largest_call = min(self._memory.largest_call, memory)
        self._protection.begin(threads)
        self._transfers.digests = True
