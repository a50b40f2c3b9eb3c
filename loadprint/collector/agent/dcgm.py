"""Our series under dcgm-exporter's names and labels, so that boards made for it keep working."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from loadprint.collector.agent.board import Labels, Series
from loadprint.core.metrics import EXPORTED
from loadprint.core.units import MIB

Scheme = Literal["old", "new", "both"]
"""dcgm-exporter renamed its metrics, and moved them to base units, in 4.9.0."""


class Alias(NamedTuple):
    old: str | None
    new: str | None
    old_scale: float = 1.0


FREE, NVLINK, LAST_XID = "free memory", "NVLink in and out", "last Xid"
# Each name follows DCGM_FI_.
ALIASES = {
    "gpu_sm_clock_hertz": Alias("DEV_SM_CLOCK", "DEV_SM_CLOCK_HERTZ", 1e-6),
    "gpu_memory_clock_hertz": Alias("DEV_MEM_CLOCK", "DEV_MEMORY_CLOCK_HERTZ", 1e-6),
    "gpu_memory_temperature_celsius": Alias("DEV_MEMORY_TEMP", "DEV_MEMORY_TEMP_CELSIUS"),
    "gpu_temperature_celsius": Alias("DEV_GPU_TEMP", "DEV_GPU_TEMP_CELSIUS"),
    "gpu_power_watts": Alias("DEV_POWER_USAGE", "DEV_BOARD_POWER_WATTS"),
    "gpu_energy_joules_total": Alias("DEV_TOTAL_ENERGY_CONSUMPTION", "DEV_GPU_ENERGY_JOULES_TOTAL", 1000),
    "gpu_pcie_replays_total": Alias("DEV_PCIE_REPLAY_COUNTER", "DEV_PCIE_REPLAY_TOTAL"),
    "gpu_utilization_ratio": Alias("DEV_GPU_UTIL", "DEV_GPU_UTIL_RATIO", 100),
    "gpu_memory_bus_busy_ratio": Alias("DEV_MEM_COPY_UTIL", "DEV_MEMORY_UTIL_RATIO", 100),
    "gpu_encoder_utilization_ratio": Alias("DEV_ENC_UTIL", "DEV_ENC_UTIL_RATIO", 100),
    "gpu_decoder_utilization_ratio": Alias("DEV_DEC_UTIL", "DEV_DEC_UTIL_RATIO", 100),
    "gpu_memory_used_bytes": Alias("DEV_FB_USED", "DEV_FB_USED_BYTES", 1 / MIB),
    "gpu_memory_reserved_bytes": Alias("DEV_FB_RESERVED", "DEV_FB_RESERVED_BYTES", 1 / MIB),
    "gpu_memory_capacity_bytes": Alias("DEV_FB_TOTAL", "DEV_FB_CAPACITY_BYTES", 1 / MIB),
    "gpu_remapped_rows/uncorrectable": Alias("DEV_UNCORRECTABLE_REMAPPED_ROWS", "DEV_ROW_REMAP_UNCORRECTABLE_TOTAL"),
    "gpu_remapped_rows/correctable": Alias("DEV_CORRECTABLE_REMAPPED_ROWS", "DEV_ROW_REMAP_CORRECTABLE_TOTAL"),
    "gpu_row_remap_failed": Alias("DEV_ROW_REMAP_FAILURE", "DEV_ROW_REMAP_FAILED"),
    "gpu_engine_active_ratio": Alias("PROF_GR_ENGINE_ACTIVE", "PROF_GR_ENGINE_UTIL_RATIO"),
    "gpu_sm_active_ratio": Alias("PROF_SM_ACTIVE", "PROF_SM_UTIL_RATIO"),
    "gpu_sm_occupancy_ratio": Alias("PROF_SM_OCCUPANCY", "PROF_SM_OCCUPANCY_RATIO"),
    "gpu_tensor_active_ratio": Alias("PROF_PIPE_TENSOR_ACTIVE", "PROF_TENSOR_UTIL_RATIO"),
    "gpu_dram_active_ratio": Alias("PROF_DRAM_ACTIVE", "PROF_DRAM_UTIL_RATIO"),
    "gpu_pcie_transmit_bytes_per_second": Alias("PROF_PCIE_TX_BYTES", "PROF_PCIE_TX_BYTES"),
    "gpu_pcie_receive_bytes_per_second": Alias("PROF_PCIE_RX_BYTES", "PROF_PCIE_RX_BYTES"),
    "gpu_fp64_active_ratio": Alias("PROF_PIPE_FP64_ACTIVE", None),
    "gpu_fp32_active_ratio": Alias("PROF_PIPE_FP32_ACTIVE", None),
    "gpu_fp16_active_ratio": Alias("PROF_PIPE_FP16_ACTIVE", None),
    "gpu_ecc_errors_total/corrected": Alias("DEV_ECC_SBE_VOL_TOTAL", None),
    "gpu_ecc_errors_total/uncorrected": Alias("DEV_ECC_DBE_VOL_TOTAL", None),
    "gpu_throttled_seconds_total/power": Alias("DEV_POWER_VIOLATION", None, 1e9),
    "gpu_throttled_seconds_total/thermal": Alias("DEV_THERMAL_VIOLATION", None, 1e9),
    FREE: Alias("DEV_FB_FREE", "DEV_FB_FREE_BYTES", 1 / MIB),
    NVLINK: Alias("DEV_NVLINK_BANDWIDTH_TOTAL", "DEV_NVLINK_THROUGHPUT_BYTES_PER_SECOND", 1e-6),
    LAST_XID: Alias("DEV_XID_ERRORS", "DEV_XID_ERROR"),
}
_NVLINK_WAYS = ("gpu_nvlink_receive_bytes_per_second", "gpu_nvlink_transmit_bytes_per_second")
_XID_TIME = "gpu_xid_last_timestamp_seconds/"


def _derived(values: dict[str, float]) -> dict[str, float]:
    found = {}
    if {"gpu_memory_capacity_bytes", "gpu_memory_used_bytes"} <= values.keys():
        taken = values["gpu_memory_used_bytes"] + values.get("gpu_memory_reserved_bytes", 0)
        found[FREE] = max(0, values["gpu_memory_capacity_bytes"] - taken)
    if all(name in values for name in _NVLINK_WAYS):
        found[NVLINK] = sum(values[name] for name in _NVLINK_WAYS)
    if xids := {time: key.removeprefix(_XID_TIME) for key, time in values.items() if key.startswith(_XID_TIME)}:
        found[LAST_XID] = int(xids[max(xids)])
    return found


def _labels(info: Labels, holders: Sequence[Labels], host: str, scheme: Scheme) -> Labels:
    name, _, profile = info.get("name", "").partition(" MIG ")
    labels = {
        "gpu": info["gpu"],
        "UUID": info.get("parent_uuid", info["uuid"]),
        "pci_bus_id": info["pci_bus_id"].upper().zfill(16) if "pci_bus_id" in info else "",
        "device": f"nvidia{info['gpu']}",
        "modelName": name,
        "hostname": host,
        "GPU_I_ID": info.get("mig_id", ""),
        "GPU_I_PROFILE": profile,
    }
    if scheme != "new":
        labels |= {"Hostname": host, "DCGM_FI_DRIVER_VERSION": info.get("driver_version", "")}
    if scheme != "old":
        labels["DCGM_FI_SYSTEM_DRIVER_VERSION"] = info.get("driver_version", "")
    if len(holders) == 1:  # these are the whole device's figures, so those who share it get no copy
        kind, tenant = holders[0]["tenant_kind"], holders[0]["tenant"]
        if kind == "slurm":
            labels["hpc_job"] = tenant
        elif kind == "pod":
            labels["namespace"], _, labels["pod"] = tenant.rpartition("/")
    return {label: value for label, value in labels.items() if value}


def aliases(series: Sequence[Series], host: str, scheme: Scheme) -> Iterator[tuple[Series, str]]:
    """Each with the key in `ALIASES` that it stands for."""
    values: dict[str, dict[str, float]] = defaultdict(dict)
    holders: dict[str, list[Labels]] = defaultdict(list)
    for name, labels, value in series:
        if name == "tenant_gpu_processes":
            holders[labels["uuid"]].append(labels)
        elif name.startswith("gpu_") and "uuid" in labels:
            variant = EXPORTED[name].variant
            values[labels["uuid"]][f"{name}/{labels[variant]}" if variant else name] = value
    seen = set()
    for info in (labels for name, labels, _ in series if name == "gpu_info"):
        labels, own = _labels(info, holders[info["uuid"]], host, scheme), values[info["uuid"]]
        if (identity := (labels["UUID"], labels.get("GPU_I_ID"))) in seen:  # compute instances share a GPU instance
            continue
        seen.add(identity)
        for key, value in (own | _derived(own)).items():
            if alias := ALIASES.get(key):
                names = {alias.old: value * alias.old_scale} if scheme != "new" else {}
                names |= {alias.new: value} if scheme != "old" else {}
                extra = {"err_code": f"{value:.0f}"} if key == LAST_XID else {}
                yield from ((Series(f"DCGM_FI_{n}", labels | extra, v), key) for n, v in names.items() if n)
