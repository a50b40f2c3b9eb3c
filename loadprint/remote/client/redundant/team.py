"""The servers of one redundant GPU, as they are lost and replaced."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field

from loadprint.core.units import printable
from loadprint.remote import wire
from loadprint.remote.client import telling
from loadprint.remote.client.link import Link
from loadprint.remote.client.redundant.votes import majority
from loadprint.remote.client.redundant.watch import Watch
from loadprint.remote.client.route import Answer
from loadprint.remote.client.servers import Servers
from loadprint.remote.errors import CorruptionError, LostError, RemoteError, lacks_memory
from loadprint.remote.tally import Tally

_MOST_RETURNS = 3
"""In a row. A flipped index can ruin a member's CUDA context, and its server then gives it a new one."""
WAIT = wire.pack((wire.WAIT,))
_RESTORE = wire.pack((wire.RESTORE,))


@dataclass(eq=False)
class Member:
    link: Link
    tally: Tally = field(default_factory=Tally)
    strikes: int = 0
    """Times outvoted since all last agreed on a snapshot."""
    returns: int = 0
    """After a lost session, since it last had a part in verifying a call."""
    erred: bool = False
    """It has computed something wrong. Damaged downloads do not count: a digest finds those without a peer."""

    def __str__(self) -> str:
        hello = self.link.hello
        return f"{self.link.address} ({', '.join(filter(None, (hello['name'], hello['uuid'])))})"


Answers = dict[Member, Answer]


def _unlike(one: Link, other: Link) -> str | None:
    kinds = [f"{link.hello['kind']} with PyTorch {link.hello['torch']}" for link in (one, other)]
    if kinds[0] == kinds[1]:
        return None
    return (
        f"{one.address} is {kinds[0]}, and {other.address} is {kinds[1]}. Unlike devices and builds pick other kernels "
        "and round differently, so their results cannot be compared bit by bit"
    )


def _hang_up(member: Member) -> None:
    with suppress(LostError):  # so that it has read its tally
        member.link.send([wire.pack((wire.MARK,))])
        member.link.answer()
    member.link.close()


