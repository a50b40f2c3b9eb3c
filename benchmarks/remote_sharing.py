"""How a GPU server shares its device under `fifo` and `fair`: python benchmarks/remote_sharing.py [PART...]

study    five tenants upload two matrices, multiply them and download the product, in a budget that fits one call
light    a light tenant's waiting beside a greedy uploader, and beside a greedy computer
weights  two greedy tenants of weights 1 and 3, and two of one weight whose uploads differ in size
assert   one tenant trips a device-side assert while another goes on
bulk     one tenant's upload and download speed, and the cost of a small call

Tenants repeat their step for a fixed time. Waiting and swap times are the server's own.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from remote_common import remote_command, serving

PARTS = ("study", "light", "weights", "assert", "bulk")
SCHEDULES = ("fifo", "fair")
STUDY_TURNS = ("fifo", "fair", "fair", "fifo", "fifo", "fair")
WAITS = ("transfer_waiting", "compute_waiting", "memory_waiting")
Step = Callable[[], object]
torch: Any = None


def study(size: int) -> Step:
    a, b, product = (torch.full((size, size), value) for value in (1.0, 2.0, 0.0))

    def step() -> None:
        product[-1, -1] = 0
        product.copy_(a.cuda() @ b.cuda())
        assert product[-1, -1] == product[0, 0] == 2 * size

    return step


def uploader(size: int) -> Step:
    source, target = torch.ones(size, size), torch.zeros(size, size, device="cuda")
    return lambda: (target.copy_(source), torch.cuda.synchronize())


def computer(size: int, products: int = 8) -> Step:
    a, out = (torch.ones(size, size, device="cuda") for _ in range(2))
    return lambda: ([torch.mm(a, a, out=out) for _ in range(products)], torch.cuda.synchronize())


def light() -> Step:
    a = torch.ones(256, 256)

    def step() -> None:
        there = a.cuda()
        assert (there @ there).cpu()[0, 0] == 256
        time.sleep(0.02)

    return step


def reckless() -> Step:
    def step() -> None:
        time.sleep(0.3)
        torch.ones(4, device="cuda")[torch.tensor([99], device="cuda")].cpu()

    torch.cuda.init()
    return step


def tenant(name: str, address: str, make: Callable[[], Step], seconds: float, barrier: Any, pipe: Any) -> None:
    from loadprint.remote.client import own

    result: dict[str, Any]
    try:
        own.become(name, address)
        torch.set_num_threads(1)
        step = make()
        if make is not reckless:
            step()
        barrier.wait(60)
        before, began, steps = Counter(own.usage()), time.monotonic(), 0
        while time.monotonic() < began + seconds:
            step()
            steps += 1
        elapsed, after = time.monotonic() - began, own.usage()
        result = {key.removesuffix("_seconds"): (value - before[key]) / steps for key, value in after.items()}
        result |= {"steps": steps, "elapsed": elapsed, "step": elapsed / steps}
    except Exception as error:
        barrier.abort()
        result = {"error": f"{type(error).__name__}: {str(error).splitlines()[:1]}"}
    pipe.send(result)
    os._exit(0)


def together(address: str, tenants: dict[str, Callable[[], Step]], seconds: float) -> dict[str, Any]:
    """Each tenant's means for one step."""
    context = multiprocessing.get_context("fork")
    barrier, running, found = context.Barrier(len(tenants)), {}, {}
    for name, make in tenants.items():
        ours, theirs = context.Pipe()
        running[name] = ours, context.Process(target=tenant, args=(name, address, make, seconds, barrier, theirs))
        running[name][1].start()
        theirs.close()
    deadline = time.monotonic() + seconds + 30
    for name, (pipe, process) in running.items():
        told = pipe.recv() if pipe.poll(max(0, deadline - time.monotonic())) else {"error": "no result in time"}
        process.kill()
        process.join()
        found[name] = own = Counter(told)
        stages = ("step", "upload", "compute", "download", "swap", *WAITS)
        times = told.get("error") or f"{own['steps']} steps; ms: " + ", ".join(
            f"{s} {own[s] * 1e3:.1f}" for s in stages
        )
        print(f"    {name}: {times}", flush=True)
    return found


def waiting(own: Any) -> float:
    return float(sum(own[cause] for cause in WAITS))


def jain(values: list[float]) -> float:
    return sum(values) ** 2 / len(values) / sum(value**2 for value in values)


