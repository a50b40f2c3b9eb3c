"""`loadprint bench`."""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path

from loadprint.analysis.schema import Profile
from loadprint.cli import output
from loadprint.cli.main import say
from loadprint.core.errors import LoadprintError
from loadprint.core.store import new_id, store_path
from loadprint.report import export, summary
from loadprint.report.render import Table
from loadprint.workloads import PRECISIONS, WORKLOADS
from loadprint.workloads.settings import Settings

_LIMITS = {"size": 65536, "steps": 100_000, "repeat": 1000}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help="default: all")
    parser.add_argument("--list", action="store_true", help="list the workloads")
    parser.add_argument("--quick", action="store_true", help="smaller shapes")
    parser.add_argument("--repeat", type=int, default=1, metavar="N", help="record each workload N times")
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: the GPU if there is one)")
    parser.add_argument("--precision", choices=PRECISIONS, help="default: fp32")
    parser.add_argument("--size", type=int, metavar="N", help="rows and columns of matmul's matrices")
    parser.add_argument("--steps", type=int, metavar="N", help="timed steps")
    output.add_options(parser)


def main(arguments: argparse.Namespace) -> int:
    if arguments.list:
        rows = [{"workload": name, "description": text} for name, text in WORKLOADS.items()]
        table = Table(["Workload", "Description"], list(WORKLOADS.items()), "<<")
        output.emit(arguments, lambda: [table], rows, lambda: export.as_csv(list(rows[0]), rows))
        return 0
    for name in arguments.workloads:
        if name not in WORKLOADS:
            raise LoadprintError(f"there is no workload {name!r}; choose from {', '.join(WORKLOADS)}")
    for option, limit in _LIMITS.items():
        if (value := getattr(arguments, option)) is not None and not 1 <= value <= limit:
            raise LoadprintError(f"--{option} must be 1 to {limit}, not {value}")
    if arguments.device and not re.fullmatch(r"cpu|cuda(:\d{1,2})?", arguments.device):
        raise LoadprintError(f"--device must be cpu, cuda or cuda:N, not {arguments.device!r}")
    settings = Settings(arguments.quick, arguments.device, arguments.precision, arguments.size, arguments.steps)
    jobs = [(name, name, settings) for name in arguments.workloads or WORKLOADS for _ in range(arguments.repeat)]
    return record_and_show(arguments, jobs)


def record_and_show(arguments: argparse.Namespace, jobs: Sequence[tuple[str, str, Settings]]) -> int:
    """Record each (run name, workload, settings) in turn. One that fails does not stop the rest."""
    if find_spec("torch") is None:
        raise LoadprintError(
            "the workloads need PyTorch; in loadprint's source folder, run: pip install '.[workloads]'"
        )
    store = store_path(arguments.store)
    found = []
    for number, (name, workload, settings) in enumerate(jobs, 1):
        say(f"recording {name} ({number} of {len(jobs)})")
        found += _record(store, name, workload, settings)
    output.emit_profiles(arguments, found, summary.summary)
    return int(len(found) < len(jobs) or any(profile["status"] != "ok" for profile in found))


def _record(store: Path, name: str, workload: str, settings: Settings) -> list[Profile]:
    run_id = new_id()
    chosen = json.dumps({key: value for key, value in asdict(settings).items() if value})
    job = [sys.executable, "-m", "loadprint.workloads", workload, chosen]
    options = ["--quiet", f"--store={store}", f"--name={name}", f"--id={run_id}"]
    subprocess.run([sys.executable, "-m", "loadprint", "run", *options, "--", *job], check=False)
    return output.profiles(store, [run_id]) if (store / run_id).exists() else []
