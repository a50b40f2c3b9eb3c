"""One card, on a thread of its own: connecting to it, following its MIG layout, and surviving its faults."""

import threading
import time
from dataclasses import dataclass, field

from loadprint.collector import nvml
from loadprint.collector.agent.board import STARTING, Board, Labels, Post, Series, series_of, until_next
from loadprint.collector.agent.holders import Holders, VgpuHolders
from loadprint.collector.agent.ledger import tenant_labels
from loadprint.collector.agent.unit import Books, Unit
from loadprint.collector.devices import Device, card_at, instances_of, is_partitioned
from loadprint.collector.gpu import LONGEST_INTERVAL
from loadprint.collector.readings import LostError, UnavailableError
from loadprint.collector.tenants.directory import Directory, named
from loadprint.collector.tenants.vms import pci_address
from loadprint.core.metrics import Values

GLANCE_SECONDS = 1.0
_SHORTEST_WINDOW = 0.15
_LAYOUT_SECONDS = 9.0
_RETRY_SECONDS = 2.0
_MOST_XID_CODES = 64
_MODES = {0: "none", 1: "passthrough", 2: "vgpu-guest", 3: "vgpu-host"}


@dataclass
class History:
    """What is remembered of a card by its UUID, whatever its index and however often it is lost."""

    books: dict[str, Books] = field(default_factory=dict)
    xids: Values = field(default_factory=dict)


@dataclass
class Shared:
    """What all the cards' threads use."""

    board: Board
    directory: Directory
    interval: float
    host: str
    versions: dict[str, str] = field(default_factory=dict)
    histories: dict[str, History] = field(default_factory=dict)


def _layout(card: Device) -> list[str] | None:
    if not is_partitioned(card):
        return None
    return [nvml.call("DeviceGetUUID", handle) for handle in nvml.mig_handles(card.handle)]


class _Connection:
    """Everything that was probed about a card. When the card's state changes, it is made anew."""

    def __init__(self, index: int, shared: Shared) -> None:
        self.card = card = card_at(index)
        self.layout = _layout(card)
        self.history = shared.histories.setdefault(card.gpu.uuid, History())
        mode = _MODES.get(nvml.optional("DeviceGetVirtualizationMode", card.handle), "")
        driver = shared.versions.get("driver", "")
        devices = [card, *([] if self.layout is None else instances_of(card))]
        books = self.history.books = {d.gpu.uuid: self.history.books.get(d.gpu.uuid) or Books() for d in devices}
        kind = VgpuHolders if mode == "vgpu-host" else Holders
        self.units = []
        for device in devices:
            is_parent = device is card and self.layout is not None
            holders = None if is_parent else kind(device, shared.directory, driver)
            self.units.append(Unit(device, books[device.gpu.uuid], holders, shared.board))
        self.identity = self._identity(shared, mode)
        self._events: nvml.XidEvents | None = None
        try:
            self._events = nvml.XidEvents(card.handle)
        except UnavailableError as error:
            labels = self.units[0].labels | {"metric": "loadprint_gpu_xid_errors_total", "reason": str(error)}
            self.identity.append(Series("gpu_missing_info", labels, 1))

    def _identity(self, shared: Shared, mode: str) -> list[Series]:
        pci = nvml.optional("DeviceGetPciInfo", self.card.handle)
        bus = {"pci_bus_id": pci_address(pci.busId)} if pci else {}
        series = []
        for unit in self.units:
            gpu, mig_id = unit.device.gpu, unit.device.mig_id
            facts = {
                "name": gpu.name,
                "driver_version": shared.versions.get("driver"),
                "cuda_version": shared.versions.get("cuda-driver"),
                "compute_capability": gpu.compute_capability,
                "memory_kind": gpu.memory_kind,
                "virtualization": mode,
                "mig": "off" if self.layout is None else "parent" if mig_id is None else "instance",
                "parent_uuid": gpu.parent_uuid,
                "mig_id": None if mig_id is None else str(mig_id),
            }
            series.append(Series("gpu_info", unit.labels | bus | {k: v for k, v in facts.items() if v}, 1))
        if shared.directory.vm or mode in ("passthrough", "vgpu-guest"):
            vm = tenant_labels(shared.directory.vm or named("vm", shared.host))
            series.append(Series("gpu_passthrough_info", self.units[0].labels | bus | vm | {"seen_from": "guest"}, 1))
        return series

    def take_xids(self) -> None:
        xids = self.history.xids
        for code in self._events.drain() if self._events else ():
            if (key := f"gpu_xid_errors_total/{code}") in xids or len(xids) < 2 * _MOST_XID_CODES:
                xids[key] = xids.get(key, 0) + 1
                xids[f"gpu_xid_last_timestamp_seconds/{code}"] = time.time()

    def series(self, now: float) -> list[Series]:
        return [series for unit in self.units for series in unit.series(now)]

    def lasting(self) -> list[Series]:
        return [*self.identity, *series_of(self.history.xids, self.units[0].labels)]

    def gpus(self) -> list[Labels]:
        return [unit.labels for unit in self.units]

    def close(self) -> None:
        for unit in self.units:
            unit.close()
        if self._events:
            self._events.close()


