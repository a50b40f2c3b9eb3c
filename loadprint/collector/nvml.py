"""The one gateway to NVML. It owns the differences between drivers, and turns error codes into three cases."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

import pynvml

from loadprint.collector.readings import LostError, UnavailableError, UnsupportedError
from loadprint.collector.turnstile import Turnstile

Handle = Any

# NVML promises to be thread-safe, yet driver 580 crashes in nvmlGpmSampleGet when threads call it together.
_TURNSTILE = Turnstile(patience=2.0)
_MOSTLY_ASLEEP = {"DeviceGetPcieThroughput"}  # 20 ms a call, and only on cards without GPM

_NOTHING = (6, 10)  # not found; timed out
_UNSUPPORTED = {
    2: "the driver does not offer it for this device",
    3: "this GPU does not support it",
    4: "the driver denies this user access",
    13: "the driver is too old for it",
    25: "the driver is too old for it",
    26: "the driver no longer offers it",
}
_LOST = {
    1: "the connection to the driver was lost",
    15: "the GPU has fallen off the bus",
    16: "the GPU needs a reset",
    17: "the operating system blocks access to the GPU",
    18: "the NVIDIA library and kernel module differ in version: reboot, or reload the module",
    28: "the GPU was not found",
}
_NO_DRIVER = {9: "the NVIDIA driver is not loaded", 12: "no NVIDIA driver is installed (libnvidia-ml.so.1 not found)"}
_VALUE_MEMBERS = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")
_LARGEST_PID = 2**22
_LARGEST_MEMORY = 2**47
_PLACEHOLDERS = 2**62
_XID_EVENTS = 0x8
_MOST_EVENTS = 1000
_ALL_LINKS = 0xFFFFFFFF


class NoDriverError(UnsupportedError):
    """This machine has no NVIDIA driver, and so no GPU that a job could use."""


class NothingFoundError(UnavailableError):
    """NVML's way of giving an empty answer."""


class Memory(NamedTuple):
    total: int
    used: int
    reserved: int | None
    """None where an old driver counts its reserve as used."""


class Process(NamedTuple):
    memory: int | None
    through_mps: bool


def call(name: str, *arguments: object) -> Any:
    """Call `nvml<name>` in the binding."""
    function = getattr(pynvml, "nvml" + name, None)
    if function is None:
        raise UnsupportedError("the installed nvidia-ml-py is too old for it")
    try:
        with nullcontext() if name in _MOSTLY_ASLEEP else _TURNSTILE.turn():
            return function(*arguments)
    except pynvml.NVMLError as error:
        raise _translated(getattr(error, "value", 18), error) from None


def _translated(code: int, error: Exception) -> UnavailableError:
    for reasons, kind in ((_UNSUPPORTED, UnsupportedError), (_LOST, LostError), (_NO_DRIVER, NoDriverError)):
        if code in reasons:
            return kind(reasons[code])
    return (NothingFoundError if code in _NOTHING else UnavailableError)(f"the driver answered: {error}")


def optional(name: str, *arguments: object) -> Any:
    """For facts that we can do without: None if the driver will not say."""
    try:
        return call(name, *arguments)
    except LostError:
        raise
    except UnavailableError:
        return None


def _newest(names: Sequence[str], *arguments: object) -> Any:
    """The first of several generations of one call that this driver has."""
    for name in names[:-1]:
        with suppress(UnsupportedError):
            return call(name, *arguments)
    return call(names[-1], *arguments)


def start() -> dict[str, str]:
    """Connect to the driver, and return its versions."""
    call("Init")
    cuda = optional("SystemGetCudaDriverVersion")
    versions = {
        "driver": optional("SystemGetDriverVersion"),
        "cuda-driver": cuda and f"{cuda // 1000}.{cuda % 1000 // 10}",
    }
    return {name: version for name, version in versions.items() if version}


def stop() -> None:
    """Undo one `start`. After the last, every handle is void."""
    with suppress(UnavailableError):
        call("Shutdown")


def mig_handles(card: Handle) -> Iterator[Handle]:
    for slot in range(optional("DeviceGetMaxMigDeviceCount", card) or 0):
        if (instance := optional("DeviceGetMigDeviceHandleByIndex", card, slot)) is not None:
            yield instance


def memory(handle: Handle) -> Memory:
    try:
        info = call("DeviceGetMemoryInfo", handle, pynvml.nvmlMemory_v2)
        found = Memory(info.total, info.used, info.reserved)
    except UnsupportedError:
        info = call("DeviceGetMemoryInfo", handle)
        found = Memory(info.total, info.used, None)
    if not found.used <= found.total < _LARGEST_MEMORY:
        raise UnavailableError("the value reported was impossible")
    return found


def temperature(handle: Handle) -> int:
    return int(_newest(("DeviceGetTemperatureV", "DeviceGetTemperature"), handle, 0))


