"""Run folders made from a script of stages, through the recorder's own writers."""

from loadprint.analysis.profile import make_profile
from loadprint.core import table
from loadprint.core.run import Gpu, Host, Run, read_run, write_run
from loadprint.core.store import new_id

GIB = 1 << 30


def stage(seconds, *, cores=1.0, helper=0.0, held=True, util=0.0, job=None, gpu=None, **activity):
    """`activity` names ratios such as sm, tensor or dram."""
    on_gpu = {
        "gpu_utilization_ratio": util, "gpu_engine_active_ratio": util, "gpu_sm_occupancy_ratio": 0.3 * util,
        "gpu_sm_active_ratio": 0.0, "gpu_tensor_active_ratio": 0.0, "gpu_dram_active_ratio": 0.0,
        "gpu_power_watts": 100 + 500 * util, "gpu_job_processes": held, "gpu_other_processes": 0,
        "gpu_job_memory_bytes": held * 10 * GIB, "gpu_job_share_ratio": 1, "gpu_power_throttled_ratio": 0,
    } | {f"gpu_{name}_active_ratio": level for name, level in activity.items()}  # fmt: skip
    on_host = {
        "job_gpu_process_busy_ratio": held * min(1, cores - helper), "job_helper_busy_ratio": min(1, helper),
        "job_cpu_limit_cores": 16, "job_memory_bytes": 4 * GIB, "job_io_wait_ratio": 0,
    }  # fmt: skip
    return seconds, cores, on_host | (job or {}), on_gpu | (gpu or {})


def matmul(seconds, **changes):
    return stage(seconds, **{"util": 1.0, "sm": 0.96, "tensor": 0.9, "dram": 0.2} | changes)


def write(store, *cards, workload="train", started=1.8e9):
    """One list of stages for each GPU. The job's own figures come from the first."""
    folder = store / new_id()
    folder.mkdir(parents=True)
    gpus = [Gpu(f"GPU-{i}", i, "H100", memory_bytes=80 * GIB, pcie_bytes_per_second=63e9) for i in range(len(cards))]
    tables = {"job": [{table.TIME: 0, "job_cpu_seconds_total": 0}]}
    for gpu, stages in zip(gpus, cards, strict=True):
        seconds = [(cores, job, values) for length, cores, job, values in stages for _ in range(length)]
        tables[gpu.table] = [{table.TIME: t, **values} for t, (_, _, values) in enumerate(seconds, 1)]
        for t, (cores, job, _) in enumerate(seconds if gpu.index == 0 else [], 1):
            total = tables["job"][-1]["job_cpu_seconds_total"] + cores
            tables["job"].append({table.TIME: t, "job_cpu_seconds_total": total, **job})
    for name, rows in tables.items():
        writer = table.TableWriter(folder / (name + table.SUFFIX), table.columns_of(name[:3]))
        writer.append(*rows)
        writer.close()
    host = Host("node", "Xeon", sockets=2, logical_cpus=40, memory_bytes=256 * GIB)
    runtime = len(tables["job"]) - 1
    run = Run(folder.name, workload, started, host, 1.0, status="ok", exit_code=0, runtime_seconds=runtime, gpus=gpus)
    write_run(folder, run)
    return folder


def profile(store, *cards):
    folder = write(store, *cards)
    return make_profile(folder, read_run(folder))
