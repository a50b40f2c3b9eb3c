"""The host source: the whole machine, whoever uses it."""

import os
import platform
from collections.abc import Iterable
from functools import lru_cache
from glob import glob
from pathlib import Path

import psutil

from loadprint.collector.readings import Reading, Readings, UnsupportedError
from loadprint.core import process
from loadprint.core.run import Host

_FREQUENCY_PERIOD = 30.0  # one file for each CPU
_TRAFFIC_PERIOD = 2.0


def describe_host() -> Host:
    packages = {process.read(path) for path in glob("/sys/devices/system/cpu/cpu*/topology/physical_package_id")}
    model = process.read("/proc/cpuinfo").partition(b"model name")[2].partition(b":")[2].partition(b"\n")[0]
    return Host(
        name=platform.node(),
        cpu_model=model.decode(errors="replace").strip() or None,
        sockets=len(packages) or None,
        logical_cpus=psutil.cpu_count(),
        memory_bytes=psutil.virtual_memory().total,
    )


def host_readings() -> Readings:
    return Readings(
        [
            Reading(["host_cpu_seconds_total", "host_io_wait_seconds_total"], _cpu),
            Reading(["host_memory_used_bytes"], _memory),
            Reading(["host_cpu_frequency_hertz"], _frequency, _FREQUENCY_PERIOD),
            Reading(["host_disk_read_bytes_total", "host_disk_written_bytes_total"], _disk, _TRAFFIC_PERIOD),
            Reading(
                ["host_network_receive_bytes_total", "host_network_transmit_bytes_total"], _network, _TRAFFIC_PERIOD
            ),
        ]
    )


def _cpu() -> list[float]:
    times = psutil.cpu_times()
    return [times.user + times.nice + times.system + times.irq + times.softirq, times.iowait]


def _memory() -> list[float]:
    memory = psutil.virtual_memory()
    return [memory.total - memory.available]


def _frequency() -> list[float]:
    frequency = psutil.cpu_freq()
    if not frequency or not frequency.current:
        raise UnsupportedError("the kernel does not report it")
    return [1e6 * frequency.current]


@lru_cache(maxsize=4096)
def _is_hardware(kind: str, name: str) -> bool:
    return Path("/sys", kind, name, "device").exists()


def _hardware(kind: str, names: Iterable[str]) -> list[str]:
    """Partitions, RAID, bridges and bonds repeat the traffic of the hardware below them."""
    return [name for name in names if _is_hardware(kind, name)]


def _disk() -> list[float]:
    counters = psutil.disk_io_counters(perdisk=True, nowrap=False) if os.path.exists("/proc/diskstats") else {}
    disks = [counters[name] for name in _hardware("block", counters)]
    if not disks:
        raise UnsupportedError("no disk is visible from here")
    return [sum(disk.read_bytes for disk in disks), sum(disk.write_bytes for disk in disks)]


def _network() -> list[float]:
    counters = psutil.net_io_counters(pernic=True, nowrap=False)
    # A container has only virtual interfaces.
    cards = [counters[name] for name in _hardware("class/net", counters) or counters.keys() - {"lo"}]
    return [sum(card.bytes_recv for card in cards), sum(card.bytes_sent for card in cards)]
