"""Real programs on real servers that are made to fail."""

import json
import os
import re
import subprocess
from contextlib import ExitStack, suppress
from urllib.request import urlopen

import psutil
import pytest

from tests.remotes import ONE_THREAD, remote_command, run_remote, serving
from tests.support import eventually, profiles

# Its state stays on the GPU, it draws random numbers there, and some of its shapes depend on its data.
# Two members that flip the same bit agree, so it has hardly a tensor small enough for that to happen by chance.
TRAINING = """
    import hashlib, sys, torch
    torch.manual_seed(0)
    weights = [(torch.randn(64, 64) / 8).cuda().requires_grad_() for _ in range(2)]
    table, seen = torch.zeros(30_000, device="cuda"), hashlib.sha256()
    for step in range(STEPS):
        x = torch.randn(128, 64).cuda()
        y = torch.nn.functional.dropout((x @ weights[0]).tanh(), 0.1) @ weights[1]
        losses = y[y > 0].square()
        losses.backward(torch.full_like(losses, 1 / 4096))
        with torch.no_grad():
            for weight in weights:
                weight -= 0.01 * weight.grad
                weight.grad = None
            table.index_add_(0, torch.randint(30_000, (128,), device="cuda"), y[:, 0])
        if step % 10 == 9:
            table += torch.rand(30_000).cuda()
            seen.update(losses.detach().cpu().numpy().tobytes() + table.cpu().numpy().tobytes())
        if step == STEPS // 2 and PAUSE:
            print("half way", flush=True)
            sys.stdin.readline()
    seen.update(b"".join(weight.detach().cpu().numpy().tobytes() for weight in weights))
    print(seen.hexdigest())
"""
SOME = "download:0.1,upload:0.03,output:0.004,resident:0.004"
OPTIONS = {
    "good": (),
    "flaky": ("--inject-faults", SOME, "--fault-seed", 1),
    "flaky_too": ("--inject-faults", SOME, "--fault-seed", 1001),
    "broken": ("--inject-faults", "output:1", "--fault-seed", 2),
    "smudging": ("--inject-faults", "upload:0.02", "--fault-seed", 4),
    "garbling": ("--inject-faults", "download:1", "--fault-seed", 3),
}


def training(steps=100, pause=False):
    return TRAINING.replace("STEPS", str(steps)).replace("PAUSE", str(pause))


@pytest.fixture(scope="module")
def at(tmp_path_factory):
    """Addresses, by name."""
    with ExitStack() as stack:
        servers = {name: stack.enter_context(serving(tmp_path_factory.mktemp(name), *o)) for name, o in OPTIONS.items()}

        def addresses(*names):
            return ",".join(servers[name].address for name in names)

        addresses.servers = servers
        yield addresses


@pytest.fixture(scope="module")
def clean(at):
    done = run_remote(at("good"), training())
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_healthy_members_raise_no_alarm(at, clean):
    done = run_remote(at("good", "good"), training())
    assert (done.returncode, done.stdout) == (0, clean), done.stderr
    assert "At fault" not in done.stderr


def test_the_faults_do_harm_without_protection(at, clean):
    assert run_remote(at("flaky"), training()).stdout != clean


def test_faults_of_all_kinds_on_both_members_are_repaired(at, clean):
    done = run_remote(at("flaky", "flaky_too"), training())
    assert (done.returncode, done.stdout) == (0, clean), done.stderr
    assert "At fault" in done.stderr


@pytest.mark.parametrize("first_look", ["pass", "assert start.elapsed_time(end) > 0"])
def test_unlike_faults_that_fail_a_call_alike_are_repaired(at, first_look):
    """Nearly any flipped bit puts these indices out of range, and PyTorch's message does not say what they were."""
    code = f"""
        import torch
        table, total = torch.ones(2, 1, device="cuda"), torch.zeros(1, device="cuda")
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(150):
            total += torch.nn.functional.embedding(torch.zeros(4096, dtype=torch.long).cuda(), table).sum()
        end.record()
        {first_look}
        print(total.item())
    """
    done = run_remote(at("smudging", "smudging"), code)
    assert (done.returncode, done.stdout) == (0, f"{150 * 4096.0}\n"), done.stderr


def test_the_faulty_member_is_named(at, clean):
    done = run_remote(at("flaky", "good"), training())
    assert (done.returncode, done.stdout) == (0, clean), done.stderr
    blamed = [line.partition("At fault:")[2] for line in done.stderr.splitlines() if "At fault:" in line]
    assert blamed
    assert all(at("flaky") in line and at("good") not in line for line in blamed)


def test_a_lasting_fault_stops_the_program(at):
    done = run_remote(at("good", "broken"), training())
    assert (done.returncode, done.stdout) == (1, "")
    assert f"The suspect is {at('broken')}" in done.stderr


