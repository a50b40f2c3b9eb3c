"""`loadprint report`."""

import argparse

from loadprint.cli import output
from loadprint.core.store import store_path
from loadprint.report import summary


def configure(parser: argparse.ArgumentParser) -> None:
    output.add_runs(parser)
    parser.add_argument("--brief", action="store_true", help="only the summary that `run` ends with")
    output.add_options(parser)


def main(arguments: argparse.Namespace) -> None:
    found = output.profiles(store_path(arguments.store), arguments.runs)
    output.emit_profiles(arguments, found, summary.summary if arguments.brief else summary.report)
