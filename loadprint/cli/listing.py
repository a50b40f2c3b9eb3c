"""`loadprint list`."""

import argparse

from loadprint.cli import output
from loadprint.core.store import store_path
from loadprint.report import export, summary


def configure(parser: argparse.ArgumentParser) -> None:
    output.add_runs(parser)
    output.add_options(parser)


def main(arguments: argparse.Namespace) -> None:
    found = output.profiles(store_path(arguments.store), arguments.runs)
    rows = [{name: values[name] for name in summary.LIST_COLUMNS} for values in map(dict, found)]
    output.emit(arguments, lambda: [summary.listing(found)], rows, lambda: export.as_csv(summary.LIST_COLUMNS, rows))
