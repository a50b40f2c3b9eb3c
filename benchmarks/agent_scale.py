"""Scrape time with many tenants, and memory while processes come and go. Needs root, to be those tenants, but no GPU.

The processes are real, each under a uid of its own. The eight GPUs are the tests' fake driver.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
from common import HERE, agent, fetch, samples

PORT, GPUS, FIRST_UID = 19845, 8, 200_000


def list_on_gpus(folder, pids):
    users = [{"pid": pid, "memory": 100 + pid % 50, "util": 1 + pid % 3} for pid in pids]
    (folder / "draft").write_text(json.dumps({"gpus": [{"processes": users[gpu::GPUS]} for gpu in range(GPUS)]}))
    (folder / "draft").replace(folder / "state.json")


@contextmanager
def tenants(folder, first, count):
    processes = [subprocess.Popen(["sleep", "600"], user=FIRST_UID + first + number) for number in range(count)]
    try:
        list_on_gpus(folder, [process.pid for process in processes])
        yield
    finally:
        for process in processes:
            process.kill()
        for process in processes:
            process.wait()


def scrape_time(folder, environment, count):
    with tenants(folder, 0, count), agent(PORT, env=environment):
        time.sleep(22)  # until every counter has moved
        times = []
        for _ in range(40):
            time.sleep(0.3)  # long enough for the text to be made anew
            began = time.perf_counter()
            text = fetch(PORT)
            times.append(1000 * (time.perf_counter() - began))
    print(
        f"{count} tenants: {len(samples(text))} series, {len(text) / 1024:.0f} KiB; "
        f"median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms",
        flush=True,
    )


def churn(folder, environment, total, batch=250):
    with agent(PORT, "--interval", "0.2", env=environment) as process:
        for done in range(batch, total + 1, batch):
            with tenants(folder, done, batch):
                while f'tenant="{FIRST_UID + done + batch - 1}"' not in fetch(PORT):
                    time.sleep(0.1)
            if done % (total // 10) < batch:
                memory = psutil.Process(process.pid).memory_info().rss / 2**20
                print(f"after {done} processes: {memory:.1f} MiB, {len(samples(fetch(PORT)))} series", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenants", type=int, nargs="*", default=[200, 2000])
    parser.add_argument("--processes", type=int, default=100_000)
    arguments = parser.parse_args()
    folder = Path(tempfile.mkdtemp())
    environment = os.environ | {"FAKE_NVML": str(folder), "PYTHONPATH": str(HERE.parent / "tests/fakes")}
    for count in arguments.tenants:
        scrape_time(folder, environment, count)
    list_on_gpus(folder, [])
    churn(folder, environment, arguments.processes)


if __name__ == "__main__":
    main()
