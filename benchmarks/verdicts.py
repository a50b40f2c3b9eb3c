"""Do jobs with a planted bottleneck get the right verdict? Needs a Hopper or later GPU, PyTorch and CuPy."""

import argparse
import subprocess
import tempfile
from importlib import import_module

from common import job, recorded, report

SHOWN = ("busy", "engine_active", "sm_active", "tensor_active", "dram_active", "pcie_link")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument("--jobs", default="jobs", help="the module of jobs")
    parser.add_argument("--seconds", type=float, default=6)
    parser.add_argument("--store", default=tempfile.mkdtemp())
    parser.add_argument("--judge-only", action="store_true", help="use the runs that are in the store")
    arguments = parser.parse_args()
    jobs = import_module(arguments.jobs).JOBS
    names, right = arguments.names or list(jobs), 0
    print(f"{'job':26}{'planted':22}{'verdict':13}share", *SHOWN)
    for name in names:
        if not arguments.judge_only:
            command = recorded(job(name, arguments.seconds, arguments.jobs + ".py"), name, arguments.store)
            if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
                print(name, "failed:", done.stderr[:1500])
                continue
        profile = report(name, arguments.store)
        correct = profile["bottleneck"] in jobs[name][0]
        right += correct
        figures = [profile["bottleneck_share_ratio"], *(profile["evidence"].get(f"{key}_ratio") for key in SHOWN)]
        print(
            f"{name:26}{'|'.join(jobs[name][0]):22}{profile['bottleneck']!s:13}",
            *("   -" if figure is None else f"{figure:4.0%}" for figure in figures),
            "" if correct else "WRONG",
            flush=True,
        )
    print(f"{right} of {len(names)} right")


if __name__ == "__main__":
    main()
