"""How long does an import take, and how much memory? On a made-up host of 8 GPUs, scraped every 15 s."""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import HERE, LOADPRINT

from loadprint.core.metrics import EXPORTED, PREFIX, TOTALS

sys.path.append(str(HERE.parent))
from tests.servers import BLOCK_SECONDS, Prometheus, VictoriaMetrics

INTERVAL, GPUS, BUSY = 15, 8, 0.6
SERVERS = {"prometheus": Prometheus, "victoria-metrics": VictoriaMetrics}
SCALES = {"ratio": 1, "bytes": 1e10, "hertz": 2e9, "watts": 600, "joules": 600, "celsius": 80, "seconds": 1}
ONES = ("_up", "_info", "_processes", "_observed_seconds_total", "_held_seconds_total", "_present_seconds_total")
# Only what an import reads: the rest would slow the filling, and change nothing.
UNREAD = (*TOTALS, "missing", "passthrough", "coder", "ecc", "xid", "remap", "replays", "link_", "tenant_gpu_energy")


def block(zero, first, last):
    times = np.arange(first, last, INTERVAL)
    age = times - zero
    tenant = {"tenant_kind": "slurm", "tenant": "1"}
    for number, metric in enumerate(EXPORTED.values()):
        name = metric.name
        if metric.source not in ("gpu", "host", "tenant") or metric.variant or name == "tenant_info":
            continue
        if any(word in name for word in UNREAD) and name != "tenant_gpu_utilization_ratio":
            continue
        scale, phase = SCALES.get(metric.unit, 8), age / 97 + (0 if "busy" in name else number)
        if name.endswith(ONES):
            values = age if metric.kind == "counter" else np.ones(len(age))
        elif metric.kind == "counter":
            values = scale * (BUSY * age + 20 + 20 * np.sin(phase))
        else:
            values = np.round(scale * (BUSY + 0.2 * np.cos(phase)), 3)
        labels = {"__name__": PREFIX + name, "job": "gpu", "instance": "node:9840"}
        labels |= tenant if metric.source == "tenant" else {"host": "node"} if name == "host_info" else {}
        for gpu in range(GPUS if "gpu_" in name else 1):
            own = {"uuid": f"GPU-{gpu}", "gpu": str(gpu)} if "gpu_" in name else {}
            yield labels | own, times.tolist(), values.tolist()


def measure(label, words, folder):
    """Its own child does the import: a child's peak memory starts from that of the process which spawned it."""
    result, usage = folder / "result.json", folder / "usage"
    command = [*LOADPRINT, "import", "--store", str(folder / "store"), "-o", str(result), *map(str, words)]
    code = (
        "import os, sys; _, status, used = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0);"
        "print(status, used.ru_utime + used.ru_stime, used.ru_maxrss, file=open(sys.argv[1], 'w'))"
    )
    began = time.perf_counter()
    os.spawnv(os.P_WAIT, sys.executable, [sys.executable, "-c", code, str(usage), *command])
    seconds = time.perf_counter() - began
    status, cpu, kib = map(float, usage.read_text().split())
    assert status == 0
    [profile] = json.loads(result.read_text())
    assert len(profile["gpus"]) == GPUS and abs(profile["gpu_utilization_ratio"] - BUSY) < 0.01
    print(f"  {label:20}{seconds:7.1f} s{cpu:7.1f} s of CPU{kib / 1024:6.0f} MiB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=float, nargs="*", default=[1, 10])
    parser.add_argument("--servers", nargs="*", choices=SERVERS, default=list(SERVERS))
    arguments = parser.parse_args()
    end = (time.time() // BLOCK_SECONDS - 1) * BLOCK_SECONDS
    edges = [end - n * BLOCK_SECONDS for n in range(int(max(arguments.days) * 86400 / BLOCK_SECONDS) + 1, -1, -1)]
    for name in arguments.servers:
        with tempfile.TemporaryDirectory() as temporary, SERVERS[name](Path(temporary)) as server:
            server.start_with(*(block(edges[0], first, first + BLOCK_SECONDS) for first in edges[:-1]))
            print(name, flush=True)
            for days in arguments.days:
                window = ["--prometheus", server.url, "--from", end - days * 86400, "--to", end]
                measure(f"{days:g} day(s), host", window, server.folder)
                measure(f"{days:g} day(s), tenant", [*window, "--tenant", "1"], server.folder)


if __name__ == "__main__":
    main()
