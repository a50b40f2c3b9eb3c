"""No answer reaches the program before most members have given it."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import xxhash

from loadprint.remote import wire
from loadprint.remote.client.link import Link
from loadprint.remote.client.redundant.history import MOST_TRIES, History
from loadprint.remote.client.redundant.team import Answers, Member, Team
from loadprint.remote.client.redundant.votes import ballot, majority
from loadprint.remote.client.route import Answer, download_question, receive_download
from loadprint.remote.client.servers import Servers
from loadprint.remote.errors import CorruptionError

MOST_DOWNLOADS = 20
"""Of the same bytes, before their damage counts as lasting."""
_TOLD_EVERY = 2.0
_MOST_SAID = 5
_UNLIKE_BY_NATURE = (wire.ELAPSED, wire.USAGE)


class Redundant:
    def __init__(self, links: Sequence[Link], servers: Servers, index: int = 0) -> None:
        self.hello = links[0].hello | {key: min(link.hello[key] for link in links) for key in ("memory", "swap_limit")}
        self._team = Team(links, servers, index)
        self._history = History(self._team)
        self._sender = 0
        """Which member sends a download's bytes."""
        self._told = time.monotonic()
        self._said = 0
        self._team.tell()

    def send(self, entries: Sequence[bytes]) -> None:
        self._history.add(entries)
        self._team.send(entries)

    def pace(self) -> None:
        self._team.each(lambda member: member.link.mark())

    def rest(self) -> None:
        with self._stopping():
            self._regroup()
            if (largest := self._history.due()) is not None:
                self._check_state(largest)
        self._team.see_off()
        if time.monotonic() > self._told + _TOLD_EVERY:
            self._told = time.monotonic()
            self._team.tell()

    def ask(self, question: bytes, before: Sequence[bytes]) -> Answer:
        self._history.add(before)
        is_time = wire.unpack(question)[0] in _UNLIKE_BY_NATURE

        def poll(before: Sequence[bytes] = ()) -> Answers:
            answers = self._team.ask(question, before)
            given = [answer for answer in answers.values() if is_time and not answer[0]]
            return dict.fromkeys(answers, given[0]) if given else answers

        answers = poll(before)
        if is_time and not (first := next(iter(answers.values())))[0]:
            return first
        with self._stopping():
            return self._confirm(answers, poll, "an answer", {})

    def download(self, place: tuple[int, int], target: memoryview, before: Sequence[bytes]) -> Answer:
        with self._stopping():
            return self._download(place, target, before)

    def _download(self, place: tuple[int, int], target: memoryview, before: Sequence[bytes]) -> Answer:
        team, size = self._team, len(target)
        self._history.add(before)
        sender = team.members[0]

        def poll(before: Sequence[bytes] = ()) -> Answers:
            nonlocal sender
            sender = team.members[self._sender % len(team.members)]
            if sum(map(len, before)) > wire.INLINE:  # so that no member starts much later than another
                team.send(before)
                before = ()
            team.each(lambda m: m.link.send(wire.messages([*before, download_question(place, size, m is sender)])))
            return team.each(lambda m: receive_download(m.link, size, target if m is sender else None))

        for attempt in range(MOST_DOWNLOADS):
            answers: Answers = {}
            failure, digest = self._confirm(poll(() if attempt else before), poll, "a download", answers)
            if failure or xxhash.xxh3_128_digest(target) == digest:
                return failure, None
            if answers.get(sender) == (None, digest):
                sender.tally.mismatches += 1
                self._blame([sender], "a download arrived damaged, and is fetched again", computed=False)
            self._sender += 1
        names = " and ".join(dict.fromkeys(map(str, team.members)))
        raise CorruptionError(
            f"cuda:{team.index} has a lasting fault: a download arrived damaged {MOST_DOWNLOADS} times in a row, "
            f"from {names}, so no result is passed on"
        )

    def close(self) -> None:
        """A fault that no answer has shown still tells against its GPU."""
        try:
            if len(self._team.members) > 1:
                with self._stopping():
                    self._check_state()
        finally:
            if not self._team.stopped:
                self._team.close()

    @contextmanager
    def _stopping(self) -> Iterator[None]:
        """The program may catch the error and end as if all were well."""
        try:
            yield
        except CorruptionError:
            self._team.stopped = True
            self._team.say("STOPPED by a lasting fault. All its calls now fail.")
            self._team.close()
            raise

    def _regroup(self) -> None:
        while self._team.refill():
            with self._repairing():
                self._history.replay()

    def _confirm(self, answers: Answers, poll: Callable[[], Answers], what: str, last: Answers) -> Answer:
        """Two faults can end in one answer, such as NaN or an error. Where that may be, states must agree too."""
        history = self._history
        answer = self._agree(answers, poll, what, last)
        is_doubtful = len(self._team.members) > 1 and (answer[0] or history.could_mislead())
        largest = math.inf if is_doubtful else history.due()
        if largest is not None and (not self._check_state(largest) or answer[0]):
            answer = self._agree(poll(), poll, what, last)
        history.failure_verified &= not answer[0]
        return answer

    def _check_state(self, largest: float = math.inf) -> bool:
        """Whether it needed no repair."""
        history, team = self._history, self._team
        answers = history.snapshot(largest)
        if history.doubts(answers):
            with self._repairing():
                history.replay()
            if wrong := [member for member, answer in answers.items() if answer != (None, history.verified)]:
                for member in answers:
                    member.tally.checks += 1
                    member.tally.mismatches += 1
                self._blame(wrong, "a call failed that passes when it is replayed, which is now repaired")
            return False
        if len(majority(answers)) == len(answers) and not team.is_short and history.commit(answers):
            if any(digest for _, digest in answers.values()):
                team.count(answers)
            return True
        failure, _ = self._agree(answers, partial(history.snapshot, largest), "their state")
        if failure:
            raise CorruptionError(f"cuda:{team.index} cannot keep a verified copy of its state: {failure[1]}")
        return False

    def _agree(self, answers: Answers, poll: Callable[[], Answers], what: str, last: Answers | None = None) -> Answer:
        """The answer of the majority, after whatever repair it takes. `last` gets the answers that decided."""
        team, history = self._team, self._history
        rounds: list[Answers] = []
        while True:
            cramped = team.shed(answers)
            if has_joined := team.refill():  # the newcomer must have its say
                with self._repairing():
                    history.replay()
            if has_joined or cramped:
                answers = poll()
                continue
            winners = majority(answers)
            if not team.count(answers):
                rounds.append(answers)
                history.mismatched()
            if winners:
                break
            if len(rounds) % MOST_TRIES == 0:
                history.break_tie(rounds[-MOST_TRIES:], what)
            with self._repairing():
                history.replay()
            answers = poll()
        right = answers[winners[0]]
        if last is not None:
            last.update(answers)
        if len(winners) < len(answers):
            with self._repairing():
                state = history.snapshot()
                # A wrong state is outvoted when the right one is committed.
                history.outvote([member for member in majority(state) if member not in winners])
                if team.is_short or not history.commit(state):
                    history.replay()
        if rounds and len(answers) > 1:  # a lone survivor's word proves nothing against the lost
            wrong = [member for one in rounds for member in one if ballot(one[member]) != ballot(right)]
            self._blame(wrong, f"its members disagreed on {what}, which is now repaired")
        return right

    @contextmanager
    def _repairing(self) -> Iterator[None]:
        members = list(self._team.members)
        began, snapshots = time.monotonic(), [member.tally.check_seconds for member in members]
        try:
            yield
        finally:
            for member, seconds in zip(members, snapshots, strict=True):
                member.tally.check_seconds = seconds  # a repair's snapshots count once
                member.tally.replay_seconds += time.monotonic() - began

    def _blame(self, wrong: Sequence[Member], event: str, computed: bool = True) -> None:
        for member in wrong:
            member.tally.faults += 1
            member.erred |= computed
        self._said += 1
        if self._said <= _MOST_SAID:
            more = " Later ones are only counted." if self._said == _MOST_SAID else ""
            self._team.say(f"{event}. At fault: {' and '.join(map(str, dict.fromkeys(wrong)))}.{more}")
        self._team.tell()
