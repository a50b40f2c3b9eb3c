"""What a run folder says about itself: `run.json`."""

import json
import os
import signal
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin

from loadprint.core import VERSION, process, table
from loadprint.core.errors import DamagedRunError
from loadprint.core.lending import Member, Served, Server

FORMAT = 4
INFO_FILE = "run.json"
Status = Literal["ok", "failed", "interrupted", "running"]
NO_UUID = "unknown-"
"""Followed by the index, it stands in for a UUID that a file does not give."""
PEAK_GPU_MEMORY = "peak_gpu_memory_bytes"
HOST_CPU = "host_cpu_busy_ratio"
MOST_TASKS = 1_000_000

_SPARE_FILE = ".run.json.next"
_SPARE_BYTES = 64 * 1024
_SILENCE_SECONDS = 180.0  # NFS may hold back writes, and cache a file's times, for a minute each
_INTERRUPTIONS = {128 + number for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)}
_Part = TypeVar("_Part")


@dataclass
class Host:
    name: str | None
    cpu_model: str | None = None
    sockets: int | None = None
    logical_cpus: int | None = None
    memory_bytes: int | None = None


@dataclass
class Gpu:
    """A card, or one MIG instance of a card."""

    uuid: str
    index: int
    name: str | None = None
    parent_uuid: str | None = None
    memory_bytes: int | None = None
    memory_kind: Literal["allocated", "with-reserve", "unified"] | None = None
    power_limit_watts: float | None = None
    pcie_bytes_per_second: float | None = None
    """What the link can carry in one direction."""
    compute_capability: str | None = None
    credit: Literal["process", "device", "chosen"] | None = None
    """Why it counts as the job's: its PIDs were on it, it filled while they could not be matched, or the user said."""

    charged_joules: float | None = None
    """The job's energy, where something counted it better than the samples can."""

    @property
    def label(self) -> str:
        return f"GPU {self.index}" + (f" {self.uuid[:12]}" if self.parent_uuid else "")

    @property
    def table(self) -> str:
        return "gpu-" + self.uuid.replace("/", "_")


@dataclass
class Copies:
    """All copies of one kind between host and GPU."""

    direction: Literal["upload", "download"]
    memory: Literal["pinned", "pageable"]
    """The kind of host memory."""
    source: Literal["traced", "timed"]
    """CUPTI's copy records, or a built-in workload's own clock."""
    count: int = 0
    bytes: int = 0
    seconds: float = 0.0


@dataclass
class Slurm:
    """The Slurm job that a run was recorded in."""

    job: int
    """Of a heterogeneous job, its first component's id."""
    cluster: str | None = None
    array: str | None = None
    """The job's other id if it belongs to an array, such as 4700_3."""
    restarts: int = 0
    step: int | None = None
    rank: int | None = None
    """With `tasks`, only for a run that speaks for one task of a step."""
    tasks: int | None = None

    @property
    def name(self) -> str:
        """What commands take for it."""
        return f"slurm:{self.array or self.job}" + ("" if self.step is None else f".{self.step}")


@dataclass
class Run:
    id: str
    workload: str
    started: float | None
    """Unix time of the moment that the tables call 0."""
    host: Host
    interval_seconds: float | None
    format: int = FORMAT
    origin: str = "recorded"
    """How its samples came to be: `recorded`, or what they were imported from."""
    scope: Literal["job", "part", "host"] = "job"
    """What it covers: a job from start to end, a part of one, or all that ran on a host."""
    cut_off: list[str] = field(default_factory=list)
    """Which of `start` and `end` a part lacks."""
    status: Status = "running"
    command: list[str] = field(default_factory=list)
    exit_code: int | None = None
    runtime_seconds: float | None = None
    cpu_seconds: float | None = None
    largest_process_bytes: int | None = None
    """The kernel's own record of the largest process, which sees peaks between samples."""
    gpus: list[Gpu] = field(default_factory=list)
    all_gpus_seen: bool = False
    """Every GPU could be watched, so a run that is credited with none really used none."""
    versions: dict[str, str] = field(default_factory=lambda: {"loadprint": VERSION})
    phases: list[str] = field(default_factory=list)
    results: dict[str, Any] = field(default_factory=dict)
    copies: list[Copies] = field(default_factory=list)
    traced: bool = False
    """The job was started with its copies traced."""
    trace_gaps: list[str] = field(default_factory=list)
    """Why the traced copies are not all of the job's."""
    example: bool = False
    """It comes with loadprint, and was recorded elsewhere."""
    missing: dict[str, dict[str, str]] = field(default_factory=dict)
    """Table, then metric, to the reason why it could not be read."""
    estimated: list[str] = field(default_factory=list)
    """Which of the totals above were not measured in full."""
    notes: list[str] = field(default_factory=list)
    recorder: dict[str, Any] = field(default_factory=dict)
    rows: Literal["sampled", "stamped", "counted"] | None = "sampled"
    """What the tables hold: samples since the start, a log's readings at their timestamps, or a log's readings one
    interval apart. Where that interval is unknown, their times are 1, 2, 3... None: there are no tables."""
    stated: dict[str, float] = field(default_factory=dict)
    """In place of tables: means by a metric's rate name, `PEAK_GPU_MEMORY` and `HOST_CPU`."""
    gpu_model: str | None = None
    """For a run whose GPUs are not listed because their number is unknown."""
    imported: float | None = None
    """Unix time at which it was read from a file."""
    slurm: Slurm | None = None
    remote: bool = False
    """The job was given GPUs on servers, which its recorder cannot watch."""
    members: list[Member] = field(default_factory=list)
    """Of its redundant GPUs."""
    server: Server | None = None
    """For the run of a GPU server."""

    @property
    def has_timeline(self) -> bool:
        return self.rows is not None and self.interval_seconds is not None


