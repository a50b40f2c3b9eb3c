"""A stand-in for libnvidia-ml, below pynvml: it fills the same C structures and returns the same codes.

Its folder holds `state.json` (the cards, and faults to stage) and one file for each real process that pretends to
use a GPU (see `gpu_job.py`). A card's activity is the sum of its live processes'.
"""

import ctypes
import json
import os
import time
from pathlib import Path

MIB = 1 << 20
RESERVE = 480 * MIB
INVALID, NOT_SUPPORTED, NOT_FOUND, TOO_SMALL, TIMEOUT, LOST = 2, 3, 6, 7, 10, 15
GPM = {1: "engine", 2: "sm", 3: "occupancy", 4: "integer", 5: "tensor", 10: "dram", 11: "fp64", 12: "fp32", 13: "fp16"}
GPM |= {20: "pcie_out", 21: "pcie_in", 60: "nvlink_in", 61: "nvlink_out"}
MIG_STRIDE = 100


class CodeError(Exception):
    pass


def point(reference, number):
    ctypes.c_void_p.from_address(ctypes.addressof(reference._obj)).value = number


def number_of(pointer):
    return ctypes.cast(pointer, ctypes.c_void_p).value


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/statm").read_bytes().split()[0] != b"0"
    except (OSError, IndexError):
        return False


def plain(argument):
    return getattr(argument, "value", argument)


class Library:
    def __init__(self, folder):
        self.driver = Driver(Path(folder))

    def __getattr__(self, symbol):
        name = symbol.removeprefix("nvml")
        if name == "ErrorString":
            return lambda code: b"Some Error"
        if name in self.driver.state().get("absent", []) or not hasattr(Driver, name):
            raise AttributeError(symbol)
        return lambda *arguments: self.driver.dispatch(name, arguments)


class Device:
    """A card or, with `slot`, one of its MIG instances, as it is at this moment."""

    def __init__(self, driver, state, number):
        self.number = number
        self.index, slot = (number - 1) % MIG_STRIDE, (number - 1) // MIG_STRIDE
        self.slot = slot - 1 if slot else None
        self.card = state["gpus"][self.index]
        self.driver = driver

    def users(self):
        found = [*self.card.get("processes", []), *self.card.get("vgpus", []), *self.driver.users()]
        return [u for u in found if u.get("gpu", self.index) == self.index and self.slot in (None, u.get("mig"))]

    def level(self, name):
        total = sum(user.get(name, 0) for user in self.users())
        return total if name.startswith(("pcie", "nvlink")) else min(100, total)

    def watts(self):
        return 100 + 5 * self.level("util")

    def whole_card_only(self):
        if self.card.get("mig"):
            raise CodeError(NOT_SUPPORTED)


