"""The last verified snapshot and the calls since: all that is needed to compute the present state again."""

import math
import time
from collections.abc import Sequence

from loadprint.remote import wire
from loadprint.remote.client.redundant.cadence import Cadence
from loadprint.remote.client.redundant.team import WAIT, Answers, Member, Team
from loadprint.remote.client.redundant.votes import majority, wavering
from loadprint.remote.errors import CorruptionError

MOST_TRIES = 5
"""Of one call, before its fault counts as lasting."""
MOST_STRIKES = 8
_COMMIT = wire.pack((wire.COMMIT,))


def _what(entry: bytes) -> tuple[str, bool]:
    """Its name, and whether it is an operator."""
    kind, *arguments = (wire.UPLOAD,) if wire.is_chunk(entry) else wire.unpack(entry)
    if kind == wire.OPERATE:
        return str(wire.unpack(arguments[0])[0]), True
    return "an upload" if kind == wire.UPLOAD else "a call", False


def _lasting(team: Team, rounds: Sequence[Answers], what: str, is_operator: bool) -> CorruptionError:
    suspects, names = wavering(rounds), " and ".join(map(str, rounds[-1]))
    if is_operator and len(suspects) == len(rounds[-1]):
        suspects = []
        verdict = f"{names} each contradict themselves: all are faulty, or the operator itself may not be deterministic"
    elif len(suspects) > 1:
        verdict = f"The suspects are {' and '.join(map(str, suspects))}, which do not agree with themselves"
    elif suspects:
        verdict = f"The suspect is {suspects[0]}, which does not agree with itself"
    else:
        verdict = f"{names} each repeat their own result, so only one more member can tell which is wrong"
    for member in suspects:
        member.tally.faults += 1
    team.tell()
    # A snapshot's digest does not say that a call has failed on one member alone, as for lack of memory.
    last = team.ask(WAIT) | {member: answer for member, answer in rounds[-1].items() if answer[0]}
    failures = "".join(f" {member} says: {failure[1]}" for member, (failure, _) in last.items() if failure)
    return CorruptionError(
        f"cuda:{team.index} has a lasting fault: its members disagreed on {what} {len(rounds)} times in a row, "
        f"so no result is passed on. {verdict}.{failures}"
    )


class History:
    def __init__(self, team: Team) -> None:
        self._team = team
        self._log: list[bytes] = []
        self._logged = 0
        self._cadence = Cadence()
        self.verified: bytes = next(iter(team.ask(wire.pack((wire.RESTORE,))).values()))[1]
        self._cost = (0.0, 0)
        self._failed: set[bytes] = set()
        """Those digests of the last snapshot in which a call has failed."""
        self.failure_verified = False
        """The verified snapshot has an error that the program is yet to get."""

    def add(self, entries: Sequence[bytes]) -> None:
        if len(self._team.members) > 1 or self._team.is_short:
            self._log += entries
            self._logged += sum(map(len, entries))
        elif self._log:  # with nobody to disagree with, there will be no replay
            self._log, self._logged = [], 0

    def due(self) -> float | None:
        """The size up to which a snapshot is worth taking now, if any is."""
        return self._cadence.largest(time.monotonic(), len(self._log), self._logged)

    def could_mislead(self) -> bool:
        """Whether enough members to win a vote may each have a fault of their own in the log."""
        members = self._team.members
        most_err = 2 * sum(member.erred for member in members) > len(members)
        return most_err and self._cadence.may_hide_fault(len(self._log))

    def snapshot(self, largest: float = math.inf) -> Answers:
        """Each member's digest of its whole state, or None if that is too large."""
        answers = self._team.ask(wire.pack((wire.SNAPSHOT, largest)))
        self._failed = set()
        for member, (failure, value) in answers.items():
            if not failure:
                digest, seconds, size, has_failed = value
                self._failed |= {digest} if has_failed else set()
                member.tally.check_seconds += seconds
                self._cost = (seconds, size)
                answers[member] = (None, digest)
        if self._failed and len(majority(answers)) < len(answers):
            for member in self._team.shed(self._team.ask(WAIT)):
                del answers[member]
        return answers

    def doubts(self, answers: Answers, calls: int | None = None) -> bool:
        """Unlike faults, such as two flipped indices, can fail a call alike, and leave no trace of themselves.

        So a failure is the program's own only once it is narrowed down to one call on a verified state.
        """
        winners = majority(answers)
        is_new = bool(winners) and answers[winners[0]][1] in self._failed and not self.failure_verified
        return is_new and len(self._log[:calls]) > 1 and len(answers) > 1

    def commit(self, answers: Answers, calls: int | None = None) -> bool:
        """If most agree on a snapshot, it replaces the log's first calls, and the state of those who do not."""
        team = self._team
        winners = majority(answers)
        if not winners or answers[winners[0]][0] or self.doubts(answers, calls):
            return False
        if (digest := answers[winners[0]][1]) is None:
            self._cadence.refused()
            return True
        team.send([_COMMIT], winners)
        self.verified, self.failure_verified = digest, digest in self._failed
        done, self._log = self._log[:calls], self._log[len(self._log) if calls is None else calls :]
        team.disputed &= bool(self._log)
        losers = [member for member in answers if member not in winners]
        for winner in winners if done else ():  # only with progress, or one that a question kills comes back for ever
            winner.returns = 0
            winner.strikes *= bool(losers)
        self._logged -= sum(map(len, done))
        self._cadence.taken(time.monotonic(), len(done), *self._cost)
        self.outvote(losers)
        team.copy(winners, [loser for loser in losers if loser in team.members], digest)
        return True

    def outvote(self, losers: Sequence[Member]) -> None:
        for loser in losers:
            loser.erred = True
            loser.strikes += 1
            if loser.strikes >= MOST_STRIKES:
                self._team.dismiss(loser, f"{loser} has a lasting fault, as the others keep outvoting it")

    def mismatched(self) -> None:
        self._team.disputed = True
        self._cadence.mismatched(len(self._log))

    def replay(self) -> None:
        """Until the members agree on the state at the end of the log.

        A stretch on which they disagree again is halved. So frequent faults cannot keep a long log from ever passing,
        and a lasting one is narrowed down to one call.
        """
        team, span = self._team, len(self._log)
        rounds: list[Answers] = []
        passed = False
        while True:
            if team.refill() or not passed:
                team.restore(self.verified)
            span = min(span, len(self._log))
            team.send(self._log[:span])
            answers = self.snapshot()
            team.disputed |= not team.count(answers)
            for member in answers:
                member.tally.replays += 1
                member.tally.replayed_calls += span
            if team.is_short:
                passed = False
            elif passed := self.commit(answers, span):
                for loser in answers.keys() - majority(answers):
                    loser.tally.faults += 1
                if not self._log:
                    return
                span, rounds = span + span // 2 + 1, []
            elif span > 1:
                span //= 2
            else:
                rounds.append(answers)
                if len(rounds) >= MOST_TRIES:
                    self.break_tie(rounds, *(_what(self._log[0]) if self._log else ("their state", False)))
                    rounds = []

    def break_tie(self, rounds: Sequence[Answers], what: str, is_operator: bool = False) -> None:
        """A spare's vote decides, and whoever it decides against is out."""
        team = self._team
        quarrelling = list(team.members)
        if len(quarrelling) > 2 or not (spare := team.add_spare()):
            raise _lasting(team, rounds, what, is_operator)
        team.say(f"its members keep disagreeing, so the spare {spare} joins them to decide.")
        for member in quarrelling:
            member.strikes = MOST_STRIKES - 1
