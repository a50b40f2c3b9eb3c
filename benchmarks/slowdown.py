"""How much does being watched slow a job? Needs a GPU.

Two runs of one job differ by more than the effect sought. So one job runs throughout, and the monitor is frozen
and thawed (SIGSTOP, SIGCONT) in pairs of windows, in random order. A thawed monitor catches up at once, so all its work
falls into half the time: the figure is about twice the real one.
"""

import argparse
import os
import random
import signal
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager

import psutil
import torch
from common import LOADPRINT, agent
from jobs import JOBS


def speed(step, seconds):
    began, steps = time.perf_counter(), 0
    while time.perf_counter() - began < seconds:
        step()
        steps += 1
    torch.cuda.synchronize()
    return steps / (time.perf_counter() - began)


def compare(step, sampler, seconds, window):
    """The mean slowdown, and half the width of its 95% interval."""
    order, slowdowns = random.Random(0), []
    for _ in range(round(seconds / window / 2)):
        speeds = {}
        for state in order.sample([signal.SIGSTOP, signal.SIGCONT], 2):
            sampler.send_signal(state)
            speeds[state] = speed(step, window)
        slowdowns.append(1 - speeds[signal.SIGCONT] / speeds[signal.SIGSTOP])
    sampler.send_signal(signal.SIGCONT)
    return statistics.mean(slowdowns), 1.96 * statistics.stdev(slowdowns) / len(slowdowns) ** 0.5


@contextmanager
def recorder():
    # The fastest rate that the defaults use, four times that of a long run.
    options = ["--store", tempfile.mkdtemp(), "--quiet", "--interval", "0.25", "--pid", str(os.getpid())]
    with subprocess.Popen([*LOADPRINT, "run", *options, "--", "sleep", "inf"]) as wrapper:
        try:
            time.sleep(1.5)
            yield max(psutil.Process(wrapper.pid).children(), key=psutil.Process.num_threads)
        finally:
            wrapper.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["tiny_kernels", "resnet50"])
    parser.add_argument("--seconds", type=float, default=40)
    parser.add_argument("--window", type=float, default=0.05)
    arguments = parser.parse_args()
    for name in arguments.names:
        step = JOBS[name][1](torch)
        for label, monitor in (("run", recorder()), ("agent", agent(19840))):
            with monitor as process:
                speed(step, 1)
                mean, margin = compare(step, process, arguments.seconds, arguments.window)
            print(f"{name} under {label}: slowed by {mean:+.2%} (95% interval: {margin:.2%} either way)", flush=True)


if __name__ == "__main__":
    main()
