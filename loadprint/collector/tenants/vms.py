"""What a hypervisor's command line says of its VM, and which GPUs are passed through."""

import os
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from loadprint.collector.census import Census
from loadprint.core import process

_HYPERVISOR = re.compile(r"qemu-system|qemu-kvm|kvm$|firecracker")
_PCI_HOST = re.compile(
    r"""(?:host"?[=:]\s*"?|/pci/devices/)((?:[0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])""", re.I
)
_MEDIATED = re.compile(r"/mdev/devices/([0-9a-f-]{36})", re.I)
_NVIDIA = b"0x10de"
_DISPLAY_CLASS = b"0x03"


class Vm(NamedTuple):
    name: str | None
    ids: frozenset[str]
    """What the driver may know it by: its UUID, and those of its mediated devices."""
    pci: frozenset[str]
    has_devices: bool


def parse_command(words: Sequence[str]) -> Vm | None:
    if not words or not _HYPERVISOR.match(os.path.basename(words[0])):
        return None
    pairs = [(word.lstrip("-"), value) for word, value in pairwise(words) if word[:1] == "-"]
    options = dict(pairs) | dict(word[2:].split("=", 1) for word in words if word[:2] == "--" and "=" in word)
    parts = [part.replace("\0", ",") for part in options.get("name", "").replace(",,", "\0").split(",")]
    name = next((part.removeprefix("guest=") for part in parts if part.startswith("guest=")), parts[0])
    devices = " ".join(value for option, value in pairs if option == "device" and "vfio-pci" in value)
    smbios = " ".join(value for option, value in pairs if option == "smbios")  # Proxmox gives the UUID there
    ids = [options.get("uuid", ""), *re.findall(r"uuid=([\w-]+)", smbios), *_MEDIATED.findall(devices)]
    return Vm(
        name or options.get("id"),
        frozenset(text.lower() for text in ids if text),
        frozenset(pci_address(address) for address in _PCI_HOST.findall(devices)),
        bool(devices),
    )


def pci_address(text: str) -> str:
    """As sysfs spells it. NVML pads the domain to eight digits, and QEMU may leave it out."""
    *domain, bus, slot = text.lower().split(":")
    return f"{int(domain[0], 16) if domain else 0:04x}:{bus}:{slot}"


def vm_of(pid: int) -> Vm | None:
    try:
        return parse_command(os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0"))
    except OSError:
        return None


def running_vms(census: Census) -> dict[int, Vm]:
    candidates = [pid for pid, entry in census.entries.items() if _HYPERVISOR.match(os.fsdecode(entry.name))]
    return {pid: vm for pid in candidates if (vm := vm_of(pid))}


def passed_through(root: Path) -> dict[str, str]:
    """The NVIDIA GPUs that are bound to vfio-pci, and so hidden from NVML: PCI address to device id."""
    folder = root / "sys/bus/pci/drivers/vfio-pci"
    return {
        device.name: process.read(f"{device}/device").decode().strip()
        for device in (folder.glob("*:*") if folder.exists() else ())
        if process.read(f"{device}/vendor").startswith(_NVIDIA)
        and process.read(f"{device}/class").startswith(_DISPLAY_CLASS)
    }
