"""Which part of one GPU belongs to the job."""

import os
from collections.abc import Mapping

from loadprint.collector import nvml
from loadprint.collector.devices import Device
from loadprint.collector.readings import LostError, UnavailableError
from loadprint.collector.tree import Tree
from loadprint.collector.users import Users, is_mps_server
from loadprint.collector.versions import has_loaded_cuda
from loadprint.core import process
from loadprint.core.metrics import Values
from loadprint.core.run import Gpu
from loadprint.core.units import MIB

_CONTEXT_BYTES = 64 * MIB  # every CUDA context takes more than this
_BOOKKEEPING_BYTES = 256 * MIB  # the card counts a little more than its processes add up to
_PERSISTENT = 3  # samples; memory and the process list are read a moment apart, and disagree while they change
_SHARE_HOLDS_SECONDS = 2.0


def may_be_visible(gpu: Gpu, mask: str | None) -> bool:
    """Whether CUDA_VISIBLE_DEVICES can include this GPU. CUDA's numbers need not be NVML's, so they rule out none."""
    if mask is None:
        return True
    for entry in (part.strip() for part in mask.split(",")):
        if entry.isdigit() or (len(entry) > 4 and any(uuid.startswith(entry) for uuid in _uuids(gpu))):
            return True
        if not entry.startswith(("GPU-", "MIG-")):
            break  # CUDA stops at the first entry that it cannot read
    return False


def is_named(gpu: Gpu, name: str) -> bool:
    """Whether an entry of `--gpus` means this GPU: `all`, nvidia-smi's index, or the start of a UUID."""
    return name in ("all", str(gpu.index)) or (len(name) > 4 and any(uuid.startswith(name) for uuid in _uuids(gpu)))


def _uuids(gpu: Gpu) -> list[str]:
    return [gpu.uuid, gpu.parent_uuid or ""]


