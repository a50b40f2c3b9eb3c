import json
import os
import queue
import subprocess

import grpc
import psutil
import pytest

from loadprint.core.errors import LoadprintError
from loadprint.remote import wire
from loadprint.remote.server.front import Server
from loadprint.remote.server.options import Options
from loadprint.remote.server.shares import Party
from tests.remotes import ONE_THREAD, remote_command
from tests.support import LOADPRINT, eventually

TENANTS = """
    import multiprocessing, os, signal, torch
    from loadprint.remote import wire
    from loadprint.remote.client import devices, own

    def careful(n):
        own.become(f"vm{n}")
        a = torch.randint(8, (512, 512), generator=torch.manual_seed(n)).float()
        kept = [(a + i).cuda() for i in range(6)]
        row = kept[0][3]
        barrier.wait()
        for i in range(6):
            row += 1
            assert torch.equal((kept[i] @ kept[i]).cpu(), kept[i].cpu() @ kept[i].cpu())
        assert torch.equal(row.cpu(), a[3] + 6) and torch.equal(kept[5].cpu(), a + 5)
        try:
            torch.cat(kept[:3]).cpu()
        except torch.OutOfMemoryError:
            torch.cuda.synchronize()
        else:
            raise AssertionError("more than the budget")

    def stalled():
        own.become("stalled")
        x = torch.ones(900_000, device="cuda")
        torch.cuda.synchronize()
        devices.gpu().post(next(wire.chunks(x.untyped_storage().buffer.number, 0, memoryview(bytes(3 << 20)))))
        own.usage()
        barrier.wait()
        signal.pause()

    fork = multiprocessing.get_context("fork")
    barrier = fork.Barrier(6, timeout=200)
    processes = [fork.Process(target=careful, args=[n]) for n in range(5)] + [fork.Process(target=stalled)]
    for process in processes:
        process.start()
    for process in processes[:5]:
        process.join()
    processes[5].kill()
    assert [process.exitcode for process in processes[:5]] == [0] * 5
"""


@pytest.fixture(scope="module", params=["fair", "fifo"])
def served(request):
    options = Options("127.0.0.1:0", "cpu", memory_limit=4 << 20, schedule=request.param)
    server = Server(options, lambda metadata: (metadata.get(wire.TENANT_HEADER, "raw"), 1))
    yield server, server.start()
    server.stop()


def test_tenants_that_each_need_most_of_the_budget_get_right_results_beside_a_stalled_one(served):
    server, address = served
    done = subprocess.run(remote_command(address, TENANTS), capture_output=True, text=True, env=os.environ | ONE_THREAD)
    assert done.returncode == 0, done.stderr
    eventually(lambda: all(usage.ended for usage in server.usage()), 60)
    careful = [usage for usage in server.usage() if usage.tenant.startswith("vm")]
    assert len(careful) == 5
    for usage in careful:
        assert (usage.uploads, usage.upload_bytes, usage.failure) == (6, 6 << 20, None)
        assert usage.peak_resident_bytes <= 4 << 20
        assert min(usage.swap_bytes, usage.swap_seconds, usage.compute_seconds, usage.memory_waiting_seconds) > 0


def test_tensors_make_room_for_a_newcomers_context_and_come_back(served):
    server, address = served
    code = """
        import sys, torch
        kept = [torch.full((1 << 18,), i, dtype=torch.int32, device="cuda") for i in range(3)]
        for _ in range(2):
            print([int(x.max()) for x in kept], flush=True)
            sys.stdin.readline()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}

    def swapped():
        return sum(usage.swapped_bytes for usage in server.usage())

    with subprocess.Popen(remote_command(address, code), **pipes, text=True, env=os.environ | ONE_THREAD) as program:
        assert program.stdout.readline() == "[0, 1, 2]\n"
        eventually(lambda: sum(usage.resident_bytes for usage in server.usage()) >= 3 << 20)
        with server._arbiter.making_room(Party(0, "new", 1), 1 << 19):
            assert swapped() == 1 << 20
        with server._arbiter.making_room(Party(0, "new", 1), 4 << 20):
            assert swapped() == 3 << 20
            print(file=program.stdin, flush=True)
            waited = max(usage.memory_waiting_seconds for usage in server.usage() if not usage.ended)
            eventually(lambda: any(u.memory_waiting_seconds > waited + 0.1 for u in server.usage() if not u.ended))
            assert swapped() == 3 << 20
        assert program.communicate(timeout=60)[0] == "[0, 1, 2]\n"


def ending(address, first, then):
    outbox = queue.SimpleQueue()
    outbox.put(first)
    with grpc.insecure_channel(address) as channel, pytest.raises(grpc.RpcError) as caught:
        for _ in channel.stream_stream(wire.METHOD)(iter(outbox.get, None)):
            then(outbox)
    outbox.put(None)
    return caught.value.details()


def test_a_session_that_goes_wrong_is_told_why(served):
    _, address = served
    hello = wire.pack((wire.HELLO, wire.PROTOCOL))
    assert "protocol" in ending(address, wire.pack((wire.HELLO, 0)), None)
    for nonsense in (b"", b"\xc1", b"\x05", wire.pack((99,))):
        assert "malformed" in ending(address, hello, lambda outbox, nonsense=nonsense: outbox.put(nonsense))

    def kill(_):
        nurseries = [one for one in psutil.Process().children() if "loadprint.remote.server.nursery" in one.cmdline()]
        assert nurseries
        for nursery in nurseries:
            nursery.kill()

    assert "died" in ending(address, hello, kill)
    assert "malformed" in ending(address, hello, lambda outbox: outbox.put(b""))


def test_a_missing_device_is_an_error_at_the_start():
    with pytest.raises(LoadprintError, match="cannot use cuda:99: PyTorch sees"):
        Server(Options("127.0.0.1:0", "cuda:99"), lambda _: ("nobody", 1)).start()


def test_contend_records_the_servers_own_times(tmp_path):
    options = "--device cpu --schedule fifo --memory-limit 1MiB --size 256 --tenants 2 --steps 4 --format json"
    command = [*LOADPRINT, "contend", "--store", str(tmp_path), *options.split()]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | ONE_THREAD)
    assert done.returncode == 0, done.stderr
    served = json.loads(done.stdout)[0]["served"]
    assert list(served) == ["tenant-1", "tenant-2"]
    assert all(min(times["upload_seconds"], times["download_seconds"]) > 0 for times in served.values())
    assert sum(times["waiting_seconds"] for times in served.values()) > 0
