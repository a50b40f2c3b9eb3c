"""The agent beside nvitop-exporter (`pip install nvitop-exporter`), both at their defaults, on one busy GPU."""

import argparse
import os
import subprocess
import sys
import time

import psutil
from common import HERE, agent, fetch, job, samples, serving

SCRAPE_SECONDS = 15
PORTS = {"loadprint": 19841, "nvitop-exporter": 19842}
# Left alone, it looks for its own address by opening a socket toward the network.
NVITOP = """
import nvitop_exporter.cli as cli, nvitop_exporter.exporter as exporter
cli.get_ip_address = exporter.get_ip_address = lambda: "127.0.0.1"
cli.main()
"""


def cpu_seconds(pid):
    return time.clock_gettime(~pid << 3 | 2)  # the kernel's clock for another process's CPU time


def compare(gpus, seconds):
    environment = dict(os.environ)
    if gpus > 1:
        path = f"{HERE / 'many_gpus'}:{environment.get('PYTHONPATH', '')}"
        environment |= {"SIMULATED_GPUS": str(gpus), "PYTHONPATH": path}
    ours, theirs = PORTS.values()
    began = time.monotonic()
    with agent(ours, env=environment) as first:
        while "\nloadprint_gpu_sm_active_ratio" not in fetch(ours) and time.monotonic() - began < 15:
            time.sleep(0.05)
        print(f"{gpus} GPU(s): activity in the scrape {time.monotonic() - began:.1f} s after the start")
        with serving([sys.executable, "-c", NVITOP, "--port", str(theirs)], theirs, env=environment) as second:
            time.sleep(3)
            pids = [first.pid, second.pid]
            before, began = [cpu_seconds(pid) for pid in pids], time.monotonic()
            for _ in range(round(seconds / SCRAPE_SECONDS)):
                time.sleep(SCRAPE_SECONDS)
                texts = [fetch(port) for port in PORTS.values()]
            elapsed = time.monotonic() - began
            rows = {
                "CPU, % of a core": [100 * (cpu_seconds(p) - b) / elapsed for p, b in zip(pids, before, strict=True)],
                "memory, MiB": [psutil.Process(pid).memory_info().rss / 2**20 for pid in pids],
                "series": [len(samples(text)) for text in texts],
                "metric names": [len({sample.name for sample in samples(text)}) for text in texts],
            }
    print(f"{'':18}{'loadprint':>10}{'nvitop-exporter':>17}{'ratio':>7}")
    for name, (mine, peers) in rows.items():
        print(f"{name:18}{mine:10.2f}{peers:17.2f}{mine / peers:7.2f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpus", type=int, nargs="*", default=[1, 8], help="over 1, the real GPU stands for each")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--job", default="matmul_bf16", help="or `none`, if the GPU is already in use")
    arguments = parser.parse_args()
    command = ["sleep", "inf"] if arguments.job == "none" else job(arguments.job, 10**6)
    with subprocess.Popen(command) as load:
        try:
            time.sleep(5)
            for gpus in arguments.gpus:
                compare(gpus, arguments.seconds)
        finally:
            load.terminate()


if __name__ == "__main__":
    main()