class Credit:
    """Follows one GPU's processes. It sets `gpu.credit` once the GPU is known to be the job's."""

    def __init__(self, gpu: Gpu, tree: Tree, driver: str, missing: dict[str, str]) -> None:
        self._gpu = gpu
        self._tree = tree
        self._missing = missing
        self._users = Users(driver)
        self._is_wsl = os.path.exists("/dev/dxg")
        self._emptiest: float | None = None
        self._first: set[int] | None = None
        self._others_before = 0
        self._unlisted_for = _PERSISTENT - 1  # what is there at the first sample is not in mid-change
        self._foreign_for = 0
        self._has_cuda = False
        self._share: tuple[float, float] | None = None
        self._latest_share: float | None = None
        self.pids: frozenset[int] = frozenset()
        """The job's processes on this GPU."""
        self.saw_newcomer = False
        """A process outside the job took this GPU while the job ran."""
        self.blind = False
        """The job could be using this GPU without our being able to tell."""

    def read(self, device: Device, used: float | None, now: float) -> Values:
        if used is not None:
            self._emptiest = min(used, used if self._emptiest is None else self._emptiest)
        if self._gpu.credit == "chosen":
            return _whole(used)
        try:
            listed = nvml.processes(device.handle, device.gpu.memory_bytes)
        except LostError:
            raise
        except UnavailableError as error:
            self._missing["gpu_other_processes"] = str(error)
            return {} if self._gpu.credit == "process" else self._by_device(used)
        if not self._users.list_is_ours:
            return self._by_device(used)
        # A process that is ending leaves /proc before it leaves the list.
        mine = frozenset(p for p in listed if self._tree.owns(p) or (p in self.pids and not process.stat(p)))
        foreign = self._users.contained and any(pid not in mine and not process.stat(pid) for pid in listed)
        self._foreign_for = self._foreign_for + 1 if foreign else 0
        if not mine and self._gpu.credit != "process" and (self._is_wsl or self._foreign_for >= _PERSISTENT):
            return self._by_device(used)
        if self._gpu.credit == "device" and not mine:
            return self._by_device(used)
        return self._by_process(device, listed, mine, used, now)

    def _could_be_the_jobs(self) -> bool:
        if not self._has_cuda and may_be_visible(self._gpu, os.environ.get("CUDA_VISIBLE_DEVICES")):
            self._has_cuda = any(has_loaded_cuda(member.pid) for member in self._tree.members)
        return self._has_cuda

    def _by_device(self, used: float | None) -> Values:
        """PIDs cannot be matched: the GPU is the job's if it filled up after the job loaded CUDA."""
        if used is None or self._emptiest is None:
            self.blind = True
            return {}
        grown = used - self._emptiest
        if self._gpu.credit is None and grown > _CONTEXT_BYTES:
            if self._could_be_the_jobs():
                self._gpu.credit = "device"
            else:
                self.saw_newcomer = True
        elif self._gpu.credit is None and used > _BOOKKEEPING_BYTES:  # it was full before we first looked
            self.blind |= self._could_be_the_jobs()
        if self._gpu.credit is None or grown <= _CONTEXT_BYTES:
            return {"gpu_job_processes": 0, "gpu_job_memory_bytes": 0, "gpu_job_share_ratio": 1}
        if self._gpu.memory_kind == "allocated" and self._emptiest > _BOOKKEEPING_BYTES:
            self._missing["gpu_job_share_ratio"] = "the driver's PIDs cannot be matched with the job's"
            return {"gpu_job_processes": 1, "gpu_other_processes": 1, "gpu_job_memory_bytes": grown}
        return _whole(grown)

    def _by_process(
        self, device: Device, listed: Mapping[int, nvml.Process], mine: frozenset[int], used: float | None, now: float
    ) -> Values:
        held_before, self.pids = bool(self.pids), mine
        if mine:
            self._gpu.credit = "process"
        through_mps = any(listed[pid].through_mps for pid in mine)
        strangers = {pid for pid in listed.keys() - mine if not (through_mps and is_mps_server(pid))}
        if self._first is None:
            self._first = strangers
        self.saw_newcomer |= not strangers <= self._first
        unlisted = self._has_unlisted_memory(listed, used)
        if unlisted and self._gpu.credit is None and self._emptiest is not None and self._emptiest < _BOOKKEEPING_BYTES:
            self.blind |= self._could_be_the_jobs()
        others = len(strangers) + (unlisted and self._users.contained)
        crowded, self._others_before = others or self._others_before, others
        values: Values = {"gpu_job_processes": len(mine), "gpu_other_processes": others}

        sizes = [listed[pid].memory for pid in mine]
        own = None if None in sizes else sum(size or 0 for size in sizes)
        alone = mine and not others and used is not None and self._gpu.memory_kind == "allocated"
        if alone and used is not None and (own is None or 0 <= used - own < _BOOKKEEPING_BYTES):
            values["gpu_job_memory_bytes"] = used  # the figure that nvidia-smi shows for the card
        elif own is not None:
            values["gpu_job_memory_bytes"] = own
        else:
            self._missing["gpu_job_memory_bytes"] = "the driver does not give each process's memory"

        if not crowded:
            self._latest_share = 1.0
        elif mine:
            self._latest_share = self._measure_share(device, listed, others, now)
        elif not held_before:  # in the interval in which the job leaves, its share stands
            self._latest_share = 0.0
        self._users.begin_window()
        return values if self._latest_share is None else values | {"gpu_job_share_ratio": self._latest_share}

    def _has_unlisted_memory(self, listed: Mapping[int, nvml.Process], used: float | None) -> bool:
        """The driver leaves other containers' processes out of the list, but not their memory."""
        sizes = [entry.memory for entry in listed.values()]
        if used is None or None in sizes or self._gpu.memory_kind != "allocated":
            return False
        unlisted = used - sum(size or 0 for size in sizes) > _BOOKKEEPING_BYTES
        self._unlisted_for = self._unlisted_for + 1 if unlisted else 0
        return self._unlisted_for >= _PERSISTENT

    def _measure_share(
        self, device: Device, listed: Mapping[int, nvml.Process], others: int, now: float
    ) -> float | None:
        try:
            shares = self._users.shares(device, listed)
        except LostError:
            raise
        except UnavailableError as error:
            self._missing["gpu_job_share_ratio"] = str(error)
            return None
        if shares:
            self._share = (now, min(1.0, sum(shares.get(pid, 0.0) for pid in self.pids)))
        if self._share and now - self._share[0] < _SHARE_HOLDS_SECONDS:
            return self._share[1]
        return len(self.pids) / (len(self.pids) + others)  # nobody works: the idle power is split evenly


def _whole(used: float | None) -> Values:
    return {"gpu_job_processes": 1, "gpu_job_share_ratio": 1} | ({} if used is None else {"gpu_job_memory_bytes": used})
