"""The front's thread that hears the workers, keeps the schedule and tells them its orders."""

import selectors
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields, replace
from typing import Any

from loadprint.remote import wire
from loadprint.remote.server import control
from loadprint.remote.server.launcher import Worker
from loadprint.remote.server.schedule import Budget, Lane
from loadprint.remote.server.shares import Party
from loadprint.remote.server.usage import FAULT_KINDS, Usage, figures, tally_in

LONGEST_SILENCE = 120
"""Seconds for which one call may keep memory that another session waits for."""
_TICK_SECONDS = 0.004
_REPORTED = [one.name for one in fields(Usage) if one.default == 0]


class Member:
    def __init__(self, worker: Worker, usage: Usage) -> None:
        self.worker = worker
        self.usage = usage
        self.party = Party(usage.session, usage.tenant, usage.weight)
        self.gone = threading.Event()
        self.owned = self.room = 0
        self.outbox: dict[tuple[Any, ...], bytes] = {}

    def tell(self, kind: str, *values: Any) -> None:
        """A later order replaces an unsent one on the same subject, so a worker that reads nothing costs nothing."""
        subject = (kind, values[0]) if kind in (control.TURN, control.YIELD) else (kind,)
        self.outbox.pop(subject, None)
        self.outbox[subject] = wire.pack((kind, *values))

    def flush(self) -> None:
        with suppress(OSError):  # full, or it has ended, which reading will show
            for subject, message in list(self.outbox.items()):
                self.worker.control.send(message)
                del self.outbox[subject]


class Arbiter:
    def __init__(self, budget: int, swap_limit: int, fair: bool) -> None:
        self._lanes = [Lane(number, fair) for number in control.LANES]
        self._budget = Budget(budget, fair)
        self._swap_limit, self._fair = swap_limit, fair
        self._members: dict[Party, Member] = {}
        self._newcomers: dict[Party, threading.Event] = {}
        self._lock = threading.Lock()
        self._selector = selectors.EpollSelector()
        self._bell, rung = socket.socketpair()
        self._selector.register(rung, selectors.EVENT_READ)
        self._thread = threading.Thread(target=self._run, args=(rung,), name="arbiter", daemon=True)
        self._thread.start()

    def add(self, member: Member, rates: dict[str, float], seed: int) -> None:
        member.worker.control.setblocking(False)
        with self._lock:
            self._members[member.party] = member
            member.room = self._room(member)
            member.tell(control.BEGIN, self._budget.size, self._swap_limit, member.room, self._fair, rates, seed)
            member.flush()
            self._selector.register(member.worker.control, selectors.EVENT_READ, member)

    @contextmanager
    def making_room(self, newcomer: Party, nbytes: int) -> Iterator[None]:
        """Meanwhile `nbytes` of the tensors that are on the device now, or all of them, are kept in host memory."""
        with self._lock:
            granted = self._newcomers[newcomer] = threading.Event()
            resident = int(sum(member.usage.resident_bytes for member in self._members.values()))
            need = self._budget.size - max(0, resident - nbytes)
            self._budget.advance(time.monotonic())
            self._budget.ask(newcomer, need, need)
        try:
            self._bell.send(b".")
            granted.wait()
            yield
        finally:
            with self._lock:
                self._budget.leave(newcomer)
                del self._newcomers[newcomer]

    def stop(self) -> None:
        self._bell.close()
        self._thread.join()

    def _run(self, rung: socket.socket) -> None:
        resources: list[Lane | Budget] = [*self._lanes, self._budget]
        busy = False
        with self._selector, rung:
            while True:
                ready = [key.data for key, _ in self._selector.select(_TICK_SECONDS if busy else None)]
                if None in ready and not rung.recv(control.LARGEST):
                    return
                with self._lock:
                    now = time.monotonic()
                    for resource in resources:
                        resource.advance(now)
                    for member in filter(None, ready):
                        self._read(member)
                    for resource in resources:
                        for party, order in resource.decide():
                            if party in self._members:
                                self._members[party].tell(*order)
                            elif order[0] == control.GRANT:
                                self._newcomers[party].set()
                    busy = any(resource.waiting for resource in resources)
                    for member in self._members.values():
                        if self._budget.waiting:
                            self._end_if_stuck(member)
                        if member.outbox:
                            member.flush()
                            busy |= bool(member.outbox)

    def _end_if_stuck(self, member: Member) -> None:
        if self._budget.silent_for(member.party) > LONGEST_SILENCE and self._budget.holdings[member.party].demand[1]:
            self._fail(member, f"one call kept memory that others needed for over {LONGEST_SILENCE} s")

    def _fail(self, member: Member, reason: str) -> None:
        member.usage = replace(member.usage, failure=member.usage.failure or reason)
        member.worker.kill()

    def _read(self, member: Member) -> None:
        """A worker runs a client's calls, so it may have been made to say anything."""
        for _ in range(16):
            try:
                message = member.worker.control.recv(control.LARGEST)
            except BlockingIOError:
                return
            except ConnectionResetError:  # it left orders unread. Its last words are still to come.
                continue
            if not message:
                self._remove(member)
                return
            try:
                self._hear(member, wire.unpack(message))
            except (ValueError, TypeError, LookupError):
                self._fail(member, "its worker broke the protocol")

    def _hear(self, member: Member, message: Any) -> None:
        party = member.party
        match message:
            case control.ASK, int(lane), int(nbytes):
                self._lanes[lane].ask(party, nbytes)
            case control.DONE, int(lane):
                self._lanes[lane].give_back(party)
            case control.NEED, int(need), int(want):
                self._budget.ask(party, need, want)
            case control.RELEASE, int(nbytes) if nbytes >= 0:
                self._budget.release(party, nbytes)
            case control.REPORT, dict(told):
                self._note(member, told)
            case control.FAILED, str(reason):
                self._fail(member, reason[:500])
            case _:
                raise ValueError

    def _note(self, member: Member, told: dict[Any, Any]) -> None:
        before = member.usage
        faults, tally = figures(told.get("faults"), FAULT_KINDS), tally_in(told.get("tally"))
        usage = member.usage = replace(before, **figures(told, _REPORTED), faults=faults, tally=tally)
        self._budget.hear(member.party, int(usage.resident_bytes), usage.calls != before.calls)
        for lane, name in zip(self._lanes, ("upload_seconds", "compute_seconds", "download_seconds"), strict=True):
            lane.hear(member.party, getattr(usage, name) - getattr(before, name))
        member.owned = int(figures(told, ["owned"])["owned"])
        self._share_room(member.party.tenant)

    def _remove(self, member: Member) -> None:
        self._selector.unregister(member.worker.control)
        del self._members[member.party]
        for lane in self._lanes:
            lane.leave(member.party)
        self._budget.leave(member.party)
        self._share_room(member.party.tenant)
        member.gone.set()

    def _room(self, member: Member) -> int:
        kin = (one for one in self._members.values() if one.party.tenant == member.party.tenant and one is not member)
        return max(0, self._swap_limit - sum(one.owned for one in kin))

    def _share_room(self, tenant: str) -> None:
        for member in self._members.values():
            if member.party.tenant == tenant and (room := self._room(member)) != member.room:
                member.room = room
                member.tell(control.ROOM, room)
