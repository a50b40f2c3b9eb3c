"""`loadprint remote`."""

import argparse
import json
import os
import subprocess
from collections.abc import Callable, Mapping
from typing import NoReturn

from loadprint.cli.main import say
from loadprint.cli.run import summarize_in_time
from loadprint.collector import wrapper
from loadprint.collector.recording import Options, helper_command
from loadprint.core import channel, lending
from loadprint.core.errors import LoadprintError
from loadprint.core.store import store_path
from loadprint.remote.client.launch import check_hooked
from loadprint.remote.client.servers import Servers, parse, parse_spares
from loadprint.remote.credentials import TOKEN_VARIABLE, tenant_name
from loadprint.remote.extra import check_installed

PASSING_ONLY = "this catches only passing faults: a defect that gives the same wrong answer each time goes unseen"


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--name", help="the workload's name in the run of a redundant GPU (default: the script's)")
    parser.add_argument("-q", "--quiet", action="store_true", help="print no closing summary")
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def add_access(add: Callable[..., object]) -> None:
    """The paths become absolute, since the program may change its folder."""
    trust = "the servers' certificate, or its authority's; turns TLS on for loopback too"
    add("--tls-ca", type=os.path.abspath, metavar="FILE", help=trust)
    add("--token-file", type=os.path.abspath, metavar="FILE", help=f"your token (default: ${TOKEN_VARIABLE})")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "loadprint remote --servers LIST [options] -- COMMAND..."
    add = parser.add_argument
    add(
        "--servers",
        required=True,
        action="append",
        metavar="LIST",
        help="HOST:PORT of each, in quotes. Spaces separate GPUs, and commas join servers into one redundant GPU",
    )
    add("--spare", action="append", default=[], metavar="HOST:PORT", help="takes a lost member's place; repeatable")
    add("--tenant", metavar="NAME", help="who you are to a server that has no tokens (default: USER@HOST)")
    add_access(add)
    add_command(parser)


def command_of(arguments: argparse.Namespace, example: str) -> list[str]:
    words: list[str] = arguments.command
    if not (command := words[words[:1] == ["--"] :]):
        raise LoadprintError(f"no command to run; for example: loadprint {example} -- python train.py")
    check_hooked(command)
    return command


def recording_options(arguments: argparse.Namespace) -> Options:
    return Options(store_path(arguments.store), arguments.name)


def _servers(arguments: argparse.Namespace) -> Servers:
    if (stray := next(iter(arguments.command), "")).strip(",").rpartition(":")[2].isdecimal() and ":" in stray:
        raise LoadprintError(f"{stray!r} is outside --servers: put the whole list in quotes")
    tenant = None if arguments.tenant is None else tenant_name(arguments.tenant)
    gpus, spares = parse(" ".join(arguments.servers)), parse_spares(arguments.spare)
    servers = Servers(gpus, spares, tenant, arguments.tls_ca, arguments.token_file)
    if servers.spares and not servers.is_redundant:
        raise LoadprintError("--spare needs a redundant GPU: join two servers with a comma")
    return servers


def check_reachable(servers: Servers) -> None:
    """In a process of its own, so that gRPC's threads are not in ours when the program starts."""
    done = subprocess.run(
        helper_command("loadprint.remote.client.channel", "knock"),
        env=os.environ | servers.environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode or not done.stdout:
        raise LoadprintError("cannot call the servers: " + done.stderr.strip().rpartition("\n")[2])
    troubles = json.loads(done.stdout.splitlines()[-1])  # the user's sitecustomize may have printed first
    if fatal := [troubles[address] for members in servers.gpus for address in members if address in troubles]:
        raise LoadprintError(fatal[0])
    for trouble in troubles.values():
        say(f"warning: a spare cannot be used just now: {trouble}")


def launch(
    command: list[str],
    servers: Servers,
    options: Options,
    quiet: bool,
    more: Mapping[str, str] | None = None,
    afterwards: Callable[[], None] = lambda: None,
) -> NoReturn:
    """A program with a redundant GPU is recorded, unless it already is. Any other takes this process's place."""
    variables, recorders = {**servers.environment(), **(more or {})}, channel.addresses()
    channel.send(recorders, {"remote": True})
    if not servers.is_redundant or any(map(channel.is_open, recorders)):
        wrapper.become(command, variables)
    os.environ[lending.VARIABLE] = variables[lending.VARIABLE]  # for the recorder
    outcome = wrapper.run(command, options, say, variables, tied=True)
    try:
        afterwards()
        summarize_in_time(lambda: _summarize(outcome, quiet))
    finally:
        wrapper.exit_like(outcome)


def _summarize(outcome: wrapper.Outcome, quiet: bool) -> None:
    from loadprint.analysis.lending import members, protection
    from loadprint.core.run import read_run

    try:
        run = read_run(outcome.folder) if outcome.folder else None
    except LoadprintError:  # the recorder has said why
        run = None
    if run and not run.members:
        say(
            "warning: nothing was verified, as the program did not use its redundant GPU. It must use `cuda`, "
            "in a Python that keeps PYTHONPATH and is not started with -I, -E or -S"
        )
    elif run and not quiet:
        for sentence in protection(members(run), run.status):
            say(sentence)
        say(f"`loadprint report {run.id}` shows each member")


def main(arguments: argparse.Namespace) -> NoReturn:
    servers, options = _servers(arguments), recording_options(arguments)
    command = command_of(arguments, "remote --servers HOST:PORT")
    check_installed("remote", with_torch=False)
    check_reachable(servers)
    for index, members in enumerate(servers.gpus):
        if len(set(members)) < len(members):
            say(f"warning: cuda:{index} has one server twice, so {PASSING_ONLY}")
        if len(members) > 1 and (taken := next((one for one in servers.spares if one in members), None)):
            say(f"warning: the spare {taken} is a member of cuda:{index}, and may come to vote on its own results")
    launch(command, servers, options, arguments.quiet)
