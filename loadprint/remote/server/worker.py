"""The process that runs one session."""

import socket
import warnings
from contextlib import suppress
from typing import Any

import psutil
import torch

from loadprint.core.units import counted
from loadprint.remote import wire
from loadprint.remote.server import allowed, control, heap
from loadprint.remote.server.faults import Faults
from loadprint.remote.server.leases import Leases
from loadprint.remote.server.memory import Memory
from loadprint.remote.server.meter import CudaMeter, Ending, Meter
from loadprint.remote.server.pipe import Pipe
from loadprint.remote.server.session import Session


def describe(device: torch.device) -> dict[str, Any]:
    """The answer to HELLO. Servers give the same bits only if their `kind` is the same."""
    if device.type == "cuda":
        card = torch.cuda.get_device_properties(device)
        facts = {
            "name": card.name,
            "uuid": f"GPU-{card.uuid}",
            "capability": (card.major, card.minor),
            "multiprocessors": card.multi_processor_count,
            "memory": card.total_memory,
            "properties": {n: v for n in dir(card) if not n.startswith("_") and type(v := getattr(card, n)) is int},
            "kind": f"{card.name} ({card.multi_processor_count} SMs, cuDNN {torch.backends.cudnn.version()})",  # type: ignore[no-untyped-call]
        }
    else:
        name = f"CPU ({torch.backends.cpu.get_cpu_capability()})"
        facts = {
            "name": name,
            "uuid": None,
            "capability": (8, 0),
            "multiprocessors": torch.get_num_threads(),
            "memory": psutil.virtual_memory().total,
            "kind": name,
        }
    return {
        **facts,
        "protocol": wire.PROTOCOL,
        "device": device.type,
        "torch": str(torch.__version__),
        "threads": torch.get_num_threads(),
        "operators": sorted(allowed.operators(device.type)),
        "whole": sorted(allowed.whole(device.type)),
    }


def _open(name: str) -> tuple[torch.device, int]:
    """The device, with its context made, and its free bytes."""
    if name == "cpu":
        return torch.device(name), psutil.virtual_memory().available
    device = torch.device("cuda", torch.device(name).index or 0)
    if device.index >= (found := torch.cuda.device_count()):
        raise RuntimeError(f"PyTorch sees {counted(found, 'GPU')} here. To serve without one, give --device cpu")
    torch.cuda.set_device(device)
    torch.cuda.init()  # type: ignore[no-untyped-call]
    torch.cuda.synchronize(device)
    return device, torch.cuda.mem_get_info(device)[0]


def _serve(calls: socket.socket, orders: socket.socket, name: str) -> None:
    try:
        device, free = _open(name)
    except RuntimeError as error:
        raise Ending(f"cannot use {name}: {str(error).partition(chr(10))[0]}") from None
    hello = describe(device)
    orders.send(wire.pack((control.READY, {"free": free} | {key: hello[key] for key in ("name", "uuid", "memory")})))
    if not (begin := orders.recv(control.LARGEST)):
        return
    _, budget, swap_limit, room, fair, rates, seed = wire.unpack(begin)
    meter, faults = CudaMeter(device) if device.type == "cuda" else Meter(), Faults(rates, seed)
    leases = Leases(orders, calls, meter, fair)
    leases.memory = Memory(device, meter, budget, room, leases.acquire)
    hello |= {"memory": budget, "swap_limit": swap_limit}
    session = Session(Pipe(calls, leases.wait_for_client), leases, meter, faults, hello)
    leases.extras = lambda: {"faults": dict(faults.injected), "tally": session.tally}
    try:
        session.serve()
    finally:
        with suppress(Ending):
            meter.pause()
        leases.report()


def work(calls: socket.socket, orders: socket.socket, name: str) -> None:
    warnings.simplefilter("ignore")  # they are about a client's program, not for the server's log
    torch.set_grad_enabled(False)
    heap.keep_freed_memory(512 << 20)  # a CPU's tensors lie there, and so do snapshots
    with suppress(EOFError, ConnectionError):
        try:
            _serve(calls, orders, name)
        except Ending as ending:
            if ending.args:
                orders.send(wire.pack((control.FAILED, str(ending)[:500])))
