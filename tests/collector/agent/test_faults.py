"""At default settings a fault shows within 15 s, the other GPUs never notice, and recovery takes 15 s at most."""

import urllib.error

import pytest

from tests.agents import OPENER, Agent

HEALTHY = {"processes": [{"pid": 1, "memory": 100, "util": 50}]}


def health(agent):
    try:
        return OPENER.open(agent.url + "/healthz").status
    except urllib.error.HTTPError as error:
        return error.code


def test_faulty_gpus_are_withdrawn_and_come_back(driver, start):
    faults = [
        {"errors": {"*": 15}},
        {"errors": {"*": "hang"}},
        {"errors": {"*": 999}},
        {"milliwatts": 2**32 - 1, "celsius": 65535},
    ]
    driver.set(*[HEALTHY] * 5)
    agent = Agent(start)
    before = agent.until(lambda s: len(s.find("gpu_busy_seconds_total")) == 5)

    def only_the_last_is_up(scrape):
        assert scrape.value("gpu_utilization_ratio", gpu="4") == 0.5
        return scrape.by("gpu", "gpu_up") == {"0": 0, "1": 0, "2": 0, "3": 0, "4": 1}

    driver.set(*(HEALTHY | fault for fault in faults), HEALTHY)
    scrape = agent.until(only_the_last_is_up, 15)
    assert {s.name for s in scrape.samples if s.labels.get("gpu", "4") != "4"} == {
        "loadprint_gpu_up",
        "loadprint_gpu_info",
    }
    assert len(scrape.find("source_problem_info")) == 4 and health(agent) == 200

    driver.set(*[HEALTHY] * 5)
    after = agent.until(lambda s: len(s.find("gpu_utilization_ratio")) == 5 and all(s.by("gpu", "gpu_up").values()), 15)
    assert after.value("gpu_busy_seconds_total", gpu="0") > before.value("gpu_busy_seconds_total", gpu="0")


@pytest.mark.parametrize("others", [0, 1])
def test_a_gpu_that_only_a_new_connection_finds_again(driver, start, others):
    driver.set(HEALTHY, *[HEALTHY] * others, loss_needs_restart=True)
    agent = Agent(start)
    driver.set({"errors": {"*": 15}}, *[HEALTHY] * others, loss_needs_restart=True)
    agent.until(lambda s: s.value("gpu_up", gpu="0") == 0, 15)
    assert health(agent) == (200 if others else 503)
    driver.set(HEALTHY, *[HEALTHY] * others, loss_needs_restart=True)
    agent.until(lambda s: s.by("gpu", "gpu_up") == dict.fromkeys("01"[: others + 1], 1), 15)


def test_a_gpu_that_is_lost_from_the_start(driver, start):
    driver.set({"errors": {"*": 15}}, HEALTHY)
    agent = Agent(start)
    agent.until(lambda s: s.by("gpu", "gpu_up") == {"0": 0, "1": 1})
    driver.set(HEALTHY, HEALTHY)
    scrape = agent.until(lambda s: s.value("gpu_up", gpu="0") == 1)
    assert all(uuid.startswith("GPU-") for uuid in scrape.by("uuid", "gpu_up"))


@pytest.mark.parametrize(
    ("code", "reason", "status"), [(9, "not loaded", 200), (18, "reboot", 503), ("hang", "not answered", 503)]
)
def test_with_no_driver_it_serves_the_host_and_keeps_trying(driver, start, code, reason, status):
    driver.set(HEALTHY, errors={"InitWithFlags": code})
    agent = Agent(start)
    scrape = agent.scrape()
    assert scrape.value("host_cpu_seconds_total") > 0 and not scrape.find("gpu_up")
    assert reason in scrape.find("source_problem_info", source="driver")[0].labels["reason"]
    assert health(agent) == status
    driver.set(HEALTHY)
    agent.until(lambda s: s.value("gpu_up") == 1, 15)


def test_one_placeholder_is_dropped_and_the_rest_stays(driver, start):
    driver.set(HEALTHY | {"milliwatts": 2**32 - 1, "fields": {"74": 2**63 - 16}})
    scrape = Agent(start).until(lambda s: s.find("gpu_utilization_ratio"))
    assert scrape.value("gpu_up") == 1
    assert not scrape.find("gpu_power_watts") and not scrape.find("gpu_throttled_seconds_total")


def test_impossible_sizes_and_energy_steps_do_not_get_out(driver, start):
    users = [*HEALTHY["processes"], {"pid": 2, "memory": 900_000, "nonsense": True}]
    driver.set({"processes": users}, HEALTHY)
    agent = Agent(start, "--interval", 0.5)
    agent.until(lambda s: len(s.find("gpu_utilization_ratio")) == 2)
    driver.set(
        {"processes": users, "extra_joules": 1e9, "remapped": [2**32 - 1] * 4}, HEALTHY | {"extra_joules": -4.9e6}
    )
    scrape = agent.until(
        lambda s: sum(joules > 5e6 + 1000 for joules in s.by("gpu", "gpu_energy_joules_total").values()) == 2, 25
    )
    for gpu, joules in scrape.by("gpu", "gpu_energy_joules_total").items():
        parts = scrape.by("tenant", "tenant_gpu_energy_joules_total", gpu=gpu)
        assert joules - 5e6 == pytest.approx(sum(parts.values()), abs=5) and joules - 5e6 < 10_000
    assert scrape.value("gpu_peak_memory_used_bytes", gpu="0") == 108 << 20
    assert not scrape.find("gpu_row_remap_pending", gpu="0")
