"""Lent GPUs: how a server's tenants fared, and what redundancy found."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from typing import cast

from loadprint.analysis.fairness import jain_index
from loadprint.analysis.schema import Member, Server, ServerTenant, Tenant
from loadprint.core.addresses import is_loopback
from loadprint.core.lending import OTHERS, Served
from loadprint.core.run import Run
from loadprint.core.units import counted, duration


def members(run: Run) -> list[Member]:
    return [cast(Member, asdict(member)) for member in run.members]


def _waiting(own: Served) -> float:
    return own.transfer_waiting_seconds + own.compute_waiting_seconds + own.memory_waiting_seconds


def times(own: Served) -> Tenant:
    return Tenant(
        tenant=own.tenant, upload_seconds=own.upload_seconds, waiting_seconds=_waiting(own),
        compute_seconds=own.compute_seconds, swap_seconds=own.swap_seconds, download_seconds=own.download_seconds,
    )  # fmt: skip


def _tenant(own: Served) -> ServerTenant:
    copying, moved = own.upload_seconds + own.download_seconds, own.upload_bytes + own.download_bytes
    work, transfers = copying + own.compute_seconds, copying + own.transfer_waiting_seconds
    figures = {
        "slowdown": (work + own.swap_seconds + _waiting(own)) / work if work > 0 else None,
        "transfer_bytes_per_second": moved / transfers if moved > 0 and transfers > 0 else None,
    }
    return cast(ServerTenant, asdict(own) | times(own) | figures)


def _evenness(costs: Iterable[float]) -> float | None:
    return jain_index(known) if len(known := list(costs)) > 1 else None


def server(run: Run) -> Server | None:
    """Tenants bring unlike amounts of work, so their times are compared for each byte and each second of it."""
    if run.server is None:
        return None
    tenants = [_tenant(own) for own in run.server.tenants]
    rivals = [own for own in tenants if own["shared"] and own["tenant"] != OTHERS]
    figures = {
        "tenants": tenants,
        "transfer_jain_index": _evenness(1 / rate for own in rivals if (rate := own["transfer_bytes_per_second"])),
        "slowdown_jain_index": _evenness(slowdown for own in rivals if (slowdown := own["slowdown"])),
    }
    return cast(Server, asdict(run.server) | figures)


def fairness(server: Server) -> str:
    indexes = (
        ("transfer speeds, waiting included", server["transfer_jain_index"]),
        ("slowdowns", server["slowdown_jain_index"]),
    )
    if not (known := [f"{index:.3f} for {what}" for what, index in indexes if index is not None]):
        return "Jain's index needs two tenants that worked at the same time."
    rivals = [own for own in server["tenants"] if own["shared"]]
    weighted = " Their weights differ, and the index does not allow for that." * (
        len({o["weight"] for o in rivals}) > 1
    )
    return f"Among {len(rivals)} tenants that shared the server, Jain's index is {', and '.join(known)}.{weighted}"


def device_of(member: Member) -> tuple[int, str]:
    """Servers on a CPU have no UUID, so their host stands for it."""
    host = member["server"].rpartition(":")[0]
    return member["gpu"], member["uuid"] or ("localhost" if is_loopback(host.strip("[]")) else host)


def state_of(members: Sequence[Member]) -> str:
    """The worst of their GPUs'."""
    if any(member["stopped"] for member in members):
        return "stopped"
    return "protected" if all(member["protected"] for member in members) else "unprotected"


def found_by(members: Sequence[Member]) -> str:
    if any(member["stopped"] for member in members):
        return "a fault could not be repaired"
    return "errors were caught" if any(member["mismatches"] for member in members) else "no mismatch"


def _troubles(member: Member) -> Iterator[str]:
    if count := member["mismatches"]:
        yield f"had {count:,} mismatch{'es' * (count != 1)}"
    if member["faults"]:
        yield f"was wrong {counted(member['faults'], 'time')}"
    if member["lost"]:
        yield "was lost"


def protection(every: Sequence[Member], status: str) -> Iterator[str]:
    """A sentence for each redundant GPU, and one for each member that had trouble."""
    for index, group in groupby(every, lambda member: member["gpu"]):
        own = list(group)
        # Members take part in the same checks and replays, so these are not added up.
        text = f"{counted(max(m['checks'] for m in own), 'check')} on {len(own)} members"
        if replays := max(m["replays"] for m in own):
            text += f", {counted(replays, 'replay')} in {duration(max(m['replay_seconds'] for m in own))}"
        state = state_of(own)
        left = [device_of(member) for member in own if not member["lost"]]
        if state != "protected":
            state = state.upper()
        elif len(left) > 1 and len(set(left)) == 1:
            state += " against passing faults"
        verb = "was" if own[0]["stopped"] else "is" if status == "running" else "ended"
        yield f"cuda:{index} {verb} {state}: {text}; {found_by(own)}."
        for member in own:
            if troubles := list(_troubles(member)):
                card = f" ({member['uuid']})" if member["uuid"] else ""
                yield f"Member {member['server']}{card} {' and '.join(troubles)}."
