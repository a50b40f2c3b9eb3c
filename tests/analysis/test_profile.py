import random

import pytest

from loadprint.analysis.profile import make_profile
from loadprint.core.run import read_run
from tests.synthetic import GIB, matmul, profile, stage, write

IMPORTS = stage(60, held=False)


def test_the_figures(store):
    result = profile(store, [IMPORTS, matmul(40, cores=3.5, gpu={"gpu_power_throttled_ratio": 1})])
    expected = {
        "runtime_seconds": 100, "startup_seconds": 60, "steady_seconds": 40, "cpu_seconds": 200, "cpu_cores_per_gpu": 2,
        "gpu_utilization_ratio": 0.4, "energy_joules": 60 * 100 + 40 * 600, "idle_gpu_seconds": 60,
        "throttled_seconds": 40, "host_gpu_memory_ratio": 0.4,
    }  # fmt: skip
    assert {name: result[name] for name in expected} == pytest.approx(expected)
    assert result["request"] == {
        "gpus": 1, "cpus": 4, "memory_bytes": 5 * GIB, "gpu_memory_bytes": 11 * GIB, "time_seconds": 180,
    }  # fmt: skip


def test_the_gpu_cpu_ratio_is_the_studys(store):
    # Image classification: the GPU 95.4% busy, and 5.1% of two sockets with 40 cores in all.
    result = profile(store, [stage(50, util=0.954, cores=0.051 * 40)])
    assert result["gpu_cpu_ratio"] == pytest.approx(9.35, abs=0.005)


@pytest.mark.parametrize(
    ("stages", "verdict", "startup"),
    [
        pytest.param([IMPORTS, matmul(10)], "gpu-compute", 60, id="imports"),
        pytest.param([stage(60, held=False, cores=0), matmul(10)], "gpu-compute", 60, id="waiting before CUDA"),
        pytest.param([stage(5), matmul(1), stage(60), matmul(20)], "gpu-compute", 66, id="upload, then compiling"),
        pytest.param([stage(60, cores=0), matmul(10)], "idle", 1, id="asleep on the GPU"),
        pytest.param([stage(200), matmul(2)], "cpu", 1, id="one touch at the end"),
        pytest.param([matmul(5), stage(60, cores=0)], "idle", 0, id="work, then asleep"),
        pytest.param([matmul(1), stage(4, cores=0)] * 10, "idle", 0, id="bursts"),
        pytest.param([matmul(2), stage(6, cores=4, helper=4)] * 10, "cpu", 0, id="starved in waves"),
        pytest.param([matmul(30), stage(10, cores=0), matmul(30)], "gpu-compute", 0, id="a pause in the middle"),
    ],
)
def test_start_up_does_not_decide_the_verdict(store, stages, verdict, startup):
    result = profile(store, stages)
    assert (result["bottleneck"], result["startup_seconds"]) == (verdict, startup)


def test_the_share_of_the_time_and_the_runner_up(store):
    result = profile(store, [matmul(7), stage(3, cores=0, job={"job_io_wait_ratio": 1})] * 9 + [matmul(10)])
    assert (result["bottleneck"], result["bottleneck_share_ratio"]) == ("gpu-compute", pytest.approx(0.73))
    assert "27% of the steady state the GPU waits for storage" in result["advice"][1]


def test_kernels_of_several_kinds_are_gpu_busy(store):
    result = profile(store, [matmul(3), matmul(3, tensor=0, dram=0.85), stage(4)] * 10)
    assert result["bottleneck"] == "gpu-busy"


def test_a_gpu_that_is_only_held_does_not_vote(store):
    result = profile(store, [matmul(30)], [stage(30)], [stage(30)])
    assert (result["bottleneck"], result["request"]["gpus"]) == ("gpu-compute", 1)
    assert "held GPU 1, GPU 2" in result["advice"][-1]
    assert result["gpu_utilization_ratio"] == pytest.approx(1 / 3)


def test_a_neighbour_before_the_job_came_is_not_the_job(store):
    neighbour = matmul(50, held=False, gpu={"gpu_other_processes": 1, "gpu_job_share_ratio": 0})
    result = profile(store, [neighbour, stage(50, util=0.2, sm=0.2)])
    assert (result["gpu_utilization_ratio"], result["energy_joules"]) == pytest.approx((0.1, 50 * 200))
    assert (result["bottleneck"], result["shared"]) == ("cpu", False)


def test_a_job_crowded_by_a_neighbour_is_not_called_cpu_bound(store):
    # The driver sees one process at a time, so single samples swing between none and all.
    turns = [matmul(1, gpu={"gpu_other_processes": 1, "gpu_job_share_ratio": share}) for share in (0, 1)]
    result = profile(store, turns * 30)
    assert result["bottleneck"] == "gpu-busy" and "GPU of its own" in result["advice"][0]
    assert "sm_active_ratio" not in result["evidence"]


def test_a_starved_gpu_asks_for_more_cores(store):
    result = profile(store, [stage(30, util=0.5, sm=0.45, cores=4.6, helper=4)])
    assert result["bottleneck"] == "cpu" and "num_workers" in result["advice"][0]
    assert result["request"]["cpus"] == 10


def test_a_gpu_that_falls_silent_gets_no_verdict_from_its_first_seconds(store):
    folder = write(store, [stage(10, cores=0), matmul(40)])
    path = folder / "gpu-GPU-0.samples"
    path.write_bytes(path.read_bytes()[:2000] + random.Random(0).randbytes(4000))
    result = make_profile(folder, read_run(folder))
    assert result["bottleneck"] is result["gpu_utilization_ratio"] is result["idle_gpu_seconds"] is None
    assert result["request"] is None and "no samples" in result["notes"][0]


def test_time_after_the_gpu_is_released_is_accounted_for(store):
    result = profile(store, [matmul(20), stage(80, held=False)])
    assert (result["bottleneck"], result["shutdown_seconds"]) == ("gpu-compute", 80)
    assert "80% of the run, used no GPU" in result["advice"][-1]