class Stored(NamedTuple):
    folder: Path
    run: Run


def status_of(exit_code: int) -> Status:
    return "ok" if exit_code == 0 else "interrupted" if exit_code in _INTERRUPTIONS else "failed"


def this_recorder() -> dict[str, Any]:
    stat = process.stat(os.getpid())
    return {"pid_space": process.pid_space(), "pid": os.getpid(), "started": stat and stat.started}


def write_run(folder: Path, run: Run) -> None:
    """Replace run.json atomically. A running run sets aside room for its next version, in case the disk fills."""
    spare = folder / _SPARE_FILE
    with open(os.open(spare, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
        file.write(json.dumps(asdict(run), indent=1).encode())
        file.truncate()
    spare.replace(folder / INFO_FILE)
    if run.status == "running":
        with suppress(OSError):
            spare.write_bytes(b" " * _SPARE_BYTES)


def read_run(folder: Path) -> Run:
    """The run as it stands now: one whose recorder has died is `interrupted`."""
    run = _parse(folder)
    if run.status == "running" and not _recorder_lives(folder, run):
        run = _parse(folder)  # it may have finished in good order just now
        if run.status == "running":
            run.status = "interrupted"
            run.notes.append("The recorder was stopped before it saw the job end; the figures cover what it recorded.")
    return run


def _parse(folder: Path) -> Run:
    try:
        data = json.loads((folder / INFO_FILE).read_bytes())
        if data["format"] > FORMAT:
            raise DamagedRunError(f"run {folder.name} has format {data['format']}: upgrade loadprint to read it")
        run = Run(**{**data, "host": Host(**data["host"]), "gpus": [Gpu(**gpu) for gpu in data["gpus"]]})
        run.copies = [Copies(**copies) for copies in data.get("copies", ())]
        run.slurm = None if run.slurm is None else _slurm(data["slurm"])
        run.members = [_sound(Member(**member)) for member in data.get("members", ())]
        run.server = None if run.server is None else _server(data["server"])
        run.id, run.workload = folder.name, str(run.workload)
        run.started, run.imported = (
            None if moment is None else float(moment) for moment in (run.started, run.imported)
        )
        run.command, run.notes, run.phases = (list(map(str, texts)) for texts in (run.command, run.notes, run.phases))
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise DamagedRunError(f"run {folder.name} is damaged: cannot read {folder / INFO_FILE}: {error}") from error
    return run


def _slurm(data: dict[str, Any]) -> Slurm:
    """Other runs are joined by it, so it must be sound."""
    task = Slurm(**data)
    if not all(isinstance(data.get(each.name, each.default), each.type) for each in fields(Slurm)):  # type: ignore[arg-type]
        raise TypeError("its `slurm` is of the wrong type")
    if task.tasks is not None and (task.rank is None or not 0 <= task.rank < task.tasks <= MOST_TASKS):
        raise ValueError(f"there is no rank {task.rank} among {task.tasks} tasks")
    return task


def _server(data: dict[str, Any]) -> Server:
    return _sound(Server(**{**data, "tenants": [Served(**tenant) for tenant in data["tenants"]]}))


def _sound(part: _Part) -> _Part:
    check_types(part, type(part))
    return part


def check_types(value: Any, kind: Any = Run, name: str = "run") -> None:
    """For a run from elsewhere: raises TypeError unless each field is of its declared type."""
    if not _fits(value, kind):
        raise TypeError(f"its `{name}` is of the wrong type")
    if is_dataclass(value):
        for each in fields(value):
            check_types(getattr(value, each.name), each.type, each.name)
    elif get_origin(kind) in (list, dict):
        for item in value.values() if isinstance(value, dict) else value:
            check_types(item, get_args(kind)[-1], name)


def _fits(value: object, kind: Any) -> bool:
    origin = get_origin(kind)
    if origin in (Union, UnionType):
        return any(_fits(value, member) for member in get_args(kind))
    if origin is Literal:
        return value in get_args(kind)
    return kind is Any or isinstance(value, int | float if kind in (int, float) else origin or kind)


def _recorder_lives(folder: Path, run: Run) -> bool:
    mine = folder.stat().st_uid == os.getuid()  # /proc may hide other users' processes
    if run.recorder.get("pid_space") == process.pid_space():
        stat = process.stat(run.recorder["pid"])
        if stat or mine:
            return stat is not None and stat.started == run.recorder["started"] and stat.state != "Z"
    newest = max(path.stat().st_mtime for path in (folder / INFO_FILE, *folder.glob("*" + table.SUFFIX)))
    return time.time() - newest < _SILENCE_SECONDS + 2 * (run.interval_seconds or 0)
