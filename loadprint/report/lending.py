"""What people read of a GPU server's tenants, and of a program's redundant GPUs."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from loadprint.analysis.lending import device_of, fairness, state_of
from loadprint.analysis.schema import Member, Server
from loadprint.core.stages import SERVED_STAGES
from loadprint.core.units import duration, size
from loadprint.report.cells import NO_FIGURE, cell, in_unit, labelled, table
from loadprint.report.render import Block, Facts

TENANT_COLUMNS = (
    "tenant", "weight", "sessions", *(f"{stage}_seconds" for stage in SERVED_STAGES), "upload_bytes", "download_bytes",
    "swap_bytes", "transfer_bytes_per_second", "slowdown",
)  # fmt: skip


def described(server: Server) -> str:
    budget = size(server["memory_limit_bytes"])
    return f"{server['device']} at {server['address']}, schedule {server['schedule']}, {budget} for tensors"


def tenants(server: Server) -> list[Block]:
    rows: list[dict[str, Any]] = [dict(tenant) for tenant in server["tenants"]]
    is_weighted = any(row["weight"] != 1 for row in rows)
    columns = {
        "Tenant": [row["tenant"] for row in rows],
        "weight": [f"{row['weight']:g}" if is_weighted else NO_FIGURE for row in rows],
        **{stage: [duration(row[f"{stage}_seconds"]) for row in rows] for stage in SERVED_STAGES},
        "bytes up": [size(row["upload_bytes"]) for row in rows],
        "bytes down": [size(row["download_bytes"]) for row in rows],
        "transfers": [in_unit(row["transfer_bytes_per_second"], "bytes/s") for row in rows],
        "slowdown": [cell(row["slowdown"], "{:.2f}".format) for row in rows],
    }
    notes = ["This server injected faults on purpose."] * bool(server["fault_rates"])
    facts = Facts([("Server", described(server)), ("Fairness", fairness(server)), *labelled("Note", notes)])
    return [*([table(columns)] if rows else []), facts]


def tenant_rows(run_id: str, server: Server) -> list[dict[str, object]]:
    shared = {"run": run_id, **{key: value for key, value in server.items() if key.endswith("_jain_index")}}
    return [shared | {name: dict(tenant)[name] for name in TENANT_COLUMNS} for tenant in server["tenants"]]


def members(every: Sequence[Member]) -> list[Block]:
    if not every:
        return []
    rows: list[dict[str, Any]] = [dict(member) for member in every]
    columns = {
        "GPU": [f"cuda:{row['gpu']}" for row in rows],
        "member": [row["server"] for row in rows],
        "device": [row["uuid"][:12] if row["uuid"] else row["name"] or NO_FIGURE for row in rows],
        **{name: [f"{row[name]:,}" for row in rows] for name in ("checks", "mismatches", "faults", "replays")},
        "checking": [duration(row["check_seconds"]) for row in rows],
        "repairing": [duration(row["replay_seconds"]) for row in rows],
        "state": ["lost" if member["lost"] else state_of([member]) for member in every],
    }
    cards = Counter(map(device_of, every))
    note = "Members that share a device catch only passing faults, not a defect that repeats itself."
    return [
        table(columns, left=("member", "device", "state")),
        *([Facts([("Note", note)])] if max(cards.values()) > 1 else []),
    ]
