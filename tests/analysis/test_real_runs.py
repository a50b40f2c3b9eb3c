"""Runs recorded on an H100, in run format 1, which every later release must open.

They are the jobs in `benchmarks/`. Each one's results hold the bottleneck that was planted in it.
"""

import tarfile
from pathlib import Path

import pytest

import loadprint
from tests.support import profiles


@pytest.fixture
def recorded(store):
    with tarfile.open(Path(__file__).parents[1] / "data" / "h100-format-1.tar.xz") as archive:
        archive.extractall(store, filter="data")
    return {profile["workload"]: profile for profile in profiles()}


def test_every_planted_bottleneck_is_found(recorded):
    assert len(recorded) == 39
    assert {n: p["bottleneck"] for n, p in recorded.items() if p["bottleneck"] not in p["results"]["planted"]} == {}


def test_the_figures_are_those_of_independent_tools(recorded):
    # From nvidia-smi, the card's energy counter and the kernel's CPU accounting, read alongside.
    profile = recorded["resnet50"]
    assert profile["gpu_utilization_ratio"] == pytest.approx(0.541, abs=0.005)
    assert profile["peak_gpu_memory_bytes"] == pytest.approx(13391 << 20, rel=0.001)
    assert profile["energy_joules"] == pytest.approx(10427, rel=0.005)
    assert profile["cpu_seconds"] == pytest.approx(31.65, rel=0.005)
    assert loadprint.load("resnet50").gpu["gpu_dram_active_ratio"].max() == pytest.approx(0.59, abs=0.03)
