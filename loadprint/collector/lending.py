"""What a job tells its recorder of lent GPUs: a program of its members, and a server of its tenants."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from loadprint.collector.folder import RunFolder
from loadprint.collector.uplink import Uplink
from loadprint.core.lending import MOST_TENANTS, TALLIED, Member, Served, Server
from loadprint.core.run import check_types

_MOST_MEMBERS = 1024
_MOST_SENDERS = 16_384  # each member of each process

_Key = tuple[int, str, int]
"""A GPU, a server's address, and which of that GPU's sessions with it."""
_Process = tuple[int, ...]


class Lending:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._remote = folder.run.remote
        self._members: dict[_Key, Member] = {}
        self._last: dict[tuple[_Process, _Key], Member] = {}  # least recently heard first
        self._unprotected: dict[int, set[_Process]] = defaultdict(set)
        self._stopped: set[int] = set()
        self._server: Server | None = None
        self._tenants: dict[str, Served] = {}
        self._uplink = Uplink()
        self._changed = False

    def take(self, message: dict[str, Any]) -> None:
        """Raises ValueError, KeyError or TypeError if it is malformed."""
        if "server" in message:
            server = Server(**message["server"])
            check_types(server, Server)
            self._server = server
        elif "served" in message:
            tenant = Served(**message["served"])
            check_types(tenant, Served)
            if tenant.tenant in self._tenants or len(self._tenants) <= MOST_TENANTS:
                self._tenants[tenant.tenant] = tenant
        elif "member" in message:
            told = Member(**message["member"])
            check_types(told, Member)
            sender, key = tuple(map(int, message["process"])), (told.gpu, told.server, int(message["twin"]))
            if key in self._members or len(self._members) < _MOST_MEMBERS:
                more = self._add(sender, key, told)
                if message["private"] and message["forward"]:  # any other server exports its own
                    self._uplink.add_tally(told.uuid or "cpu", more | {"alone": int(not (told.protected or told.lost))})
        else:
            self._remote |= bool(message["remote"])
        self._changed = True

    def _add(self, sender: _Process, key: _Key, told: Member) -> dict[str, float]:
        """Gives what is new."""
        self._remote = True
        nothing = Member(told.gpu, told.server)
        before, total = self._last.pop((sender, key), nothing), self._members.get(key, nothing)
        more = {name: max(0, getattr(told, name) - getattr(before, name)) for name in TALLIED}
        sums = {name: getattr(total, name) + amount for name, amount in more.items()}
        self._members[key] = replace(told, lost=told.lost or total.lost, **sums)
        self._last[sender, key] = told
        if len(self._last) > _MOST_SENDERS:
            del self._last[next(iter(self._last))]
        (self._unprotected[told.gpu].discard if told.protected else self._unprotected[told.gpu].add)(sender)
        if told.stopped:
            self._stopped.add(told.gpu)
        return more

    def save(self) -> None:
        self._uplink.send()
        if self._changed:
            self._changed = False
            with self._folder.changing() as run:
                members = sorted(self._members.values(), key=lambda member: member.gpu)
                run.members = [
                    replace(member, protected=not self._unprotected[member.gpu], stopped=member.gpu in self._stopped)
                    for member in members
                ]
                run.server = self._server and replace(self._server, tenants=list(self._tenants.values()))
                run.remote = self._remote
