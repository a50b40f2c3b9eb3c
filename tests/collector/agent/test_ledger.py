import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadprint.collector.agent.ledger import MOST_TENANTS_PER_GPU, PEAK_SECONDS, Holding, Ledger, Peak
from loadprint.collector.tenants.directory import Tenant

WINDOW = st.tuples(
    st.dictionaries(st.sampled_from("abcd"), st.tuples(st.integers(0, 1000), st.floats(0, 1))),
    st.floats(0, 1),
    st.booleans(),
)


def values(ledger, name, used=None, now=0):
    return {s.labels["tenant"]: s.value for s in ledger.series({}, used, now, 0) if s.name == name}


@given(st.lists(WINDOW, min_size=1, max_size=20))
def test_tenants_and_the_rest_add_up_to_the_device(windows):
    ledger, busy_seconds = Ledger(), 0
    for now, (users, busy, divisible) in enumerate(windows):
        tenants = {Tenant("user", name): user for name, user in users.items()}
        ledger.hold({tenant: Holding(1, memory) for tenant, (memory, _) in tenants.items()}, now, 0)
        ledger.charge(busy, {t: weight / 4 for t, (_, weight) in tenants.items()} if divisible else None, 1, 300)
        ledger.spend(100)
        busy_seconds += busy
        for name, whole in (
            ("utilization_ratio", busy), ("busy_seconds_total", busy_seconds), ("memory_bytes", 5000),
            ("energy_joules_total", 100 * (now + 1)),
        ):  # fmt: skip
            parts = values(ledger, f"tenant_gpu_{name}", 5000).values()
            assert sum(parts) == pytest.approx(whole) and min(parts) >= 0


@given(st.lists(st.tuples(st.integers(1, 60), st.integers(0, 5)), min_size=1, max_size=30))
def test_the_peak_is_the_highest_level_of_the_window(steps):
    peak, now, history = Peak(), 0, []
    for wait, level in steps:
        now += wait
        history.append((now, level))
        peak.set(level, now)
        ends = [time for time, _ in history[1:]] + [now]
        expected = max(level for (_, level), end in zip(history, ends, strict=True) if now - end <= PEAK_SECONDS)
        assert peak.read(now, 0) == peak.read(now, 0) == expected


@pytest.mark.parametrize(("scrape_seconds", "kept_until"), [(0, 30), (60, 80)])
def test_a_departed_tenant_stays_until_the_slowest_scraper_has_come(scrape_seconds, kept_until):
    ledger = Ledger()
    ledger.hold({Tenant("user", "a"): Holding(1, 7)}, 0, scrape_seconds)
    ledger.charge(1, {Tenant("user", "a"): 1}, 5, 300)
    ledger.hold({}, kept_until, scrape_seconds)
    assert values(ledger, "tenant_gpu_busy_seconds_total")["a"] == 5 and "a" not in values(
        ledger, "tenant_gpu_memory_bytes"
    )
    ledger.hold({}, kept_until + 1, scrape_seconds)
    assert {s.labels.get("tenant") for s in ledger.series({}, 0, 0, 0)} == {None, "unattributed"}


def test_the_number_of_tenants_is_bounded():
    ledger = Ledger()
    ledger.hold({Tenant("user", str(number)): Holding(1, 1) for number in range(1000)}, 0, 0)
    memory = values(ledger, "tenant_gpu_memory_bytes", 1000)
    assert (len(memory), memory["unattributed"]) == (MOST_TENANTS_PER_GPU + 1, 1000 - MOST_TENANTS_PER_GPU)
