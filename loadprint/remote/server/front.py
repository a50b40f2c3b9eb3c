"""The gRPC server. It reads no calls: it passes each session's messages to that session's worker."""

import re
import socket
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain, count
from typing import Any

import grpc
import psutil

from loadprint.core.errors import LoadprintError
from loadprint.core.units import counted, size
from loadprint.remote import wire
from loadprint.remote.server import heap, relay
from loadprint.remote.server.arbiter import Arbiter, Member
from loadprint.remote.server.launcher import FullDeviceError, Launcher, Worker
from loadprint.remote.server.options import Options
from loadprint.remote.server.pipe import Pipe
from loadprint.remote.server.shares import Party
from loadprint.remote.server.usage import Usage

Admit = Callable[[Mapping[str, str | bytes]], tuple[str, float]]
"""From a session's gRPC metadata to its tenant's name and weight. PermissionError's message goes to the client."""

_HELLO = wire.pack((wire.HELLO, wire.PROTOCOL))
_CONTEXT_ROOM = 2 << 30
_LAST_WORDS_SECONDS = 2
_REMEMBERED = 1000
_SPARE_THREADS = 8  # to answer knocks and to refuse
_GRPC = (
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", wire.LARGEST_MESSAGE),
    ("grpc.http2.max_frame_size", wire.CHUNK),
    ("grpc.http2.lookahead_bytes", 4 * wire.CHUNK),
    ("grpc.http2.max_ping_strikes", 0),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
)


def budget_of(options: Options, free: int, total: int) -> int:
    if options.memory_limit is not None:
        if options.memory_limit > total:
            raise LoadprintError(
                f"the memory limit is {size(options.memory_limit)}, and {options.device} has {size(total)}"
            )
        return options.memory_limit
    # A CPU's swapped tensors lie in the same memory. On a card, each session has a context and kernels' workspaces.
    kept = free // 2 if options.device == "cpu" else min(free // 4, max(free // 10, 2 << 30))
    return int((free - kept) * options.memory_share)


