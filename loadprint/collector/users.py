"""How one GPU's activity divides among its processes, and whether the driver's PIDs mean anything here."""

import re
import time
from collections.abc import Iterable, Mapping

from loadprint.collector import nvml
from loadprint.collector.devices import Device
from loadprint.collector.readings import UnavailableError
from loadprint.core import process

# Older drivers give a container the host's PIDs, in the process list and in the utilization samples.
_TRANSLATES_LIST = (535, 113, 1)
_TRANSLATES_SAMPLES = (570, 86, 15)


def is_mps_server(pid: int) -> bool:
    return process.read(f"/proc/{pid}/comm").startswith(b"nvidia-cuda-mps")


def fractions(samples: Iterable[tuple[int, float]]) -> dict[int, float]:
    """Each one's part of the sum. Empty if nobody was active."""
    totals: dict[int, float] = {}
    for key, ratio in samples:
        totals[key] = totals.get(key, 0.0) + ratio
    whole = sum(totals.values())
    return {key: total / whole for key, total in totals.items()} if whole else {}


class Users:
    def __init__(self, driver: str) -> None:
        self.contained = process.in_container()
        version = tuple(map(int, re.findall(r"\d+", driver)))
        self.list_is_ours = not self.contained or version >= _TRANSLATES_LIST
        self._samples_are_ours = not self.contained or version >= _TRANSLATES_SAMPLES
        self.begin_window()

    def begin_window(self) -> None:
        self.since = int(1e6 * time.time())  # the driver stamps its samples with the wall clock

    def shares(self, device: Device, listed: Mapping[int, nvml.Process]) -> dict[int, float]:
        """Each PID's part of the activity in this window. The driver looks five times a second, so it is noisy."""
        if any(entry.through_mps for entry in listed.values()):
            raise UnavailableError("MPS charges all its clients' work to its server")
        if not self._samples_are_ours:
            raise UnavailableError("in a container, this driver gives each process's activity under host PIDs")
        return fractions(nvml.process_samples(device.handle, self.since))
