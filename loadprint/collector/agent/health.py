"""A card's health: memory errors, throttling and its PCIe link. These change slowly, so they are read seldom."""

from loadprint.collector import nvml
from loadprint.collector.readings import Reading, UnavailableError

_PERIOD = 15.0
_RARE_PERIOD = 60.0
_THROTTLE_FIELDS = {"power": 74, "thermal": 269, "hardware_thermal": 270, "power_brake": 271}
_OLD_THERMAL_FIELD = 75
_MEMORY_TEMPERATURE_FIELD, _REPLAY_FIELD = 82, 94
_SINCE_DRIVER_LOAD = 0
_BUSY = 0.2


class Health:
    def __init__(self, card: nvml.Handle) -> None:
        self._card = card
        self._slow_when_busy = False

    def readings(self) -> list[Reading]:
        card = self._card
        link = [f"gpu_pcie_link_{what}/{state}" for what in ("lanes", "generation") for state in ("current", "maximum")]
        rows = ["gpu_remapped_rows/correctable", "gpu_remapped_rows/uncorrectable"]
        return [
            Reading([f"gpu_throttled_seconds_total/{cause}" for cause in _THROTTLE_FIELDS], self._throttled, _PERIOD),
            Reading(
                ["gpu_ecc_errors_total/corrected", "gpu_ecc_errors_total/uncorrected"],
                lambda: [nvml.call("DeviceGetTotalEccErrors", card, kind, _SINCE_DRIVER_LOAD) for kind in (0, 1)],
                _PERIOD,
            ),
            Reading(
                [*rows, "gpu_row_remap_pending", "gpu_row_remap_failed"],
                lambda: nvml.call("DeviceGetRemappedRows", card),
                _PERIOD,
            ),
            Reading([*link, "gpu_pcie_link_degraded"], self._link, _PERIOD),
            Reading(["gpu_pcie_replays_total"], lambda: nvml.fields(card, [_REPLAY_FIELD]), _RARE_PERIOD),
            Reading(
                ["gpu_memory_temperature_celsius"],
                lambda: [nvml.fields(card, [_MEMORY_TEMPERATURE_FIELD])[0] or None],  # 0 on cards with no sensor
                _PERIOD,
            ),
            Reading(
                ["gpu_power_limit_watts"], lambda: [nvml.call("DeviceGetEnforcedPowerLimit", card) / 1000], _RARE_PERIOD
            ),
            Reading(["gpu_encoder_utilization_ratio"], lambda: [self._video("Encoder")], _PERIOD),
            Reading(["gpu_decoder_utilization_ratio"], lambda: [self._video("Decoder")], _PERIOD),
        ]

    def _video(self, unit: str) -> float:
        return float(nvml.call(f"DeviceGet{unit}Utilization", self._card)[0] / 100)

    def _throttled(self) -> list[float | None]:
        seconds = nvml.fields(self._card, list(_THROTTLE_FIELDS.values()), 1e-9)
        if seconds[1] is None:
            seconds[1] = nvml.fields(self._card, [_OLD_THERMAL_FIELD], 1e-9)[0]
        return seconds

    def _link(self) -> list[float]:
        lanes, most_lanes, generation, best_generation = (
            nvml.call(f"DeviceGet{state}PcieLink{what}", self._card)
            for what in ("Width", "Generation")
            for state in ("Curr", "Max")
        )
        if not (lanes and most_lanes and generation and best_generation):
            raise UnavailableError("the value reported was impossible")
        if generation >= best_generation:
            self._slow_when_busy = False
        elif (rates := nvml.optional("DeviceGetUtilizationRates", self._card)) and rates.gpu >= 100 * _BUSY:
            self._slow_when_busy = True
        return [lanes, most_lanes, generation, best_generation, lanes < most_lanes or self._slow_when_busy]
