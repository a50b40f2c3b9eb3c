"""Two users run unequal loads on one GPU: does the agent give each its share? Needs root, to be those users.

Each load times its kernel alone, then counts how many it runs. The agent runs as `nobody`.
"""

import argparse
import multiprocessing
import os
import pwd
import random
import time

from common import agent, fetch, samples

PORT = 19843
USERS = (1, 2)
CASES = {"GPU partly idle": (0.5, 0.15), "GPU saturated": (1.0, 0.25)}


def load(uid, turn, duty, busy_seconds):
    import torch

    os.setuid(uid)
    a = torch.randn(4096, 4096, device="cuda")

    def burst(count):
        began = time.perf_counter()
        for _ in range(count):
            a @ a
        torch.cuda.synchronize()
        return time.perf_counter() - began

    with turn:
        burst(20)
        alone = burst(200) / 200
    busy_seconds.value = 1e-9
    while True:
        if not duty.value:
            time.sleep(0.05)
            continue
        burst(count := random.randint(5, 25))
        busy_seconds.value += count * alone
        time.sleep(count * alone * (1 / (duty.value or 1) - 1))


def reading(timed):
    """The agent's counters just as they move, with the loads' own totals at that moment."""

    def counters():
        found = samples(fetch(PORT))
        busy = {s.labels["tenant"]: s.value for s in found if s.name == "loadprint_tenant_gpu_busy_seconds_total"}
        return next(s.value for s in found if s.name == "loadprint_gpu_utilization_observed_seconds_total"), busy

    first = counters()
    while (latest := counters())[0] == first[0]:
        time.sleep(0.05)
    return *latest, [total.value for total in timed]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--cases", type=int, default=len(CASES), help="only the first so many")
    arguments = parser.parse_args()
    turn = multiprocessing.Lock()
    duties, timed = ([multiprocessing.Value("d", 0.0) for _ in USERS] for _ in range(2))
    for uid, duty, total in zip(USERS, duties, timed, strict=True):
        multiprocessing.Process(target=load, args=(uid, turn, duty, total), daemon=True).start()
    with agent(PORT, user="nobody"):
        deadline = time.monotonic() + 30
        while not all(total.value for total in timed):
            assert time.monotonic() < deadline, "the loads did not start"
            time.sleep(0.1)
        for case, levels in list(CASES.items())[: arguments.cases]:
            for duty, level in zip(duties, levels, strict=True):
                duty.value = level
            before = reading(timed)
            time.sleep(arguments.seconds - 2)
            after = reading(timed)
            seconds = after[0] - before[0]
            print(f"{case}, {seconds:.0f} s")
            for number, name in enumerate(pwd.getpwuid(uid).pw_name for uid in USERS):
                ours = 100 * (after[1][name] - before[1].get(name, 0)) / seconds
                own = 100 * (after[2][number] - before[2][number]) / seconds
                print(f"  {name:8} agent {ours:5.1f}%, own timing {own:5.1f}%: {ours - own:+.1f} points", flush=True)


if __name__ == "__main__":
    main()
