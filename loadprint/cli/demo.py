"""`loadprint demo`."""

import argparse

from loadprint.cli import bench, output
from loadprint.cli.main import say
from loadprint.workloads.settings import Settings

_JOBS = [
    ("matmul", "matmul", Settings(quick=True)),
    # Matrices this small leave a GPU waiting for the program that feeds it.
    ("matmul-tiny", "matmul", Settings(size=64, steps=40_000)),
]


def configure(parser: argparse.ArgumentParser) -> None:
    output.add_options(parser)


def main(arguments: argparse.Namespace) -> int:
    status = bench.record_and_show(arguments, _JOBS)
    say("next: `loadprint report` shows these runs in full; `loadprint run -- python train.py` records your own job")
    return status
