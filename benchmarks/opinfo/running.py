"""Running the cases in forked processes. One that loses its GPU, as to a device-side assert, is replaced."""

import argparse
import multiprocessing
import os
import pickle
import random
import re
import sys
import warnings
from multiprocessing.connection import wait
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from opinfo.cases import Case, Job, jobs, moved, tensors_in
from opinfo.verdicts import Failed, Seen

_WIDER = {torch.bfloat16: torch.float32, torch.complex32: torch.complex64}
_todo: list[Job] = []


def _seen(value: Any, given: list[torch.Tensor], defined: bool) -> Any:
    if not isinstance(value, torch.Tensor):
        return value if isinstance(value, int | float | complex | None) else type(value).__name__
    value = value.detach() if value.layout == torch.strided else value.detach().to_dense()
    storage = value.untyped_storage()._cdata
    shared = [
        n for n, one in enumerate(given) if one.layout == torch.strided and one.untyped_storage()._cdata == storage
    ]
    alias = (shared[0], value.storage_offset()) if shared and value.numel() else None
    stride = tuple(step if n > 1 and value.numel() else 0 for n, step in zip(value.shape, value.stride(), strict=True))
    values = value.cpu().to(_WIDER.get(value.dtype, value.dtype)).numpy(force=True).copy() if defined else None
    return Seen((str(value.dtype), tuple(value.shape)), stride, alias, values)


def _synchronize(device: str) -> None:
    if device.startswith("cuda"):
        torch.cuda.synchronize(device)


def _mismatches() -> int:
    """After comparing every buffer that the redundant servers hold."""
    from loadprint.remote.client import devices

    gpu: Any = devices.gpu()

    def check(before: Any) -> None:
        gpu._route.send(before)
        gpu._route._check_state()

    gpu._run(check).wait()
    return sum(member.tally.mismatches for member in gpu._route._team.members)


def _observe(case: Case, device: str, redundant: bool) -> Failed | list[Any]:
    seen: Failed | list[Any]
    before = _mismatches() if redundant else 0
    try:
        args, kwargs = moved(case.arguments, device)
        given = tensors_in((args, kwargs))
        versions = [tensor._version for tensor in given]
        torch.default_generator.manual_seed(1)
        torch.cuda.manual_seed_all(1)
        # What autograd saves for the backward pass is compared too.
        saved: list[torch.Tensor] = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t.detach(), lambda t: t):  # type: ignore[func-returns-value]
            results = case.call(*args, **kwargs)
        _synchronize(device)
        seen = [_seen(value, given, case.defined) for value in (*tree_leaves(results), *given[:4])]
        # Autograd must know which were written.
        seen.append([tensor._version > version for tensor, version in zip(given, versions, strict=True)])
        if redundant and _mismatches() > before:
            seen = Failed("alarm", "repaired by a replay")
    except Exception as error:
        kind = type(error).__name__
        kind = {"CorruptionError": "alarm", "RemoteError": "RuntimeError", "AcceleratorError": "RuntimeError"}.get(
            kind, kind
        )
        seen = Failed(kind, str(error)[:400])
    return seen


def _is_usable(device: str) -> bool:
    for _ in range(2):  # the first may only bring an earlier call's error
        try:
            _synchronize(device)
        except Exception:
            continue
        return True
    return False


def _work(taken: Any, options: argparse.Namespace) -> None:
    todo = _list_jobs(options)
    places = {"local": options.device, "remote": "cuda:0"}
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # asserts and LAPACK write there
    usable = True
    while usable:
        with taken.get_lock():
            number = taken.value
            taken.value += 1
        if number >= len(todo):
            break
        job = todo[number]
        try:
            cases = list(job.cases())
        except Exception as error:
            print(f"no samples: {job.name} {job.dtype}: {str(error)[:100]}", flush=True)
            continue
        for side in options.sides.split(","):
            seen = {}
            for case in cases:
                seen[case.name] = found = _observe(case, places[side], options.redundant and side == "remote")
                if isinstance(found, Failed) and not (usable := _is_usable(places[side])):
                    break
            path = options.folder / f"{number}.{side}-part"
            path.write_bytes(pickle.dumps((job.name, job.dtype, seen)))
            path.rename(path.with_suffix(f".{side}"))
    os._exit(0)  # a session that has lost its GPU would fail the process


def _list_jobs(options: argparse.Namespace) -> list[Job]:
    if not _todo:
        warnings.simplefilter("ignore")
        every = jobs(torch.device(options.device).type, options.dtypes.split(","), options.samples, options.seed)
        _todo.extend(job for job in every if re.search(options.only, job.name))
        random.Random(options.seed).shuffle(_todo)
        del _todo[round(len(_todo) * options.share) :]
        # If time runs out, each operator has had one dtype.
        _todo.sort(key=lambda job: job.dtype != options.dtypes.partition(",")[0])
    return _todo


def _can_fork(device: str) -> bool:
    """Not if building the tables has started the driver after all."""

    def use() -> None:
        sys.stderr = None
        torch.ones(1, device=device).item()

    probe = multiprocessing.get_context("fork").Process(target=use)
    probe.start()
    probe.join()
    return not probe.exitcode


def run(options: argparse.Namespace) -> None:
    todo = _list_jobs(options)
    context: Any = multiprocessing.get_context(
        "fork" if options.sides != "local" or _can_fork(options.device) else "spawn"
    )
    taken = context.Value("i", 0)
    workers: list[Any] = []
    while workers or taken.value < len(todo):
        while len(workers) < options.parallel and taken.value < len(todo):
            workers.append(context.Process(target=_work, args=(taken, options)))
            workers[-1].start()
        wait([worker.sentinel for worker in workers])
        for worker in [worker for worker in workers if not worker.is_alive()]:
            workers.remove(worker)
            if worker.exitcode:
                print(f"a process ended with status {worker.exitcode}, near {todo[: taken.value][-1].name}", flush=True)
