"""Calling loadprint as users do."""

import json
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

HERE = Path(__file__).parent
LOADPRINT = [sys.executable, "-m", "loadprint"]


def job(name, seconds, file="jobs.py"):
    return [sys.executable, str(HERE / file), name, str(seconds)]


def recorded(command, name, store):
    return [*LOADPRINT, "run", "--store", str(store), "--name", name, "--", *command]


def report(name, store):
    """The profile of this workload's latest run."""
    command = [*LOADPRINT, "report", name, "--store", str(store), "--format", "json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)[-1]


def fetch(port):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}/metrics", timeout=10) as response:
        return response.read().decode()


def samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


@contextmanager
def serving(command, port, **options):
    """Runs an exporter, from when it first answers on this loopback port."""
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) as process:
        try:
            for _ in range(400):
                try:
                    fetch(port)
                    break
                except OSError:
                    assert process.poll() is None, f"the exporter ended with status {process.returncode}"
                    time.sleep(0.05)
            yield process
        finally:
            process.terminate()


def agent(port, *words, **options):
    return serving([*LOADPRINT, "agent", "--listen", str(port), *words], port, **options)