def test_a_lasting_fault_is_on_record_though_the_program_hides_it(at):
    code = """
        import contextlib, torch
        with contextlib.suppress(RuntimeError):
            print((torch.ones(4096).cuda() * 2).cpu())
    """
    done = run_remote(at("good", "broken"), code)
    assert (done.returncode, done.stdout) == (0, "")
    assert "cuda:0 was STOPPED" in done.stderr and "could not be repaired" in done.stderr
    assert all(member["stopped"] and member["replay_seconds"] for member in profiles()[0]["redundancy"])


def test_an_operator_on_which_all_waver_is_itself_suspected(at):
    done = run_remote(at("broken", "broken"), training())
    assert (done.returncode, done.stdout) == (1, "")
    assert "the operator itself may not be deterministic" in done.stderr
    assert [member["faults"] for member in profiles()[0]["redundancy"]] == [0, 0]


def test_bytes_that_always_arrive_damaged_stop_the_program(at):
    done = run_remote(
        at("garbling", "garbling"), "import torch; print(torch.ones(4, dtype=torch.uint8).cuda().tolist())"
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert "arrived damaged 20 times" in done.stderr


@pytest.mark.parametrize("third", ["member", "spare"])
def test_a_third_server_outvotes_a_lasting_fault(at, clean, third):
    spare = ("--tenant", third, *(("--spare", at("good")) if third == "spare" else ()))
    done = run_remote(at("broken", "good") if third == "spare" else at("broken", "good", "good"), training(), *spare)
    assert (done.returncode, done.stdout) == (0, clean), done.stderr
    assert f"lost a member: {at('broken')}" in done.stderr
    assert "NO LONGER PROTECTED" not in done.stderr
    [faults] = [member["faults"] for member in profiles()[0]["redundancy"] if member["lost"]]
    assert faults
    eventually(lambda: exported(at.servers["broken"], "faults", third) == faults)


def exported(server, total, tenant):
    page = urlopen(re.search(r"http://\S+/metrics", server.log.read_text())[0]).read().decode()
    return sum(
        map(float, re.findall(rf'^loadprint_redundancy_{total}_total{{.*tenant="{tenant}".*}} (.+)', page, re.M))
    )


def losing_a_member(start, folder, survivor, code, *options):
    """The other member's server is killed when the program is half way."""
    with serving(folder) as mortal:
        command = remote_command(f"{mortal.address},{survivor}", code, *options)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        program = start(command, **pipes, text=True, env=os.environ | ONE_THREAD)
        assert program.stdout.readline() == "half way\n"
    output, errors = program.communicate("\n")
    return subprocess.CompletedProcess(command, program.returncode, output, errors)


@pytest.mark.parametrize("spare", [None, "flaky"])
def test_a_member_that_dies_does_not_end_the_job(at, clean, tmp_path, start, spare):
    options = ("--spare", at(spare)) if spare else ()
    done = losing_a_member(start, tmp_path / "mortal", at("good"), training(pause=True), *options)
    assert (done.returncode, done.stdout) == (0, clean), done.stderr
    assert ("NO LONGER PROTECTED" in done.stderr) == (spare is None)
    if spare:
        assert "takes its place" in done.stderr
        assert next(m for m in profiles()[0]["redundancy"] if m["server"] == at(spare))["checks"] >= 50


@pytest.mark.parametrize("sessions", [1, 2])
def test_a_member_known_to_err_is_never_left_to_itself(tmp_path, start, sessions):
    code = """
        import sys, torch
        def is_right():
            return all(torch.equal(torch.zeros(4096).cuda().cpu(), torch.zeros(4096)) for _ in range(200))
        assert is_right()
        print("half way", flush=True)
        sys.stdin.readline()
        print(is_right())
    """
    options = ("--inject-faults", "upload:0.05", "--fault-seed", 1, "--max-sessions", sessions)
    with serving(tmp_path / "erring", *options) as erring:
        done = losing_a_member(start, tmp_path / "mortal", erring.address, code)
    if sessions == 2:
        assert (done.returncode, done.stdout) == (0, "True\n"), done.stderr
        assert "NO LONGER PROTECTED against a lasting defect" in done.stderr
    else:
        assert (done.returncode, done.stdout) == (1, "")
        assert "has given wrong results and cannot be checked" in done.stderr


def test_a_member_that_each_download_cuts_off_does_not_return_for_ever(at):
    code = f"""
        import torch
        from loadprint.remote.client.redundant import route
        def cut(link, *more, receive=route.receive_download):
            if link.address == "{at("smudging")}":
                link._stream.cancel()
            return receive(link, *more)
        route.receive_download = cut
        print(torch.ones(1, device="cuda").item())
    """
    done = run_remote(at("good", "smudging"), code)
    assert (done.returncode, done.stdout) == (0, "1.0\n"), done.stderr
    assert "NO LONGER PROTECTED" in done.stderr


def test_a_member_that_hangs_is_named(at, tmp_path, start):
    code = """
        import sys, torch
        from loadprint.remote.client.redundant import watch
        watch._PATIENCE = 0.1
        ones = torch.ones(1, device="cuda")
        print(ones.item(), flush=True)
        sys.stdin.readline()
        print(ones.item())
    """
    with serving(tmp_path / "hanging") as hanging:
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = remote_command(f"{at('good')},{hanging.address}", code)
        program = start(command, **pipes, text=True, env=os.environ | ONE_THREAD)
        assert program.stdout.readline() == "1.0\n"
        workers = psutil.Process(hanging.process.pid).children(recursive=True)
        for worker in workers:
            worker.suspend()
        print(file=program.stdin, flush=True)
        assert any("has waited" in line and hanging.address in line for line in program.stderr)
        hanging.kill()
        for worker in workers:
            with suppress(psutil.NoSuchProcess):
                worker.kill()
    assert (program.stdout.read(), program.wait()) == ("1.0\n", 0)


def test_a_call_that_fits_only_one_members_memory_is_no_fault(at, tmp_path):
    code = """
        import torch
        x = torch.ones(900_000, device="cuda")
        try:
            (x + x * 2).sum().item()
        except torch.OutOfMemoryError:
            print(x.sum().item())
    """
    with serving(tmp_path, "--memory-limit", "4MiB") as small:
        done = run_remote(f"{at('good')},{small.address}", code)
    assert (done.returncode, done.stdout) == (0, "900000.0\n"), done.stderr


@pytest.mark.parametrize("third", [None, "spare", "member"])
def test_a_member_whose_room_another_job_has_taken_is_lost_and_not_blamed(at, clean, tmp_path, start, third):
    holding = (
        "import sys, torch; x = torch.ones(900_000, device='cuda'); print(x[0].item(), flush=True); sys.stdin.read()"
    )
    with serving(tmp_path, "--memory-limit", "4MiB", "--swap-limit", "4MiB") as small:
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        assert start(remote_command(small.address, holding), **pipes).stdout.readline()
        members = f"{small.address},{at('good', 'good') if third == 'member' else at('good')}"
        code = f"\n    import torch; ballast = torch.ones(110_000, device='cuda'){training()}"
        done = run_remote(members, code, *(("--spare", at("good")) if third == "spare" else ()))
    assert (done.returncode, done.stdout) == (0, clean), done.stderr
    assert "has less room than the others" in done.stderr
    assert ("NO LONGER PROTECTED" in done.stderr) == (third is None)
    assert not any(member["mismatches"] or member["faults"] for member in profiles()[0]["redundancy"])


def test_unlike_devices_are_refused(at, tmp_path, monkeypatch):
    monkeypatch.setenv("ATEN_CPU_CAPABILITY", "default")
    with serving(tmp_path) as plain:
        done = run_remote(f"{at('good')},{plain.address}", "import torch; torch.ones(1).cuda()")
    assert done.returncode == 1
    assert "cannot be compared bit by bit" in done.stderr


def test_what_new_memory_held_before_raises_no_alarm(tmp_path, monkeypatch):
    code = """
        import torch
        from torch import nn
        for batch, shape in ((4, torch.contiguous_format), (4, torch.channels_last), (0, torch.contiguous_format)):
            layers = nn.Conv2d(4, 8, 3, 2, groups=2), nn.BatchNorm2d(8), nn.ConvTranspose2d(8, 4, 1, 3)
            model = nn.Sequential(*layers, nn.BatchNorm2d(4).eval()).to("cuda", memory_format=shape)
            x = torch.randn(batch, 4, 32, 32, device="cuda").to(memory_format=shape).requires_grad_()
            y = model(x)
            y.masked_fill(y < 0, 0).double().clone().sum().backward()
            results = (y, x.grad, *(one.grad for one in model.parameters()), torch.empty(999, device="cuda"))
            print(sum(one.cpu().isnan().any().item() for one in results))
    """
    with ExitStack() as stack:
        servers = []
        for byte in ("85", "127"):  # with which glibc fills what it hands out
            monkeypatch.setenv("MALLOC_PERTURB_", byte)
            servers.append(stack.enter_context(serving(tmp_path / byte)))
        done = run_remote(",".join(server.address for server in servers), code)
    assert done.stdout.split() == ["1"] * 3, done.stderr
    assert "no mismatch" in done.stderr


def test_operators_without_a_deterministic_kernel_and_mistakes(at):
    code = """
        import json, torch
        x = torch.zeros(4, device="cuda")
        x.put_(torch.tensor([1, 1, 3]).cuda(), torch.tensor([5.0, 6.0, 7.0]).cuda())
        try:
            x[torch.tensor([9]).cuda()].item()
        except IndexError:
            print(json.dumps([x.tolist(), torch.empty(3, device="cuda").view(torch.int32).unique().numel()]))
    """
    done = run_remote(at("good", "good"), code)
    assert json.loads(done.stdout) == [[0, 6, 0, 7], 1], done.stderr
    assert "At fault" not in done.stderr