class Server:
    """`began` and `ended` are called on the session's own threads, once each."""

    def __init__(
        self,
        options: Options,
        admit: Admit,
        credentials: grpc.ServerCredentials | None = None,
        began: Callable[[Usage], None] = lambda _: None,
        ended: Callable[[Usage], None] = lambda _: None,
    ) -> None:
        self.options = options
        self.facts: dict[str, Any] = {}
        """Once started: the device's `name` and `uuid` (None for a CPU), and the budget, `memory`."""
        self._admit, self._credentials, self._began, self._ended = admit, credentials, began, ended
        self._numbers = count(1)
        self._changed = threading.Condition()
        self._places: Counter[str] = Counter()
        self._live: dict[int, Member] = {}
        self._past: deque[Usage] = deque(maxlen=_REMEMBERED)
        self._running = ExitStack()

    def start(self) -> str:
        """Gives the address that it listens on. Raises LoadprintError."""
        options = self.options
        if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", options.device):
            raise LoadprintError(f"the device must be cpu or cuda:N, not {options.device!r}")
        heap.keep_freed_memory(64 * wire.CHUNK)
        server, port = self._bind()
        with ExitStack() as running:
            self._launcher = Launcher(options.device)
            running.callback(self._launcher.close)
            facts = self._launcher.facts()
            budget = budget_of(options, facts["free"], facts["memory"])
            self.facts = {"name": facts["name"], "uuid": facts["uuid"], "memory": budget}
            swap_limit = options.swap_limit or budget + psutil.virtual_memory().total // 4
            self._arbiter = Arbiter(budget, swap_limit, options.schedule == "fair")
            running.callback(self._arbiter.stop)
            server.start()
            running.callback(self._end_sessions, server)
            self._running = running.pop_all()
        return f"{options.listen.rpartition(':')[0]}:{port}"

    def stop(self) -> None:
        """Ends every session, and returns once `ended` has been called for each."""
        self._running.close()

    def usage(self) -> list[Usage]:
        """Of the live sessions, under a second old, and of the last thousand that ended. Any thread may ask."""
        with self._changed:
            return [*self._past, *(member.usage for member in self._live.values())]

    def _bind(self) -> tuple[grpc.Server, int]:
        service, session = wire.METHOD[1:].split("/")
        methods: dict[str, Any] = {
            session: grpc.stream_stream_rpc_method_handler(self._session),
            wire.KNOCK.rpartition("/")[2]: grpc.unary_unary_rpc_method_handler(self._knock),
        }
        threads = ThreadPoolExecutor(self.options.most_sessions + _SPARE_THREADS, "session")
        server = grpc.server(threads, [grpc.method_handlers_generic_handler(service, methods)], options=_GRPC)
        listen, credentials = self.options.listen, self._credentials
        try:
            port = server.add_secure_port(listen, credentials) if credentials else server.add_insecure_port(listen)
        except RuntimeError:
            raise LoadprintError(f"cannot listen on {listen}: it is in use, or not this host's") from None
        return server, port

    def _end_sessions(self, server: grpc.Server) -> None:
        server.stop(None).wait()
        with self._changed:
            self._changed.wait_for(lambda: not self._places)

    def _tenant(self, context: grpc.ServicerContext) -> tuple[str, float]:
        try:
            return self._admit(dict(context.invocation_metadata()))
        except PermissionError as error:
            context.abort(grpc.StatusCode.UNAUTHENTICATED, str(error))

    def _knock(self, _: bytes, context: grpc.ServicerContext) -> bytes:
        self._tenant(context)
        return b""

    def _take_place(self, tenant: str, context: grpc.ServicerContext) -> None:
        most, each = self.options.most_sessions, self.options.most_sessions_per_tenant
        with self._changed:
            if self._places[tenant] >= each:
                refusal = f"this tenant already has {counted(each, 'session')}, and may have no more"
            elif self._places.total() >= most:
                refusal = f"it is full, with {counted(most, 'session')}: try later, or raise its --max-sessions"
            else:
                self._places[tenant] += 1
                return
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, refusal)

    def _leave_place(self, tenant: str) -> None:
        with self._changed:
            self._places -= Counter([tenant])
            self._changed.notify_all()

    def _worker_for(self, newcomer: Party) -> Worker:
        """A CUDA context lies outside the budget, so the others' tensors may have left it no room."""
        with suppress(FullDeviceError):
            return self._launcher.take()
        with suppress(FullDeviceError), self._arbiter.making_room(newcomer, _CONTEXT_ROOM):
            return self._launcher.take()
        with self._arbiter.making_room(newcomer, self.facts["memory"]):
            return self._launcher.take()

    def _session(self, requests: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        tenant, weight = self._tenant(context)
        self._take_place(tenant, context)
        with ExitStack() as held:
            held.callback(self._leave_place, tenant)
            if next(requests, None) != _HELLO:
                advice = "use one version of loadprint on both machines"
                context.abort(grpc.StatusCode.FAILED_PRECONDITION, f"it speaks protocol {wire.PROTOCOL}: {advice}")
            number = next(self._numbers)
            try:
                worker = self._worker_for(Party(number, tenant, weight))
            except LoadprintError as error:
                context.abort(grpc.StatusCode.UNAVAILABLE, str(error))
            member = Member(worker, Usage(number, tenant, weight, time.time()))
            self._arbiter.add(member, dict(self.options.fault_rates), self.options.fault_seed + number - 1)
            with self._changed:
                self._live[number] = member
            held.callback(self._end, member)
            self._began(member.usage)
            pipe, left, over = Pipe(worker.calls), threading.Event(), threading.Event()

            def hang_up() -> None:
                left.set()
                with suppress(OSError):
                    worker.calls.shutdown(socket.SHUT_RDWR)
                over.set()

            def pass_on(held: ExitStack) -> None:
                with held:
                    with suppress(grpc.RpcError, OSError):
                        relay.to_worker(chain([_HELLO], requests), pipe)
                        left.set()
                        worker.calls.shutdown(socket.SHUT_WR)
                    over.wait()

            if not context.add_callback(hang_up):
                hang_up()
            # gRPC may never resume this generator, so another thread ends the session.
            threading.Thread(target=pass_on, args=[held.pop_all()], daemon=True).start()
        with suppress(EOFError, OSError):
            yield from relay.from_worker(pipe)
        died = None if left.is_set() else "its worker process died"
        member.gone.wait(_LAST_WORDS_SECONDS)
        if failure := member.usage.failure or died:
            member.usage = replace(member.usage, failure=failure)
            context.abort(grpc.StatusCode.ABORTED, f"the session has ended: {failure}")

    def _end(self, member: Member) -> None:
        member.gone.wait(_LAST_WORDS_SECONDS)
        member.worker.kill()
        member.gone.wait()
        member.worker.end()
        usage = replace(member.usage, ended=time.time(), resident_bytes=0, swapped_bytes=0)
        with self._changed:
            del self._live[usage.session]
            self._past.append(usage)
        self._ended(usage)
