"""The connection to NVML: made once, tried again while there is none, and made anew when it has gone bad."""

import signal
import subprocess
from contextlib import ExitStack, suppress

from loadprint.collector import nvml
from loadprint.collector.agent.board import STARTING, Post, until_next
from loadprint.collector.agent.card import Shared, Slot
from loadprint.collector.readings import UnavailableError
from loadprint.collector.recording import helper_command
from loadprint.collector.sampler import Sampler

SOURCE = "driver"
_PERIOD = 5.0
_LOCK_PATIENCE = 1.0
_PROBE_PATIENCE = 4.0


def count_answering() -> None:
    """Runs in a process of its own, whose connection is new: prints how many GPUs answer there."""
    signal.alarm(2 * round(_PROBE_PATIENCE))  # so that it cannot outlive the agent for long
    count = 0
    nvml.start()
    for index in range(nvml.call("DeviceGetCount")):
        with suppress(UnavailableError):
            nvml.temperature(nvml.call("DeviceGetHandleByIndex", index))
            count += 1
    print(count)


class Driver:
    def __init__(self, shared: Shared, sampler: Sampler) -> None:
        self._shared = shared
        self._sampler = sampler
        self._slots: list[Slot] = []
        self._connected = False
        self._probe: subprocess.Popen[bytes] | None = None
        self._tried_for = 0
        self.absent = False
        """There is no driver at all, which on a host with no GPU is no fault."""
        shared.board.post(SOURCE, Post(problem=STARTING), 0)

    def step(self, now: float, last: bool) -> float:
        try:
            if not self._connected:
                self._connect()
            elif self._needs_restart():
                self._restart()
            count = nvml.call("DeviceGetCount")
        except UnavailableError as error:
            self.absent = isinstance(error, nvml.NoDriverError) and not self._slots
            self._shared.board.fail(SOURCE, error)
        else:
            self.absent = False
            for index in range(len(self._slots), count):
                self._slots.append(slot := Slot(index, self._shared))
                self._sampler.add(f"GPU {index}", slot.step)
            self._shared.board.post(SOURCE, Post(began=now), _PERIOD + _PROBE_PATIENCE)
        return until_next(_PERIOD)

    def _connect(self) -> None:
        self._shared.versions = nvml.start()
        self._connected = True
        for slot in self._slots:
            slot.enabled = True

    def _needs_restart(self) -> bool:
        """NVML may go on calling a GPU lost until it is started again, which interrupts the healthy ones too.

        So while some work, that is done only when a new process sees more GPUs than we do.
        """
        working = sum(not slot.failed for slot in self._slots)
        if self._slots and working == len(self._slots):
            self._tried_for = 0
            return False
        if not working:
            return True
        answering = self._ask_new_process()
        worth_it = answering > working and answering != self._tried_for
        self._tried_for = answering
        return worth_it

    def _ask_new_process(self) -> int:
        if self._probe and self._probe.poll() is None:  # stuck in the driver; one such is enough
            return 0
        command = helper_command(__name__, count_answering.__name__)
        self._probe = probe = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        try:
            return int(probe.communicate(timeout=_PROBE_PATIENCE)[0] or 0)
        except subprocess.TimeoutExpired:
            probe.kill()
            return 0

    def _restart(self) -> None:
        with ExitStack() as held:
            for slot in self._slots:
                if not slot.lock.acquire(timeout=_LOCK_PATIENCE):
                    self._tried_for = 0
                    return  # shutting down under a call that hangs could crash us
                held.callback(slot.lock.release)
            for slot in self._slots:
                slot.disconnect()
                slot.enabled = False
            nvml.stop()
            self._connected = False
            self._connect()
