"""Calling loadprint as users do."""

import json
import subprocess
import sys
from pathlib import Path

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
