"""What the recorder costs beside gpu-tracker (`pip install gpu-tracker`), each around the same job at its defaults."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from common import HERE, job, recorded

# Runs the job, and notes its PID, its start and end, and the CPU time that is its own.
SHELL = """#!/bin/bash
echo $$ $EPOCHREALTIME > {notes}
{job} > /dev/null
times >> {notes}
echo $EPOCHREALTIME >> {notes}
"""


def memory_of_monitor(root, notes):
    """Summed RSS of everything below `root` but the job. Pages that they share count more than once."""
    job_pid = int(words[0]) if (words := notes.read_text().split()) else None
    total, waiting = 0, [root]
    while waiting:
        with suppress(psutil.Error):
            if (process := waiting.pop()).pid != job_pid:
                total += process.memory_info().rss
                waiting += process.children()
    return total


def measure(wrap, command, folder):
    notes, script = folder / "notes", folder / "job"
    notes.write_text("")
    script.write_text(SHELL.format(notes=notes, job=subprocess.list2cmdline(command)))
    script.chmod(0o755)
    began = time.time()
    monitor = psutil.Popen(wrap(str(script)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    memory = []
    while not (ended := os.wait4(monitor.pid, os.WNOHANG))[0]:
        memory.append(memory_of_monitor(monitor, notes))
        time.sleep(0.02)
    finished = time.time()
    _, job_began, *times, job_ended = notes.read_text().split()
    job_cpu = sum(60 * float(text.split("m")[0]) + float(text.split("m")[1][:-1]) for text in times)
    return {
        "start delay, s": float(job_began) - began,
        "summary delay, s": finished - float(job_ended),
        "CPU time, s": ended[2].ru_utime + ended[2].ru_stime - job_cpu,
        "peak memory, MiB": max(memory) / 2**20,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", default="matmul_bf16", help=f"from {HERE / 'jobs.py'}, or `sleep` without a GPU")
    parser.add_argument("--seconds", type=float, default=25)
    arguments = parser.parse_args()
    folder = Path(tempfile.mkdtemp())
    command = ["sleep", str(arguments.seconds)] if arguments.job == "sleep" else job(arguments.job, arguments.seconds)
    monitors = {
        "loadprint": lambda script: recorded([script], "cost", folder / "store"),
        "gpu-tracker": lambda script: [sys.executable, "-m", "gpu_tracker", "-e", script],
    }
    for wrap in monitors.values():  # so that neither pays for a cold disk cache
        measure(wrap, ["sleep", "0.1"], folder)
    ours, theirs = (measure(wrap, command, folder) for wrap in monitors.values())
    print(f"{'':18}{'loadprint':>10}{'gpu-tracker':>13}{'ratio':>7}")
    for name in ours:
        print(f"{name:18}{ours[name]:10.3f}{theirs[name]:13.3f}{ours[name] / theirs[name]:7.2f}")


if __name__ == "__main__":
    main()
