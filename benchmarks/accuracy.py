"""loadprint's figures against nvidia-smi, the card's energy counter and the kernel's CPU accounting. One idle GPU."""

import argparse
import subprocess
import sys
import tempfile
import time
from datetime import datetime

import pynvml
from common import job, recorded, report

# What `time` does, for machines that lack it.
TIME = """
import os, sys
_, _, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
own = os.times()
print(usage.ru_utime + usage.ru_stime + own.user + own.system)
"""


def measure(name, seconds, store, card):
    query = ["--query-gpu=timestamp,utilization.gpu,memory.used", "--format=csv,noheader,nounits", "-lms", "100"]
    logger = subprocess.Popen(["nvidia-smi", *query], stdout=subprocess.PIPE, text=True)
    time.sleep(0.5)
    before = pynvml.nvmlDeviceGetTotalEnergyConsumption(card)
    began = time.time()
    command = recorded([sys.executable, "-c", TIME, *job(name, seconds)], name, store)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as running:
        cpu = float(running.stdout.read().split()[-1])  # the job's output ends when the job does
        ended = time.time()
        joules = (pynvml.nvmlDeviceGetTotalEnergyConsumption(card) - before) / 1000
    logger.terminate()
    rows = [line.split(", ") for line in logger.communicate()[0].splitlines() if line.count(",") == 2]
    rows = [row for row in rows if began <= datetime.strptime(row[0], "%Y/%m/%d %H:%M:%S.%f").timestamp() <= ended]
    utilization = sum(float(row[1]) for row in rows) / len(rows)
    memory = max(float(row[2]) for row in rows)

    profile = report(name, store)
    ours = 100 * profile["gpu_utilization_ratio"]
    print(f"{name}\n  utilization  {ours:9.1f} against {utilization:9.1f} %    {ours - utilization:+.2f} points")
    for label, ours, theirs, unit in (
        ("memory", profile["peak_gpu_memory_bytes"] / 2**20, memory, "MiB"),
        ("energy", profile["energy_joules"], joules, "J"),
        ("CPU time", profile["cpu_seconds"], cpu, "s"),
    ):
        print(f"  {label:12} {ours:9.2f} against {theirs:9.2f} {unit:4} {ours / theirs - 1:+.2%}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["resnet50", "rare_requests", "starved_loader"])
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--store", default=tempfile.mkdtemp())
    arguments = parser.parse_args()
    pynvml.nvmlInit()
    for name in arguments.names:
        measure(name, arguments.seconds, arguments.store, pynvml.nvmlDeviceGetHandleByIndex(0))


if __name__ == "__main__":
    main()
