"""What a scraper would have stored of an agent that ran for hours, with the agent's own ledger and timing."""

from collections import defaultdict
from dataclasses import dataclass

from loadprint.collector.agent.ledger import Holding, Ledger, Peak
from loadprint.collector.tenants.directory import Tenant

GIB = 1 << 30
PERIOD, ENERGY_PERIOD = 5, 15


@dataclass
class Job:
    tenant: str
    start: int
    end: int
    busy: float
    gpu: int = 0
    memory: int = 10 * GIB
    cores: float = 2.0
    spike_at: int = -9
    """For two seconds from then, it holds three times the memory."""

    @property
    def who(self):
        return Tenant(*self.tenant.split(":", 1))

    def holding(self, now):
        return Holding(1, self.memory * (3 if 0 <= now - self.spike_at < 2 else 1))


class _Gpu:
    def __init__(self):
        self.totals, self.values, self.ledger, self.peak = defaultdict(float), {}, Ledger(), Peak()
        self.worked, self.joules, self.used = defaultdict(float), 0.0, 0

    def tick(self, now, jobs, divisible, scrape_seconds):
        for job in jobs:
            if job.start < now <= job.end:
                self.worked[job.who] += job.busy
        holdings = {job.who: job.holding(now) for job in jobs if job.start <= now < job.end}
        self.ledger.hold(holdings, now, scrape_seconds)
        self.used = sum(holding.memory for holding in holdings.values())
        self.peak.set(self.used, now)
        self.values["gpu_processes"] = len(holdings)
        if now % PERIOD:
            return
        seconds, worked, self.worked = sum(self.worked.values()), self.worked, defaultdict(float)
        watts = 100 + 500 * seconds / PERIOD
        self.joules += watts * PERIOD
        for name, part in (("busy", 1), ("engine_active", 1), ("sm_active", 0.95), ("tensor_active", 0.9)):
            self.totals[f"gpu_{name}_seconds_total"] += part * seconds
        for name in ("utilization", "activity"):
            self.totals[f"gpu_{name}_observed_seconds_total"] += PERIOD
        shares = {who: own / seconds for who, own in worked.items()} if seconds else {}
        self.ledger.charge(seconds / PERIOD, shares if divisible else None, PERIOD, watts)
        self.values |= {"gpu_power_watts": watts, "gpu_utilization_ratio": seconds / PERIOD}
        if now % ENERGY_PERIOD == 0:
            self.ledger.spend(self.joules - self.values.get("gpu_energy_joules_total", 0.0))
            self.values["gpu_energy_joules_total"] = self.joules


def history(
    host, zero, seconds, jobs, *, interval=15, offset=2, gpus=1, labels=None, uuid=None,
    lost=(), down=(), restarts=(), divisible=True, mig=False, totals=True, patient=True, xids=(), split_at=None,
):  # fmt: skip
    """Times count from `zero`. Scrapes fail in `lost`, GPU 0 is `down`, and each restart reverses the indexes.

    A `patient` agent keeps a departed tenant's counters until the next scrape. GPU 0 has `xids`, as pairs of a time
    and a code. At `split_at` the last GPU becomes two idle MIG instances.
    """
    stored = defaultdict(lambda: ([], []))
    target = {"job": "gpu", "instance": f"{host}.example:9840"} | (labels or {})
    cards, order, cpu, usage = [_Gpu() for _ in range(gpus)], list(range(gpus)), 0.0, {}

    def store(metric, value, /, **own):
        own = {("exported_" + name if name in target else name): text for name, text in own.items()}
        times, values = stored[(("__name__", "loadprint_" + metric), *target.items(), *own.items())]
        times.append(zero + now)
        values.append(float(value))

    for now in range(seconds + 1):
        if now in restarts:
            cards, order, cpu = [_Gpu() for _ in range(gpus)], order[::-1], 0.0
        for number, card in enumerate(cards):
            card.tick(now, [job for job in jobs if job.gpu == number], divisible, interval * patient)
        if now % PERIOD == 0:
            cpu += 4 * PERIOD
            usage = {j.who: 50 + j.cores * (min(now, j.end) - j.start) for j in jobs if j.start <= now < j.end + 30}
            for who in usage.keys() - {job.who for job in jobs if job.gpu} if down and now >= down[0] else ():
                # The agent forgets the tenants of a GPU that is down, and counts from 0 when it meets them again.
                before = next(50 + j.cores * (down[-1] - j.start) for j in jobs if j.who == who)
                usage[who] -= before
                if now in down:
                    del usage[who]
        if (now - offset) % interval or now in lost:
            continue
        store("host_info", 1, host=host, cpu_model="Xeon", kernel="6.8")
        for name, value in (("logical_cpus", 64), ("sockets", 2), ("memory_capacity_bytes", 512 * GIB)):
            store("host_" + name, value)
        store("host_cpu_seconds_total", cpu)
        store("host_memory_used_bytes", 40 * GIB)
        for source in ("host", "tenants"):
            store("source_age_seconds", now % PERIOD, source=source)
        for who, used in usage.items():
            for name, value in (("cpu_seconds_total", used), ("memory_bytes", 6 * GIB), ("cpu_limit_cores", 8)):
                store("tenant_" + name, value, tenant_kind=who.kind, tenant=who.name)
        if mig:
            card = {"uuid": f"GPU-{host}", "gpu": "0"}
            store("gpu_info", 1, **card, name="H100", mig="parent")
            for name, value in (("gpu_up", 1), ("gpu_temperature_celsius", 61), ("gpu_power_watts", 400)):
                store(name, value, **card)
        for number, card in enumerate(cards):
            own = {
                "uuid": f"{'MIG' if mig else 'GPU'}-{uuid or host}-{number}",
                "gpu": str(0 if mig else order[number]),
            }
            for at, code in xids if number == 0 else ():
                if at <= now:
                    store("gpu_xid_last_timestamp_seconds", zero + at, **own, xid=str(code))
            if split_at and now >= split_at and number == gpus - 1:
                store("gpu_info", 1, **own, name="H100", mig="parent")
                for part in (own | {"uuid": f"MIG-{n}-{host}"} for n in range(2)):
                    store("gpu_info", 1, **part, name="H100 MIG 1g.10gb", mig="instance", parent_uuid=own["uuid"])
                    store("gpu_missing_info", 1, **part, metric="loadprint_gpu_utilization_ratio", reason="unsupported")
                    store("gpu_up", 1, **part)
                    store("gpu_processes", 0, **part)
                continue
            layout = {"mig": "instance", "parent_uuid": f"GPU-{host}"} if mig else {"mig": "off"}
            store("gpu_info", 1, **own, **layout, name="H100", driver_version="580.65.06")
            store("gpu_up", up := number > 0 or now not in down, **own)
            values = card.values | (card.totals if totals else {})
            values |= {"gpu_memory_used_bytes": card.used, "gpu_peak_memory_used_bytes": card.peak.read(now, 0)}
            for name, value in values.items() if up else ():
                if not (mig and any(word in name for word in ("utilization", "busy", "power", "energy"))):
                    store(name, value, **own)
            for series in card.ledger.series(own, card.used, now, 0) if up else ():
                if not (mig and "energy" in series.name):
                    store(series.name, series.value, **series.labels)
    return [(dict(key), times, values) for key, (times, values) in stored.items()]
