"""The shape of a profile, which is also what `loadprint report --format json` prints."""

from typing import Any, Literal, NotRequired, TypedDict

Bottleneck = Literal[
    "gpu-compute", "gpu-memory", "gpu-busy", "underfilled", "transfer", "cpu", "storage", "idle", "cpu-only"
]


class Resource(TypedDict):
    """One metric. `mean` and `peak` cover the whole run; the others, its steady state. A table gives only means."""

    metric: str
    label: str
    unit: str
    gpu_uuid: str | None
    mean: float
    peak: float | None
    steady_mean: float | None
    p5: float | None
    p50: float | None
    p95: float | None


class GpuProfile(TypedDict):
    index: int
    uuid: str
    label: str
    name: str | None
    credit: str | None
    busy_ratio: float | None
    memory_bytes: int | None
    gpu_utilization_ratio: float | None
    peak_gpu_memory_bytes: float | None
    energy_joules: float | None
    held_seconds: float | None
    idle_seconds: float | None
    shared_seconds: float | None
    throttled_seconds: float | None
    throttled_seconds_by_cause: dict[str, float]


class Phase(TypedDict):
    phase: str
    count: int
    seconds: float
    gpu_utilization_ratio: float | None
    cpu_cores: float | None
    energy_joules: float | None
    bottleneck: Bottleneck | None


class Tenant(TypedDict):
    tenant: str
    upload_seconds: float | None
    compute_seconds: float | None
    download_seconds: float | None
    waiting_seconds: NotRequired[float]
    """With `swap_seconds`, only as a GPU server has measured it."""
    swap_seconds: NotRequired[float]


class ServerTenant(Tenant):
    weight: float
    sessions: int
    shared: bool
    upload_bytes: int
    download_bytes: int
    swap_bytes: int
    transfer_waiting_seconds: float
    compute_waiting_seconds: float
    memory_waiting_seconds: float
    slowdown: float | None
    """All its time at the server, over that in uploads, compute and downloads."""
    transfer_bytes_per_second: float | None
    """With the wait for its turn."""


class Server(TypedDict):
    """The indexes are over the tenants that had a session beside another's."""

    address: str
    device: str
    uuid: str | None
    schedule: str
    memory_limit_bytes: int
    fault_rates: dict[str, float]
    tenants: list[ServerTenant]
    transfer_jain_index: float | None
    slowdown_jain_index: float | None


class Member(TypedDict):
    """Of a redundant GPU: see `core.lending`."""

    gpu: int
    server: str
    name: str | None
    uuid: str | None
    lost: bool
    protected: bool
    checks: int
    mismatches: int
    faults: int
    replays: int
    replayed_calls: int
    check_seconds: float
    replay_seconds: float
    stopped: bool


class Copies(TypedDict):
    direction: str
    memory: str
    count: int
    bytes: int
    seconds: float


class Transfers(TypedDict):
    """Copies between the host and the job's GPUs."""

    transfer_source: Literal["traced", "timed", "pcie"] | None
    transfers_complete: bool | None
    upload_bytes: float | None
    upload_seconds: float | None
    download_bytes: float | None
    download_seconds: float | None
    copies: list[Copies]


class Work(TypedDict):
    """A fixed amount of work, without its warm-up. Runs are compared only if their signatures are equal."""

    work_signature: str | None
    work_seconds: float | None
    work_energy_joules: float | None
    throughput_per_second: float | None
    sample_unit: str | None
    energy_per_sample_joules: float | None


class Request(TypedDict):
    """What to ask a scheduler for next time."""

    gpus: int
    cpus: int
    memory_bytes: int
    gpu_memory_bytes: int | None
    time_seconds: int | None
    nodes: NotRequired[int]
    """With the rest, for joined ranks. `cpus` is then for each task, and `memory_bytes` for each node."""
    tasks: NotRequired[int]
    tasks_per_node: NotRequired[int]
    gpus_per_node: NotRequired[int]


class SlurmJob(TypedDict):
    name: str
    cluster: str | None
    job: int
    array: str | None
    step: int | None
    restarts: int
    rank: int | None
    tasks: int | None
    missing_ranks: list[int] | None
    """Null unless the ranks are joined."""


class Rank(TypedDict):
    """As its own recorder saw it. GPU figures leave out the GPUs that it only left a context on."""

    rank: int
    id: str
    workload: str
    host: str | None
    status: str
    exit_code: int | None
    start_seconds: float
    runtime_seconds: float | None
    gpus: list[str]
    gpu_utilization_ratio: float | None
    sm_active_ratio: float | None
    peak_gpu_memory_bytes: float | None
    cpu_cores: float | None
    peak_memory_bytes: float | None
    bottleneck: Bottleneck | None
    straggler: bool
    remarks: list[str]


class Node(TypedDict):
    """Over the whole job's runtime."""

    host: str | None
    ranks: list[int]
    gpus: list[str]
    gpu_utilization_ratio: float | None
    peak_gpu_memory_bytes: float | None
    cpu_cores: float | None
    peak_memory_bytes: float | None
    memory_limit_bytes: float | None
    energy_joules: float | None


class Missing(TypedDict):
    metrics: list[str]
    reason: str


class Figures(Transfers, Work):
    id: str
    workload: str
    host: str | None
    gpu: str | None
    origin: str
    scope: str
    example: bool
    status: str
    exit_code: int | None
    started: str | None
    runtime_seconds: float | None
    startup_seconds: float | None
    steady_seconds: float | None
    shutdown_seconds: float | None
    cpu_seconds: float | None
    cpu_cores: float | None
    cpu_limit_cores: float | None
    cpu_cores_per_gpu: float | None
    peak_memory_bytes: float | None
    memory_limit_bytes: float | None
    gpu_utilization_ratio: float | None
    peak_gpu_memory_bytes: float | None
    gpu_cpu_ratio: float | None
    host_gpu_memory_ratio: float | None
    energy_joules: float | None
    idle_gpu_seconds: float | None
    throttled_seconds: float | None
    shared: bool | None
    bottleneck: Bottleneck | None
    bottleneck_share_ratio: float | None
    time_shares: dict[str, float]
    evidence: dict[str, float]
    estimated: list[str]
    gpus: list[GpuProfile]
    tenants: list[Tenant]
    server: Server | None
    redundancy: list[Member]
    phases: list[Phase]
    resources: list[Resource]
    missing: list[Missing]
    notes: list[str]
    command: list[str]
    hardware: dict[str, Any]
    versions: dict[str, str]
    results: dict[str, Any]
    has_timeline: bool
    """It has samples at known times. A table's row, an MLPerf log and a log with no times do not."""


class Profile(Figures):
    finding: str
    advice: list[str]
    request: Request | None
    slurm: NotRequired[SlurmJob]
    ranks: NotRequired[list[Rank]]
    """With `nodes`, for a Slurm job whose ranks are joined."""
    nodes: NotRequired[list[Node]]