def clock_event_reasons(handle: Handle) -> int:
    return int(_newest(("DeviceGetCurrentClocksEventReasons", "DeviceGetCurrentClocksThrottleReasons"), handle))


def _number(value: Any, value_type: int) -> float:
    return float(getattr(value, _VALUE_MEMBERS[value_type]))


def fields(handle: Handle, ids: Sequence[int | tuple[int, int]], scale: float = 1.0) -> list[float | None]:
    """Each field has a return code of its own. A placeholder must be caught before it is scaled into range."""
    numbers = [
        None if field.nvmlReturn else _number(field.value, field.valueType)
        for field in call("DeviceGetFieldValues", handle, ids)
    ]
    return [None if number is None or number >= _PLACEHOLDERS else scale * number for number in numbers]


def nvlink_bytes(handle: Handle) -> tuple[float, float]:
    """Received and sent, over all links."""
    received, sent = fields(handle, [(139, _ALL_LINKS), (138, _ALL_LINKS)], 1024)
    if received is None or sent is None:
        raise UnsupportedError("this GPU has no NVLink counters")
    return received, sent


def utilization_samples(handle: Handle, after: int) -> list[tuple[int, float]]:
    """The driver's own recent samples, oldest first, as (microseconds, ratio)."""
    try:
        value_type, samples = call("DeviceGetSamples", handle, 1, after)
    except NothingFoundError:
        return []
    return sorted((s.timeStamp, _number(s.sampleValue, value_type) / 100) for s in samples if s.timeStamp > after)


def processes(handle: Handle, capacity: int | None) -> dict[int, Process]:
    """Compute, graphics and MPS processes by PID. Raises, rather than answer "none", when it cannot tell."""
    found: dict[int, Process] = {}
    for kind in ("Compute", "Graphics", "MPSCompute"):
        try:
            entries = _newest([f"DeviceGet{kind}RunningProcesses_v{version}" for version in (3, 2)], handle)
        except UnsupportedError:
            if kind == "Compute":
                raise
            continue
        for entry in entries:
            if not 0 < entry.pid <= _LARGEST_PID:
                raise UnavailableError("the driver's process list holds impossible PIDs")
            known = entry.usedGpuMemory is not None and entry.usedGpuMemory <= (capacity or _LARGEST_MEMORY)
            found[entry.pid] = Process(entry.usedGpuMemory if known else None, kind == "MPSCompute")
    return found


def energy_joules(card: Handle) -> float | None:
    millijoules = call("DeviceGetTotalEnergyConsumption", card)
    return millijoules / 1000 if millijoules < _PLACEHOLDERS else None


def process_samples(handle: Handle, after: int) -> list[tuple[int, float]]:
    """(PID, ratio) for the processes that were active since a Unix time in microseconds. Idle ones are left out."""
    try:
        samples = call("DeviceGetProcessUtilization", handle, after)
    except NothingFoundError:
        return []
    return [(s.pid, s.smUtil / 100) for s in samples if s.timeStamp > after and s.smUtil <= 100]


def vgpu_samples(card: Handle, after: int) -> list[tuple[int, float]]:
    """The same for vGPU instances."""
    try:
        samples = call("DeviceGetVgpuUtilization", card, after)
    except NothingFoundError:
        return []
    return [(s.vgpuInstance, s.smUtil.uiVal / 100) for s in samples if s.smUtil.uiVal <= 100]


class XidEvents:
    """One card's Xid events. The driver queues them from now on."""

    def __init__(self, card: Handle) -> None:
        self._set = call("EventSetCreate")
        try:
            call("DeviceRegisterEvents", card, _XID_EVENTS, self._set)
        except UnavailableError:
            self.close()
            raise

    def drain(self) -> list[int]:
        codes: list[int] = []
        with suppress(UnavailableError):
            while len(codes) < _MOST_EVENTS:
                codes.append(call("EventSetWait_v2", self._set, 0).eventData)
        return codes

    def close(self) -> None:
        with suppress(UnavailableError):
            call("EventSetFree", self._set)


class GpmQuery:
    """A reusable request for some GPM metrics; the structure is large enough to be worth keeping."""

    def __init__(self, ids: Sequence[int]) -> None:
        self._request = pynvml.c_nvmlGpmMetricsGet_t()
        self._request.version = pynvml.NVML_GPM_METRICS_GET_VERSION
        self._request.numMetrics = len(ids)
        self._metrics = self._request.metrics[: len(ids)]
        for metric, metric_id in zip(self._metrics, ids, strict=True):
            metric.metricId = metric_id

    def between(self, earlier: Handle, later: Handle) -> list[float | None]:
        self._request.sample1, self._request.sample2 = earlier, later
        call("GpmMetricsGet", self._request)
        return [None if metric.nvmlReturn else metric.value for metric in self._metrics]
