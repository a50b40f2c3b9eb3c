"""What runs keep of GPUs that are lent: a server's tenants, and the members of a program's redundant GPUs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

VARIABLE = "LOADPRINT_REMOTE"
"""Set for a program whose GPUs are on servers."""
MOST_TENANTS = 256
OTHERS = "(others)"
"""The tenants past that number, as one."""
TALLIED = ("checks", "mismatches", "faults", "replays", "replayed_calls", "check_seconds", "replay_seconds")
EVENTS = {"mismatches": "mismatch", "faults": "fault", "alone": "unprotected"}
"""What raises an alert, and its label there."""
ALERT_SECONDS = 3600.0
"""The longest that an alert looks back, and so how long a departed tenant's series stay."""


@dataclass
class Member:
    """One server of a redundant GPU, with the totals of all the job's processes. `remote.tally` defines them."""

    gpu: int
    """As the program counts them."""
    server: str
    name: str | None = None
    uuid: str | None = None
    lost: bool = False
    protected: bool = True
    """Of its GPU: every process still had two members or more when it was last heard."""
    checks: int = 0
    mismatches: int = 0
    faults: int = 0
    replays: int = 0
    replayed_calls: int = 0
    check_seconds: float = 0
    replay_seconds: float = 0
    stopped: bool = False
    """Of its GPU: a lasting fault ended its work for a process."""


def together(runs: Iterable[Sequence[Member]]) -> list[Member]:
    """The members of several runs, with those of one GPU and server added up."""
    found: dict[tuple[int, str, int], Member] = {}
    for members in runs:
        seen: Counter[tuple[int, str]] = Counter()
        for member in members:
            place = member.gpu, member.server
            total = found.get((*place, seen[place]), Member(*place))
            sums = {name: getattr(total, name) + getattr(member, name) for name in TALLIED}
            protected = member.protected and total.protected
            lost, stopped = member.lost or total.lost, member.stopped or total.stopped
            found[*place, seen[place]] = replace(member, lost=lost, protected=protected, stopped=stopped, **sums)
            seen[place] += 1
    exposed = {member.gpu for member in found.values() if not member.protected}
    ended = {member.gpu for member in found.values() if member.stopped}
    ordered = sorted(found.values(), key=lambda member: member.gpu)
    return [replace(m, protected=m.gpu not in exposed, stopped=m.gpu in ended) for m in ordered]


@dataclass
class Served:
    """What one tenant's sessions have used of a server."""

    tenant: str
    weight: float = 1
    sessions: int = 0
    shared: bool = False
    """It had a session while another tenant did."""
    upload_seconds: float = 0
    upload_bytes: int = 0
    download_seconds: float = 0
    download_bytes: int = 0
    compute_seconds: float = 0
    swap_seconds: float = 0
    swap_bytes: int = 0
    transfer_waiting_seconds: float = 0
    compute_waiting_seconds: float = 0
    memory_waiting_seconds: float = 0


@dataclass
class Server:
    address: str
    device: str
    """The GPU's model, or the kind of CPU."""
    uuid: str | None
    schedule: str
    memory_limit_bytes: int
    fault_rates: dict[str, float] = field(default_factory=dict)
    tenants: list[Served] = field(default_factory=list)
