"""Finding the GPUs, and the facts about each that do not change."""

from dataclasses import dataclass

from loadprint.collector import nvml
from loadprint.collector.readings import LostError, UnavailableError, UnsupportedError
from loadprint.core.run import Gpu

# Bytes per second on one lane, after line coding, by PCIe generation.
_LANE_RATES = {1: 0.25e9, 2: 0.5e9, 3: 0.985e9, 4: 1.969e9, 5: 3.938e9, 6: 7.563e9}
_UNIFIED_MODELS = ("GB10", "Orin", "Thor")


@dataclass(frozen=True)
class Device:
    gpu: Gpu
    handle: nvml.Handle
    card: nvml.Handle
    """The handle of the whole card; for anything but a MIG instance, the same as `handle`."""
    mig_id: int | None = None


def card_at(index: int) -> Device:
    card = nvml.call("DeviceGetHandleByIndex", index)
    return Device(_describe(card, card, index), card, card)


def is_partitioned(card: Device) -> bool:
    mode = nvml.optional("DeviceGetMigMode", card.handle)
    return bool(mode and mode[0])


def instances_of(card: Device) -> list[Device]:
    return [
        Device(
            _describe(handle, card.handle, card.gpu.index),
            handle,
            card.handle,
            nvml.call("DeviceGetGpuInstanceId", handle),
        )
        for handle in nvml.mig_handles(card.handle)
    ]


def devices_at(index: int) -> list[Device]:
    """What a job can run on: the card with this NVML index or, if it is partitioned, its MIG instances."""
    card = card_at(index)
    return instances_of(card) if is_partitioned(card) else [card]


def _describe(handle: nvml.Handle, card: nvml.Handle, index: int) -> Gpu:
    gpu = Gpu(nvml.call("DeviceGetUUID", handle), index, nvml.optional("DeviceGetName", handle))
    try:
        memory = nvml.memory(handle)
        gpu.memory_bytes = memory.total
        gpu.memory_kind = "with-reserve" if memory.reserved is None else "allocated"
    except LostError:
        raise
    except UnavailableError as error:
        if isinstance(error, UnsupportedError) and any(model in (gpu.name or "") for model in _UNIFIED_MODELS):
            gpu.memory_kind = "unified"
    if capability := nvml.optional("DeviceGetCudaComputeCapability", card):
        gpu.compute_capability = "{}.{}".format(*capability)
    # An idle link drops to a slower generation, so the current one would understate it. Its width stays.
    lane = _LANE_RATES.get(nvml.optional("DeviceGetMaxPcieLinkGeneration", card))
    if lane and (width := nvml.optional("DeviceGetCurrPcieLinkWidth", card)):
        gpu.pcie_bytes_per_second = lane * width
    if handle is not card:
        gpu.parent_uuid = nvml.call("DeviceGetUUID", card)
    elif limit := nvml.optional("DeviceGetEnforcedPowerLimit", card):
        gpu.power_limit_watts = limit / 1000
    return gpu
