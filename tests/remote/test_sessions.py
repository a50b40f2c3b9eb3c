"""What a program is told when a server is full, when its swap limit is reached, and when it dies."""

import os
import subprocess
from contextlib import ExitStack

import pytest

from loadprint.remote.client.link import Link
from loadprint.remote.client.servers import Servers
from loadprint.remote.errors import LostError
from loadprint.remote.server.front import Server
from loadprint.remote.server.options import Options
from tests.remotes import ONE_THREAD, remote_command, run_remote, serving
from tests.support import eventually

PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | {"text": True}


@pytest.fixture(scope="module")
def served():
    options = Options("127.0.0.1:0", "cpu", most_sessions=3, most_sessions_per_tenant=2)
    server = Server(options, lambda metadata: (metadata["loadprint-tenant"], 1))
    yield server, server.start()
    server.stop()


def live(server, tenant):
    return [usage for usage in server.usage() if usage.tenant == tenant and not usage.ended]


def test_a_refusal_names_the_limit(served):
    server, address = served
    links = []

    def join(tenant):
        links.append(Link(address, Servers([], [], tenant)).greet())

    join("ann")
    join("ann")
    with pytest.raises(LostError, match="this tenant already has 2 sessions"):
        join("ann")
    join("bob")
    with pytest.raises(LostError, match="it is full, with 3 sessions"):
        join("bob")
    for link in links:
        link.close()
    eventually(lambda: not (live(server, "ann") or live(server, "bob")), 60)


REFUSED = """
    import sys, torch
    try:
        torch.ones(1).cuda()
    except RuntimeError as error:
        kept = error
        print(error, flush=True)
    sys.stdin.read()
"""


def test_a_program_that_is_refused_one_gpu_keeps_none(served, start):
    server, address = served
    command = remote_command(f"{address} {address} {address}", REFUSED, "--tenant", "greedy")
    job = start(command, env=os.environ | ONE_THREAD, **PIPES)
    assert "already has 2 sessions" in job.stdout.readline()
    eventually(lambda: sum(usage.tenant == "greedy" and bool(usage.ended) for usage in server.usage()) == 2, 60)
    assert job.poll() is None


OUTLIVES = """
    import sys, torch
    kept = []
    try:
        while True:
            more = torch.full((1 << 18,), float(len(kept))).cuda()
            torch.cuda.synchronize()
            kept.append(more)
    except torch.OutOfMemoryError as error:
        assert "swap limit" in str(error)
    print([one.cpu()[-1].item() for one in kept], flush=True)
    sys.stdin.read()
    kept[0].cpu()
"""


SKIPS = """
    import torch
    from torch import nn
    def train(batches):
        torch.manual_seed(0)
        layers = [one for _ in range(8) for one in (nn.Linear(64, 64), nn.Tanh())]
        model = nn.Sequential(*layers, nn.BatchNorm1d(64)).cuda()
        optimizer, losses = torch.optim.Adam(model.parameters()), []
        for batch in batches:
            try:
                optimizer.zero_grad()
                loss = model(torch.arange(batch * 64.0).view(batch, 64).sin().cuda()).abs().mean()
                loss.backward()
                optimizer.step()
                losses.append(loss.item())
            except torch.OutOfMemoryError as error:
                print("swap limit" if "swap limit" in str(error) else "one call")
        return losses
    assert train([64, 3000, 64, 1200, 64]) == train([64, 64, 64])

    # As for a kernel's workspace, which no client can foresee.
    from loadprint.remote.client import room
    room.check = lambda *_: None
    kept = torch.ones(1, device="cuda")
    kept += torch.ones(200_000, device="cuda").exp().sum()
    for _ in range(2):
        try:
            kept.item()
        except RuntimeError as error:
            print(type(error).__name__, "out of memory" in str(error))
"""


@pytest.mark.parametrize("members", [1, 2])
def test_a_batch_that_does_not_fit_can_be_skipped(tmp_path, members):
    with ExitStack() as stack:
        limits = [("--memory-limit", "1MiB", "--swap-limit", limit) for limit in ("2MiB", "64MiB")[:members]]
        servers = [stack.enter_context(serving(tmp_path / str(n), *own)) for n, own in enumerate(limits)]
        done = run_remote(",".join(server.address for server in servers), SKIPS)
    said = ["one call", "swap limit", "OutOfMemoryError True", "RuntimeError False"]
    assert (done.returncode, done.stdout.splitlines()) == (0, said), done.stderr
    assert members == 1 or "no mismatch" in done.stderr


def test_a_program_outlives_the_swap_limit_and_is_told_once_of_its_servers_death(start, tmp_path):
    with serving(tmp_path, "--memory-limit", "2MiB", "--swap-limit", "4MiB", "--no-record") as server:
        job = start(remote_command(server.address, OUTLIVES), env=os.environ | ONE_THREAD, **PIPES)
        assert job.stdout.readline() == "[0.0, 1.0, 2.0, 3.0]\n"
    _, said = job.communicate()
    assert job.returncode == 1 and said.count("the session has ended") == 1
