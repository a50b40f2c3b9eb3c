"""SM, tensor, FP and DRAM activity and link traffic through GPM, NVML's counters on Hopper and later."""

import math
import time
from contextlib import suppress

from loadprint.collector import nvml
from loadprint.collector.devices import Device
from loadprint.collector.readings import UnavailableError
from loadprint.core.units import MIB

ACTIVITY = {
    "gpu_engine_active_ratio": 1,
    "gpu_sm_active_ratio": 2,
    "gpu_sm_occupancy_ratio": 3,
    "gpu_integer_active_ratio": 4,
    "gpu_tensor_active_ratio": 5,
    "gpu_dram_active_ratio": 10,
    "gpu_fp64_active_ratio": 11,
    "gpu_fp32_active_ratio": 12,
    "gpu_fp16_active_ratio": 13,
}
PCIE = {"gpu_pcie_receive_bytes_per_second": 21, "gpu_pcie_transmit_bytes_per_second": 20}
NVLINK = {"gpu_nvlink_receive_bytes_per_second": 60, "gpu_nvlink_transmit_bytes_per_second": 61}
IDS = ACTIVITY | PCIE | NVLINK

_SHORTEST_WINDOW = 0.101  # closer samples give zeros and NaN, and call it success
_OVERSHOOT = 110.0  # counters are latched a moment apart, so a saturated one can read a little over 100


def supported(device: Device) -> bool:
    support = nvml.optional("GpmQueryDeviceSupport", device.card)
    return bool(support and support.isSupportedDevice)


class Gpm:
    """Each `read` gives the means since the one before."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._query = nvml.GpmQuery(list(IDS.values()))
        self._buffers: list[nvml.Handle] = []
        self._taken: float | None = None

    def read(self) -> list[float | None]:
        if self._taken is not None and time.monotonic() - self._taken < _SHORTEST_WINDOW:
            return []
        while len(self._buffers) < 2:
            self._buffers.append(nvml.call("GpmSampleAlloc"))
        earlier, later = self._buffers
        primed, self._taken = self._taken is not None, None
        if self._device.mig_id is None:
            nvml.call("GpmSampleGet", self._device.card, later)
        else:
            nvml.call("GpmMigSampleGet", self._device.card, self._device.mig_id, later)
        self._taken = time.monotonic()
        self._buffers.reverse()
        if not primed:
            return []
        values = self._query.between(earlier, later)
        if any(value is not None and math.isnan(value) for value in values[:3]):
            raise UnavailableError("the activity counters gave no valid reading")
        return [_in_base_units(name, value) for name, value in zip(IDS, values, strict=True)]

    def close(self) -> None:
        while self._buffers:
            with suppress(UnavailableError):
                nvml.call("GpmSampleFree", self._buffers.pop())


def _in_base_units(name: str, value: float | None) -> float | None:
    if value is None:
        return None
    if name not in ACTIVITY:
        return value * MIB
    return 1.0 if 100 < value < _OVERSHOOT else value / 100