class Team:
    def __init__(self, links: Sequence[Link], servers: Servers, index: int) -> None:
        if reason := next(filter(None, (_unlike(links[0], link) for link in links)), None):
            raise RemoteError(f"cuda:{index} cannot be redundant: {reason}")
        self.index = index
        self.members = [Member(link) for link in links]
        self.disputed = False
        """The members have differed, and no replay has settled it yet."""
        self.stopped = False
        """By a lasting fault."""
        self._dismissed: list[Member] = []
        self._everyone = list(self.members)
        self._is_doubled = False
        self._watch = Watch(self.say)
        self._lost: list[tuple[Member, str, bool]] = []
        self._servers = servers
        self._threads = min(link.hello["threads"] for link in links)
        self._protect = wire.pack((wire.PROTECT, self._threads, min(link.hello["memory"] for link in links)))
        for link in links:
            self._begin(link)

    def _begin(self, link: Link) -> None:
        """Waits for the outcome, since a restore would wipe out the error of a server that could not do it."""
        link.send([self._protect, WAIT])
        if failure := link.answer()[0]:
            raise RemoteError(f"the GPU server {link.address} cannot be a member: {failure[1]}")

    def say(self, message: str) -> None:
        with suppress(OSError):
            os.write(2, f"loadprint: cuda:{self.index}: {printable(message)}\n".encode())

    def each(self, action: Callable[[Member], Answer | None], members: Iterable[Member] = ()) -> Answers:
        """The answers of those that are still there. By default all are asked."""
        answers = {}
        for member in [member for member in members or self.members if member in self.members]:
            try:
                self._watch.awaited = (member,)
                answers[member] = action(member) or (None, None)
            except LostError as error:
                self.drop(member, str(error), may_return=True)
            finally:
                self._watch.awaited = None
        return answers

    def send(self, entries: Iterable[bytes], members: Iterable[Member] = ()) -> None:
        for message in wire.messages(entries):
            self.each(lambda member: member.link.send([message]), members)  # noqa: B023 (called at once)

    def ask(self, question: bytes, before: Sequence[bytes] = ()) -> Answers:
        self.send([*before, question])
        return self.each(lambda member: member.link.answer())

    def count(self, answers: Answers) -> bool:
        """Whether all agree. With one answer, nothing was checked."""
        agreed = len(majority(answers)) == len(answers)
        for member in answers if len(answers) > 1 else ():
            member.tally.checks += 1
            member.tally.mismatches += not agreed
        return agreed

    def shed(self, answers: Answers) -> list[Member]:
        """Drops those that ran out of memory where another did not. That is no wrong result, and it may pass."""
        if all(failure for failure, _ in answers.values()):
            return []
        cramped = [member for member, (failure, _) in answers.items() if lacks_memory(failure)]
        for member in cramped:
            said = answers[member][0][1].partition("\n")[0].rstrip(".")
            self.drop(member, f"{member} has less room than the others ({said})", may_return=True)
        return cramped

    def dismiss(self, member: Member, reason: str) -> None:
        """Its session lasts until `see_off`, as its server must yet learn of the faults for which it goes."""
        self._dismissed.append(member)
        self.drop(member, reason)

    def see_off(self) -> None:
        if self._dismissed:
            self.tell()
        while self._dismissed:
            _hang_up(self._dismissed.pop())

    def drop(self, member: Member, reason: str, may_return: bool = False) -> None:
        if member in self.members:
            if member not in self._dismissed:
                member.link.close()
            self.members.remove(member)
            self._lost.append((member, reason, may_return))
        if not self.members:
            self.tell()
            raise LostError(f"cuda:{self.index} has lost all its servers, last {reason}")

    @property
    def is_short(self) -> bool:
        """Whether a member is gone, and `refill` has yet to see to it."""
        return bool(self._lost)

    def refill(self) -> bool:
        """Whether anyone has joined. They hold nothing until `restore`."""
        joined, was_short = False, self.is_short
        while self._lost:
            member, reason, may_return = self._lost.pop(0)
            member.returns += 1
            if may_return and member.returns <= _MOST_RETURNS and (link := self._call(member.link.address, False)):
                member.link = link
                self.members.append(member)
                outcome = "It has a new session"
            elif spare := self.add_spare():
                outcome = f"The spare {spare} takes its place"
            else:
                joined |= self._do_without(reason)
                continue
            self.say(f"lost a member: {reason}. {outcome}.")
            joined = True
        if was_short:  # not before, when those about to return would count as lost
            self.tell()
        return joined

    def _do_without(self, reason: str) -> bool:
        """Whether the last member got a second session. One that is known to err is never left to itself."""
        last, left = self.members[0], len(self.members) + len(self._lost)
        outcome = f"Going on with {left} members" if left > 1 else "THIS GPU IS NO LONGER PROTECTED"
        link = None
        if left == 1 and (last.erred or self.disputed) and not self._is_doubled:
            self._is_doubled, link = True, self._call(last.link.address, False)
        if link:
            self._join(link).erred = last.erred
            record = "has been wrong before" if last.erred else "had just disagreed with it"
            outcome += f" against a lasting defect. {last} {record}, so it now computes everything twice"
        elif left == 1 and last.erred:
            self.tell()
            raise CorruptionError(
                f"cuda:{self.index} has lost a member: {reason}. That leaves only {last}, which has given wrong "
                "results and cannot be checked, so no result is passed on"
            )
        self.say(f"WARNING: lost a member: {reason}. {outcome}.")
        return link is not None

    def add_spare(self) -> Member | None:
        while True:
            try:
                address = self._servers.spares.pop(0)  # the threads of other GPUs take from the same list
            except IndexError:
                return None
            if link := self._call(address, True):
                return self._join(link)

    def _join(self, link: Link) -> Member:
        self.members.append(member := Member(link))
        self._everyone.append(member)
        return member

    def _call(self, address: str, is_spare: bool) -> Link | None:
        link = None
        try:
            link = Link(address, self._servers)
            self._begin(link.greet())
            reason = _unlike(self._everyone[0].link, link)
            if link.hello["threads"] < self._threads:
                reason = f"it has fewer CPU threads than the members' {self._threads}, so its sums would differ"
        except RemoteError as error:
            reason = str(error)
        if reason is None:
            return link
        if link is not None:
            link.close()
        if is_spare:
            self.say(f"cannot use the spare {address}: {reason}")
        return None

    def restore(self, verified: bytes) -> None:
        """Back to the verified snapshot. Whoever lacks it, or finds it damaged, gets another member's."""
        answers = self.ask(_RESTORE)
        whole = [member for member, answer in answers.items() if answer == (None, verified)]
        if not whole:
            raise CorruptionError(f"cuda:{self.index}: no member has the last verified state any more")
        self.copy(whole, [member for member in answers if member not in whole], verified)

    def copy(self, sources: Sequence[Member], targets: Sequence[Member], verified: bytes) -> None:
        for target in targets:
            if not any(self._copy(source, target) == (None, verified) for source in sources if source in self.members):
                self.drop(target, f"{target} could not take over the verified state")

    def _copy(self, source: Member, target: Member) -> Answer | None:
        def relay(source: Member) -> None:
            source.link.send([wire.pack((wire.EXPORT,))])
            header, chunks = source.link.answer()[1]
            self.send([wire.pack((wire.IMPORT, header, chunks))], [target])
            for _ in range(chunks):
                self.send([source.link.receive()], [target])
            source.link.answer()

        def take_over(target: Member) -> Answer:
            target.link.answer()
            target.link.send([_RESTORE])
            return target.link.answer()

        if not self.each(relay, [source]):
            self.drop(target, f"{target} was left with half of a snapshot", may_return=True)
        return self.each(take_over, [target]).get(target) if target in self.members else None

    def tell(self) -> None:
        """Each server exports its own tally, and the program's run gets them all."""
        for member in self._everyone:
            member.tally.members = len(self.members)
        for member in (*self.members, *self._dismissed):
            with suppress(LostError):  # the next call finds out
                member.link.send([wire.pack((wire.TALLY, asdict(member.tally)))])
        listed = [(m.link.address, m.link.hello, m.tally, m not in self.members) for m in self._everyone]
        telling.tallied(self.index, listed, self.stopped)

    def close(self) -> None:
        self.tell()
        for member in (*self.members, *self._dismissed):
            _hang_up(member)