class Driver:
    def __init__(self, folder):
        self.folder = folder
        self.energy = {}
        self.gpm = {}
        self.event_sets = []
        self.connections = 0
        self.lost = set()

    def state(self):
        return json.loads((self.folder / "state.json").read_bytes())

    def users(self):
        found = []
        for name in os.listdir(self.folder):
            if name.endswith(".user") and is_running(name.partition(".")[0]):
                found.append(json.loads((self.folder / name).read_bytes()))
        return found

    def dispatch(self, name, arguments):
        while True:
            state = faults = self.state()
            device = None
            if arguments and type(arguments[0]).__name__ == "LP_struct_c_nvmlDevice_t":
                device = Device(self, state, number_of(arguments[0]))
                faults = device.card
            code = faults.get("errors", {}).get(name, faults.get("errors", {}).get("*", 0))
            if device and code == LOST and state.get("loss_needs_restart"):
                self.lost.add(device.index)
            if device and device.index in self.lost:
                return LOST
            if code != "hang":
                break
            time.sleep(0.05)
        try:
            return code or getattr(self, name)(*([device, *arguments[1:]] if device else arguments)) or 0
        except CodeError as error:
            return error.args[0]

    def InitWithFlags(self, flags):
        self.connections += 1

    def Shutdown(self):
        self.connections -= 1
        if not self.connections:
            self.lost.clear()

    def SystemGetDriverVersion(self, text, size):
        text.value = self.state().get("driver", "580.65.06").encode()

    def SystemGetCudaDriverVersion(self, out):
        out._obj.value = 13000

    def DeviceGetCount_v2(self, out):
        out._obj.value = len(self.state()["gpus"])

    def DeviceGetHandleByIndex_v2(self, index, out):
        code = self.state()["gpus"][index.value].get("errors", {}).get("*", 0)
        point(out, index.value + 1)
        return 0 if code == "hang" else code

    def DeviceGetUUID(self, device, text, size):
        prefix = "GPU" if device.slot is None else "MIG"
        text.value = f"{prefix}-{device.number:08x}-1111-2222-3333-444444444444".encode()

    def DeviceGetName(self, device, text, size):
        text.value = (
            device.card.get("name", "NVIDIA H100 80GB HBM3") + " MIG 1g.10gb" * (device.slot is not None)
        ).encode()

    def DeviceGetMigMode(self, device, current, pending):
        current._obj.value = bool(device.card.get("mig"))

    def DeviceGetMaxMigDeviceCount(self, device, out):
        out._obj.value = 7

    def DeviceGetMigDeviceHandleByIndex(self, device, slot, out):
        point(out, device.number + MIG_STRIDE * (slot.value + 1))
        return 0 if slot.value < device.card["mig"] else NOT_FOUND

    def DeviceGetGpuInstanceId(self, device, out):
        out._obj.value = device.slot + 3

    def DeviceGetCudaComputeCapability(self, device, major, minor):
        major._obj.value, minor._obj.value = 9, 0

    def DeviceGetMaxPcieLinkGeneration(self, device, out):
        out._obj.value = 5

    def DeviceGetCurrPcieLinkWidth(self, device, out):
        out._obj.value = device.card.get("link_width", 16)

    def DeviceGetEnforcedPowerLimit(self, device, out):
        out._obj.value = 700_000

    def DeviceGetMemoryInfo_v2(self, device, out):
        out._obj.total, out._obj.reserved = 81559 * MIB, RESERVE
        out._obj.used = sum((user["memory"] + 8) * MIB for user in device.users() if not user.get("nonsense"))

    def DeviceGetMemoryInfo(self, device, out):
        out._obj.total = 81559 * MIB
        out._obj.used = RESERVE + sum(user["memory"] * MIB for user in device.users())

    def DeviceGetUtilizationRates(self, device, out):
        device.whole_card_only()
        out._obj.gpu, out._obj.memory = device.level("util"), device.level("dram")

    def DeviceGetSamples(self, device, kind, after, value_type, count, samples):
        device.whole_card_only()
        newest = int(time.time() * 5) * 200_000
        stamps = [stamp for stamp in range(newest - 70 * 200_000, newest + 1, 200_000) if stamp > after.value]
        if not stamps:
            return NOT_FOUND
        value_type._obj.value, count._obj.value = 1, 120 if samples is None else len(stamps)
        level = device.level("util")
        for sample, stamp in zip(samples or [], stamps, strict=False):
            sample.timeStamp, sample.sampleValue.uiVal = stamp, level
        return 0

    def DeviceGetPowerUsage(self, device, out):
        out._obj.value = device.card.get("milliwatts", 1000 * device.watts())
        self.joules(device)

    def joules(self, device):
        then, joules = self.energy.get(device.index, (time.monotonic(), 5e6))
        now = time.monotonic()
        self.energy[device.index] = now, joules + (now - then) * device.watts()
        return self.energy[device.index][1]

    def DeviceGetTotalEnergyConsumption(self, device, out):
        out._obj.value = int(1000 * (self.joules(device) + device.card.get("extra_joules", 0)))

    def DeviceGetTemperatureV(self, device, out):
        out._obj.temperature = device.card.get("celsius", 55)

    def DeviceGetTemperature(self, device, sensor, out):
        out._obj.value = 55

    def DeviceGetClockInfo(self, device, kind, out):
        out._obj.value = {1: 1980, 2: 2619}[plain(kind)]

    def DeviceGetCurrentClocksEventReasons(self, device, out):
        out._obj.value = device.card.get("reasons", 0 if device.level("util") else 1)

    DeviceGetCurrentClocksThrottleReasons = DeviceGetCurrentClocksEventReasons

    def DeviceGetPcieThroughput(self, device, counter, out):
        out._obj.value = 1024 * device.level("pcie_in" if plain(counter) else "pcie_out")

    def DeviceGetFieldValues(self, device, count, fields):
        for field in fields._obj:
            value = device.card.get("fields", {}).get(str(field.fieldId))
            if field.fieldId in (138, 139) and "nvlink_kib_per_second" in device.card:
                value = int(time.monotonic() * device.card["nvlink_kib_per_second"][field.fieldId == 138])
            field.nvmlReturn, field.valueType, field.value.ullVal = NOT_SUPPORTED * (value is None), 3, value or 0

    def fill_processes(self, device, kind, count, entries):
        users = [user for user in device.users() if user.get("kind", "compute") == kind and not user.get("hidden")]
        room, count._obj.value = count._obj.value, len(users)
        if room < len(users):
            return TOO_SMALL
        for entry, user in zip(entries or [], users, strict=False):
            entry.pid = user["pid"]
            entry.usedGpuMemory = 2**64 - 1 if device.card.get("no_process_memory") else user["memory"] * MIB
        return 0

    def DeviceGetComputeRunningProcesses_v3(self, device, count, entries):
        return self.fill_processes(device, "compute", count, entries)

    DeviceGetComputeRunningProcesses_v2 = DeviceGetComputeRunningProcesses_v3

    def DeviceGetGraphicsRunningProcesses_v3(self, device, count, entries):
        return self.fill_processes(device, "graphics", count, entries)

    def DeviceGetMPSComputeRunningProcesses_v3(self, device, count, entries):
        return self.fill_processes(device, "mps", count, entries)

    def DeviceGetProcessUtilization(self, device, samples, count, after):
        device.whole_card_only()
        users = [user for user in device.users() if user.get("util")]
        if not users:
            return NOT_FOUND
        if samples is None:
            count._obj.value = 72 + len(users)
            return TOO_SMALL
        count._obj.value = len(users)
        for sample, user in zip(samples, users, strict=False):
            sample.pid, sample.timeStamp, sample.smUtil = user["pid"], int(time.time() * 1e6), user["util"]
        return 0

    def DeviceGetVirtualizationMode(self, device, out):
        out._obj.value = device.card.get("virtualization", 0)

    def DeviceGetPciInfo_v3(self, device, out):
        out._obj.busId = f"00000000:{0x1A + device.index:02X}:00.0"

    def DeviceGetMaxPcieLinkWidth(self, device, out):
        out._obj.value = 16

    def DeviceGetCurrPcieLinkGeneration(self, device, out):
        out._obj.value = device.card.get("link_generation", 5)

    def DeviceGetTotalEccErrors(self, device, kind, since, out):
        out._obj.value = device.card.get("ecc", [0, 0])[plain(kind)]

    def DeviceGetRemappedRows(self, device, *outs):
        for out, value in zip(outs, device.card.get("remapped", [0, 0, 0, 0]), strict=True):
            out._obj.value = value

    def DeviceGetEncoderUtilization(self, device, out, period):
        out._obj.value = device.level("video")

    DeviceGetDecoderUtilization = DeviceGetEncoderUtilization

    def EventSetCreate(self, out):
        point(out, len(self.event_sets) + 1)
        self.event_sets.append(None)

    def DeviceRegisterEvents(self, device, mask, events):
        self.event_sets[number_of(events) - 1] = [device.index, len(device.card.get("xids", []))]

    def EventSetWait_v2(self, events, out, milliseconds):
        index, delivered = registration = self.event_sets[number_of(events) - 1]
        if not (waiting := self.state()["gpus"][index].get("xids", [])[delivered:]):
            return TIMEOUT
        out._obj.eventData, registration[1] = waiting[0], delivered + 1
        return 0

    def EventSetFree(self, events):
        self.event_sets[number_of(events) - 1] = None

    def vgpu(self, instance):
        return next(card["vgpus"] for card in self.state()["gpus"] if "vgpus" in card)[plain(instance) - 1]

    def DeviceGetActiveVgpus(self, device, count, instances):
        count._obj.value = len(device.card["vgpus"])
        if instances is None:
            return TOO_SMALL
        instances[:] = range(1, len(instances) + 1)
        return 0

    def VgpuInstanceGetVmID(self, instance, text, size, kind):
        text._obj.value, kind._obj.value = self.vgpu(instance)["vm"].encode(), 1

    def VgpuInstanceGetFbUsage(self, instance, out):
        out._obj.value = self.vgpu(instance)["memory"] * MIB

    def DeviceGetVgpuUtilization(self, device, after, value_type, count, samples):
        count._obj.value = len(device.card["vgpus"])
        for number, (sample, vgpu) in enumerate(zip(samples or [], device.card["vgpus"], strict=False), 1):
            sample.vgpuInstance, sample.smUtil.uiVal = number, vgpu["util"]
        return TOO_SMALL if samples is None else 0

    def GpmQueryDeviceSupport(self, device, out):
        out._obj.isSupportedDevice = device.card.get("gpm", True)

    def GpmSampleAlloc(self, out):
        buffer = ctypes.create_string_buffer(1)
        self.gpm[ctypes.addressof(buffer)] = {"buffer": buffer}
        point(out, ctypes.addressof(buffer))

    def GpmSampleFree(self, sample):
        del self.gpm[number_of(sample)]

    def GpmSampleGet(self, device, sample):
        users = device.users()
        levels = {name: sum(user.get(name, 0) for user in users) for name in GPM.values()}
        self.gpm[number_of(sample)] |= {"time": time.monotonic(), **levels}

    def GpmMigSampleGet(self, device, instance, sample):
        device.slot = plain(instance) - 3
        self.GpmSampleGet(device, sample)

    def GpmMetricsGet(self, request):
        earlier, later = (self.gpm[number_of(sample)] for sample in (request._obj.sample1, request._obj.sample2))
        too_close = later["time"] - earlier["time"] < 0.1
        for metric in request._obj.metrics[: request._obj.numMetrics]:
            metric.value = (0.0 if metric.metricId % 2 else float("nan")) if too_close else later[GPM[metric.metricId]]
