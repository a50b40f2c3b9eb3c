from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loadprint.remote.server import control
from loadprint.remote.server.control import Demand
from loadprint.remote.server.schedule import SILENCE, Budget, Lane
from loadprint.remote.server.shares import Party

TICK, SIZE = 0.004, 1 << 30
quick = settings(max_examples=25, deadline=None, derandomize=True)


@quick
@given(st.lists(st.tuples(st.integers(1, 4), st.integers(1, 3)), min_size=2, max_size=4))
def test_greedy_tenants_get_time_by_weight_however_many_sessions_they_have(tenants):
    lane, had = Lane(0, fair=True), Counter()
    for name, (weight, sessions) in enumerate(tenants):
        for session in range(sessions):
            lane.ask(Party(10 * name + session, name, weight))
    for tick in range(2500):
        lane.advance(tick * TICK)
        orders = list(lane.decide())
        had[lane.holder] += 1
        for party, order in orders:
            if order == (control.YIELD, 0, Demand.NOW):
                lane.advance((tick + 1) * TICK)
                lane.ask(party)
    assert len(had) == sum(sessions for _, sessions in tenants)
    for name, (weight, _) in enumerate(tenants):
        share = sum(ticks for party, ticks in had.items() if party.tenant == name) / had.total()
        assert share == pytest.approx(weight / sum(weight for weight, _ in tenants), abs=0.05)


@pytest.mark.parametrize(("waiting", "least", "most"), [([256 << 20], 0.5, 0.51), ([256 << 20, 1 << 20], 0, 0.03)])
def test_a_large_transfer_gives_way_soon_only_to_a_small_one(waiting, least, most):
    lane = Lane(0, fair=True)
    for number, nbytes in enumerate([1 << 30, *waiting]):
        lane.ask(Party(number, str(number), 1), nbytes)
    for tick in range(1000):
        lane.advance(tick * TICK)
        if any(order == (control.YIELD, 0, Demand.NOW) for _, order in lane.decide()):
            break
    assert least <= tick * TICK <= most


def uploading(tenants, rate=2e9, ticks=10_000):
    """The share of the time for which each uploads. A tenant is its weight, its MiB, and its pause after each."""
    lane, had = Lane(0, fair=True), Counter()
    habits = {Party(n, str(n), weight): (mib << 20, pause) for n, (weight, mib, pause) in enumerate(tenants)}
    left, back = Counter(), dict.fromkeys(habits, 0)
    for now in (tick * TICK for tick in range(ticks)):
        lane.advance(now)
        for party, (nbytes, _) in habits.items():
            if left[party] <= 0 and now >= back[party]:
                left[party] = nbytes
            if left[party] > 0 and party != lane.holder and party not in lane.waiting:
                lane.ask(party, left[party])
        while due := [party for party, order in lane.decide() if order == (control.YIELD, 0, Demand.NOW)]:
            lane.ask(due[0], left[due[0]])
        if holder := lane.holder:
            had[holder] += 1
            left[holder] -= rate * TICK
            lane.hear(holder, TICK)
            if left[holder] <= 0 and (pause := habits[holder][1]):
                back[holder] = now + pause
                lane.give_back(holder)
    return [had[party] / ticks for party in habits]


@pytest.mark.parametrize("mib", [16, 64, 256, 1024])
@pytest.mark.parametrize("weight", [1, 3])
@pytest.mark.parametrize(("other_mib", "other_pause"), [(64, 0.008), (256, 0), (2048, 0.008)])
def test_long_turns_keep_to_the_shares(mib, weight, other_mib, other_pause):
    share, _ = uploading([(weight, mib, mib / 16000), (1, other_mib, other_pause)])
    assert share == pytest.approx(weight / (weight + 1), abs=0.08)


@pytest.mark.parametrize("rate", [1.2e9, 2e9])
def test_equal_tenants_upload_in_turn_and_not_in_step(rate):
    shares = uploading([(1, 512, 0.25)] * 5, rate)
    assert sum(shares) > 0.97 and max(shares) < 1.1 * min(shares)


def test_fifo_goes_by_arrival_and_passes_over_a_silent_holder():
    lane, parties = Lane(0, fair=False), [Party(n, str(n), n) for n in (1, 3, 2)]
    for party in parties:
        lane.ask(party)
    served = []
    for step in range(3):
        lane.advance(2 * step * SILENCE)
        served += [party for party, order in lane.decide() if order[0] == control.TURN]
    assert served == parties


def test_memory_that_nobody_wanted_is_not_held_against_a_tenant():
    budget, (early, late) = Budget(SIZE, fair=True), (Party(n, str(n), 1) for n in (1, 2))
    budget.ask(early, SIZE, SIZE)
    assert list(budget.decide()) == [(early, (control.GRANT, SIZE))]
    budget.advance(10)
    budget.release(early, SIZE)
    for party in (early, late):
        budget.ask(party, SIZE, SIZE)
    assert next(budget.decide()) == (early, (control.GRANT, SIZE))


@quick
@given(
    st.lists(st.tuples(st.integers(1, SIZE), st.integers(1, SIZE), st.integers(1, 9)), min_size=1, max_size=5),
    st.booleans(),
)
def test_memory_is_never_overdrawn_and_every_call_gets_what_it_needs(tenants, fair):
    budget, calls, allowed = Budget(SIZE, fair), Counter(), Counter()
    asks = {Party(n, str(n), weight): sorted(sizes) for n, (*sizes, weight) in enumerate(tenants)}
    for tick in range(400):
        budget.advance(tick * 0.02)
        for party, (need, want) in asks.items():
            budget.hear(party, min(want, allowed[party]), True)
            if allowed[party] < need and party not in budget.waiting:
                budget.ask(party, need, want)
        for party, (kind, nbytes, *demand) in list(budget.decide()):
            if kind == control.GRANT:
                allowed[party] += nbytes
                calls[party] += 1
                assert allowed[party] >= asks[party][0]
                assert allowed.total() <= SIZE
            elif demand == [Demand.NOW]:
                budget.release(party, allowed[party] - nbytes)
                allowed[party] = nbytes
    assert calls.keys() == asks.keys()