class Slot:
    """Whichever card has this NVML index. Hold `lock` to keep it away from the driver."""

    def __init__(self, index: int, shared: Shared) -> None:
        self.index = index
        self.lock = threading.Lock()
        self.failed = False
        self.enabled = True
        self._shared = shared
        self._interval = min(shared.interval, LONGEST_INTERVAL)
        self._glance = min(self._interval, GLANCE_SECONDS)
        self._connection: _Connection | None = None
        self._due = self._layout_due = 0.0
        self._reads = 0
        # Until a card has told its UUID, its index must stand in.
        self._placeholder = self._source = f"gpu:index-{index}"
        unknown = Post(problem=STARTING, gpus=[{"uuid": f"index-{index}", "gpu": str(index)}])
        shared.board.post(self._source, unknown, 0)

    def step(self, now: float, last: bool) -> float:
        with self.lock:
            if not self.enabled:
                return _RETRY_SECONDS
            try:
                self._step(now)
                self.failed = False
            except Exception as error:
                self.failed = True
                self.fail(str(error) if isinstance(error, UnavailableError) else f"{type(error).__name__}: {error}")
                return _RETRY_SECONDS
        return min(until_next(self._glance), self._due - time.monotonic())

    def fail(self, reason: str) -> None:
        board, connection = self._shared.board, self._connection
        if connection or self._source == self._placeholder or board.posts[self._source].trouble(time.monotonic()):
            board.fail(self._source, reason)  # unless the card has turned up under another index
        if connection:
            connection.take_xids()  # the event that explains the loss
            board.posts[self._source].lasting = connection.lasting()
        self.disconnect()

    def disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _connect(self, now: float) -> _Connection:
        self.disconnect()
        self._connection = connection = _Connection(self.index, self._shared)
        board = self._shared.board
        self._source = f"gpu:{connection.card.gpu.uuid}"
        if self._source not in board.posts:
            starting = Post(problem=STARTING, lasting=connection.lasting(), gpus=connection.gpus())
            board.post(self._source, starting, 0)
        board.posts.pop(self._placeholder, None)
        self._due, self._layout_due, self._reads = now, now + _LAYOUT_SECONDS, 0
        return connection

    def _step(self, now: float) -> None:
        connection, board = self._connection or self._connect(now), self._shared.board
        if now < self._due - 0.01:
            post = board.posts[self._source]
            if sum(unit.glance(now) for unit in connection.units):
                post.series = connection.series(now)
            post.renew(self._glance)
            return
        if now >= self._layout_due:
            self._layout_due = now + _LAYOUT_SECONDS
            if _layout(connection.card) != connection.layout:
                connection = self._connect(now)
        for unit in connection.units:
            unit.read(now)
        connection.take_xids()
        if time.monotonic() - now > LONGEST_INTERVAL:
            raise LostError("it stalled")
        series = connection.series(now)
        board.post(self._source, Post(series, None, connection.lasting(), connection.gpus(), now), self._glance)
        self._reads += 1
        # Means need two readings, so the second comes soon.
        wait = min(self._interval, 0.5) if self._reads == 1 else until_next(self._interval)
        self._due = time.monotonic() + max(wait, _SHORTEST_WINDOW)
