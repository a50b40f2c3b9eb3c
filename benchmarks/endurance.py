"""Does the recorder's memory stay flat? It samples ten times faster than usual while processes come and go."""

import argparse
import subprocess
import tempfile
import time

import psutil
from common import LOADPRINT


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--gpus", default="all")
    arguments = parser.parse_args()
    options = ["--store", tempfile.mkdtemp(), "--quiet", "--interval", "0.1", "--gpus", arguments.gpus]
    with subprocess.Popen([*LOADPRINT, "run", *options, "--", "sh", "-c", "while sleep 0.05; do :; done"]) as wrapper:
        for tenth in range(1, 11):
            time.sleep(arguments.seconds / 10)
            ours = [
                psutil.Process(wrapper.pid),
                *(p for p in psutil.Process(wrapper.pid).children() if p.name() != "sh"),
            ]
            memory = sum(process.memory_info().rss for process in ours) / 2**20
            print(f"after {tenth * arguments.seconds:.0f} samples: {memory:.1f} MiB", flush=True)
        wrapper.terminate()


if __name__ == "__main__":
    main()