def run_study(servers: dict[str, str], scale: int, seconds: float) -> None:
    """The schedules take turns, so that a drift in the host's speed of copying meets both alike."""
    for size in (7168 // scale, 8192 // scale):
        rates: dict[str, list[float]] = {schedule: [] for schedule in servers}
        tenants: dict[str, Callable[[], Step]] = {f"vm{n}": partial(study, size) for n in range(1, 6)}
        for schedule in STUDY_TURNS:
            print(f"  {size}, {schedule}", flush=True)
            found = together(servers[schedule], tenants, 2 * seconds).values()
            times = [own["upload"] + own["download"] + own["swap"] + waiting(own) for own in found]
            elapsed = max(own["elapsed"] for own in found)
            rates[schedule].append(rate := sum(own["steps"] for own in found) / elapsed)
            busy = sum(own["upload"] * own["steps"] for own in found) / elapsed
            print(f"    Jain's index of transfer, swap and waiting {jain(times):.4f}; {rate:.2f} steps/s")
            print(f"    someone uploaded for {busy:.1%} of the time")
        print(f"  {size}: fair has {sum(rates['fair']) / sum(rates['fifo']):.1%} of fifo's throughput")


def run_light(servers: dict[str, str], scale: int, seconds: float) -> None:
    for greedy in (uploader, computer):
        waits = {}
        for schedule, address in servers.items():
            print(f"  beside a greedy {greedy.__name__}, {schedule}", flush=True)
            tenants: dict[str, Callable[[], Step]] = {"greedy": partial(greedy, 8192 // scale), "light": light}
            waits[schedule] = waiting(together(address, tenants, seconds)["light"])
        print(f"  under fair the light tenant waits {waits['fair'] / waits['fifo']:.1%} of what it does under fifo")


def run_weights(servers: dict[str, str], scale: int, seconds: float) -> None:
    for greedy, size in ((uploader, 4096), (computer, 4096)):
        found = together(servers["fair"], dict.fromkeys(("one", "three"), partial(greedy, size // scale)), seconds)
        print(f"  {greedy.__name__}s of weights 1 and 3: 1 to {found['one']['step'] / found['three']['step']:.2f}")
    sizes = {"small": 4096, "large": 8192}
    found = together(servers["fair"], {name: partial(uploader, size // scale) for name, size in sizes.items()}, seconds)
    small, large = (own["upload"] / own["step"] for own in found.values())
    print(f"  upload time of equal tenants, small uploads to large: 1 to {large / small:.2f}")


def run_assert(servers: dict[str, str], scale: int, seconds: float) -> None:
    found = together(servers["fair"], {"reckless": reckless, "careful": partial(study, 2048 // scale)}, 1)
    print(f"  only the reckless tenant failed: {'error' in found['reckless'] and 'error' not in found['careful']}")


def run_bulk(servers: dict[str, str], scale: int, seconds: float) -> None:
    size = 5792 // scale

    def downloader() -> Step:
        source, target = torch.ones(size, size, device="cuda"), torch.ones(size, size)
        return lambda: target.copy_(source)

    def caller() -> Step:
        x = torch.zeros(1, device="cuda")
        return lambda: ([x.add_(1) for _ in range(5000)], x.item())

    for way, make in (("upload", partial(uploader, size)), ("download", downloader)):
        own = together(servers["fair"], {way: make}, 0.7)[way]
        print(f"  {way}: {own[way + '_bytes'] / own['step'] / 1e9:.2f} GB/s")
    print(f"  a small call: {together(servers['fair'], {'calls': caller}, 0.5)['calls']['step'] / 5000 * 1e6:.1f} us")


def main() -> None:
    global torch
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="default: all")
    parser.add_argument("--device", default="cuda:0", help="cuda:N, or cpu for matrices an eighth as wide")
    parser.add_argument("--seconds", type=float, default=2, help="of each case; twice that for each turn of the study")
    parser.add_argument("--servers", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    scale = 8 if arguments.device == "cpu" and arguments.parts != ["bulk"] else 1
    if arguments.servers:  # PyTorch is loaded once, and every tenant is forked from here
        torch = __import__("torch")
        for part in arguments.parts or PARTS:
            began = time.monotonic()
            print(part, flush=True)
            try:
                globals()[f"run_{part}"](arguments.servers, scale, arguments.seconds)
            except (ZeroDivisionError, EOFError):
                print("  failed")
            print(f"  ({time.monotonic() - began:.0f} s)", flush=True)
        return
    limit = f"{1024 // scale**2}MiB"
    with ExitStack() as stack:
        options = ("--memory-limit", limit, "--weight", "three=3", "--no-record")
        started = {
            one: stack.enter_context(serving(arguments.device, "--schedule", one, *options)) for one in SCHEDULES
        }
        servers = {schedule: server.address for schedule, server in started.items()}
        subprocess.run(remote_command(servers["fair"], [sys.executable, *sys.argv, "--servers", json.dumps(servers)]))
        for server in started.values():
            print(server.log.read_text()[-600:], file=sys.stderr)


if __name__ == "__main__":
    main()
