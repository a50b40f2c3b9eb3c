"""`loadprint import`."""

import argparse
import time
from pathlib import Path

from loadprint.analysis.cache import profile_of
from loadprint.analysis.importers import access
from loadprint.analysis.importers.prometheus import import_window
from loadprint.analysis.importers.targets import KINDS
from loadprint.analysis.importers.times import parse_time
from loadprint.cli import output
from loadprint.cli.main import say
from loadprint.core.store import store_path
from loadprint.report import summary


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--prometheus", required=True, metavar="URL", help="Prometheus or a compatible server, with any path prefix")
    add(
        "--from",
        dest="start",
        required=True,
        metavar="T",
        help="2027-01-02T22:00 (local unless it has an offset), 'yesterday 22:00', 8h (ago), or Unix seconds",
    )
    add("--to", dest="end", default="now", metavar="T", help="the same (default: now)")
    add("--host", metavar="H", help="a host's name, or its instance label (default: the only host)")
    add("--tenant", metavar="T", help=f"NAME or KIND:NAME, where KIND is one of {', '.join(KINDS)}")
    add("--name", metavar="N", help="the workload's name (default: the tenant's, else the host's)")
    output.add_options(parser)
    add = parser.add_argument_group("access").add_argument
    add("--user", metavar="NAME", help=f"for basic authentication (default: the URL's, else ${access.USER})")
    add("--password-file", type=Path, metavar="FILE", help=f"default: the URL's password, else ${access.PASSWORD}")
    add("--token-file", type=Path, metavar="FILE", help=f"a bearer token (default: ${access.TOKEN})")
    add("--header", action="append", default=[], metavar="'NAME: VALUE'", help="such as X-Scope-OrgID; may be repeated")
    add("--ca-file", type=Path, metavar="FILE", help="trust this authority's PEM certificate")
    add("--cert-file", type=Path, metavar="FILE", help="a PEM client certificate")
    add("--key-file", type=Path, metavar="FILE", help="its private key, unless that file holds it too")


def main(arguments: argparse.Namespace) -> None:
    now = time.time()
    start, end = parse_time(arguments.start, now), parse_time(arguments.end, now)
    server = access.server_at(
        arguments.prometheus,
        user=arguments.user,
        password_file=arguments.password_file,
        token_file=arguments.token_file,
        headers=arguments.header,
        ca_file=arguments.ca_file,
        cert_file=arguments.cert_file,
        key_file=arguments.key_file,
    )
    store = store_path(arguments.store)
    runs = import_window(server, start, end, store, host=arguments.host, tenant=arguments.tenant, name=arguments.name)
    if len(runs) > 1:
        say(f"{arguments.tenant} was on {len(runs)} hosts, and each has a run of its own")
    output.emit_profiles(arguments, [profile_of(stored) for stored in runs], summary.summary)
