import json

import pytest
import torch

from loadprint.workloads.matmul import relative_error
from tests.support import loadprint, profiles


def test_bench_times_three_stages_and_checks_the_product():
    done = loadprint("bench", "matmul", "--device=cpu", "--size=256", "--steps=20", "--repeat=2", "--format=json")
    first, second = json.loads(done.stdout)
    [tenant] = first["tenants"]
    assert first["id"] != second["id"] and first["results"]["relative_error"] < 1e-5
    stages = [tenant[f"{stage}_seconds"] for stage in ("upload", "compute", "download")]
    steps = next(phase["seconds"] for phase in first["phases"] if phase["phase"] == "steps")
    assert min(stages) > 0 and 0.5 * steps < sum(stages) < steps


@pytest.mark.parametrize("wrong", [0.0, torch.nan])
def test_one_wrong_element_is_caught(wrong):
    a, b = torch.randn(2, 1024, 1024, generator=torch.Generator().manual_seed(0))
    product = a @ b
    assert relative_error(a, b, product) < 1e-5
    product[700, 3] = wrong
    assert not relative_error(a, b, product) <= 1e-4


def test_a_failure_is_recorded_with_its_reason():
    done = loadprint("bench", "matmul", "--device=cuda:63")
    assert done.returncode == 1 and "no device cuda:63" in done.stderr and "Traceback" not in done.stderr
    assert profiles()[0]["status"] == "failed"


def test_demo_records_and_reports():
    done = loadprint("demo")
    assert done.returncode == 0 and done.stdout.count("Bottleneck") == 3
    assert [profile["status"] for profile in profiles()] == ["ok", "ok"]
