"""Real processes, in real cgroups."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from loadprint.collector.cgroup import Cgroups, parse_membership
from tests.agents import Agent
from tests.support import MIB, eventually, gpu_job, program, unavailable

ID, POD = "3f" * 32, "0b6f3c1e-52aa-4d0e-9c47-7e21d8a90f35"


@pytest.fixture
def place(start):
    """Starts a command in a new cgroup below the test's own, in every hierarchy that has CPU or memory accounts."""
    mine = parse_membership(Path("/proc/self/cgroup").read_text())
    roots = {folder for name in ("cpuacct", "memory") for folder in list(Cgroups.mounted().folders(mine, name))[:1]}
    bases, processes = [root / f"loadprint-test-{os.getpid()}" for root in roots], []

    def place(path, command):
        try:
            for base in bases:
                (base / path).mkdir(parents=True)
        except OSError:
            unavailable("needs the right to make cgroups")
        joins = "".join(f"echo $$ > {shlex.quote(str(base / path))}/cgroup.procs; " for base in bases)
        processes.append(start(["sh", "-c", joins + "exec " + shlex.join(command)]))
        return processes[-1]

    yield place
    for process in processes:
        process.kill()
        process.wait()
    for base in bases:
        for folder, _, _ in os.walk(base, topdown=False):
            os.rmdir(folder)


def test_every_kind_of_tenant_on_one_gpu(driver, start, place, tmp_path):
    (tmp_path / f"var/log/pods/vision_trainer-0_{POD}").mkdir(parents=True)
    (config := tmp_path / "var/lib/docker/containers" / ID).mkdir(parents=True)
    (config / "config.v2.json").write_text(json.dumps({"Name": '/we"b\\\n'}))
    place(f"kubepods/burstable/pod{POD}/{'a1' * 32}", gpu_job(99, util=10, memory=100))
    place(f"docker-{ID}.scope", gpu_job(99, util=20, memory=200))
    place(r"machine-qemu\x2d1\x2dvm1.scope/emulator", gpu_job(99, memory=400))
    place("slurmstepd.scope/job_3385/step_0", gpu_job(99, util=25, memory=150))
    slurm = place("slurmstepd.scope/job_3385/step_1", gpu_job(99, util=5, memory=150, spin=True))
    user = start(gpu_job(99, util=15, memory=500))
    driver.set({"processes": [{"pid": 2**22 - 1, "memory": 600, "util": 5}]})
    eventually(lambda: len(driver.users()) == 6)
    agent = Agent(start, "--interval", 0.3, "--root", tmp_path)
    scrape = agent.until(
        lambda s: (s.value("tenant_cpu_seconds_total", tenant="3385") or 0) > 1 and len(s.find("tenant_info")) == 5
    )

    me, web = str(os.getuid()), 'we"b\\\\n'
    shares = {"vision/trainer-0": 0.1, web: 0.2, "3385": 0.3, "vm1": 0, me: 0.15, "unattributed": 0.05}
    assert scrape.by("tenant", "tenant_gpu_utilization_ratio") == pytest.approx(shares)
    memory = scrape.by("tenant_kind", "tenant_gpu_memory_bytes")
    assert {kind: size / MIB for kind, size in memory.items()} == {
        "pod": 100, "container": 200, "slurm": 300, "vm": 400, "user": 500, "unattributed": 600 + 7 * 8,
    }  # fmt: skip
    assert sum(memory.values()) == scrape.value("gpu_memory_used_bytes")
    assert sum(scrape.by("tenant", "tenant_gpu_busy_seconds_total").values()) == pytest.approx(
        scrape.value("gpu_busy_seconds_total")
    )
    assert all(2 * MIB < size < 100 * MIB for size in scrape.by("tenant", "tenant_memory_bytes").values())
    assert scrape.value("tenant_cpu_seconds_total", tenant="vm1") < 0.7

    scrape = agent.until(lambda s: s.value("tenant_gpu_energy_joules_total", tenant="3385"), 20)
    energy = scrape.by("tenant", "tenant_gpu_energy_joules_total")
    assert sum(energy.values()) == pytest.approx(scrape.value("gpu_energy_joules_total") - 5e6, abs=5)
    assert energy["3385"] == pytest.approx(3 * energy["vision/trainer-0"])
    slurm.kill()
    user.kill()
    agent.until(
        lambda s: (
            s.value("tenant_gpu_processes", tenant="3385") == 1 and not s.find("tenant_gpu_memory_bytes", tenant=me)
        )
    )


def test_two_pods_of_one_name_are_one_tenant(driver, start, place, tmp_path):
    driver.set({}, {})
    for gpu, uid in enumerate((POD, POD.replace("0", "1"))):
        (tmp_path / f"var/log/pods/ml_web-0_{uid}").mkdir(parents=True)
        place(f"kubepods/pod{uid}", gpu_job(99, gpu=gpu, spin=gpu == 0))
    agent, seen = Agent(start, "--interval", 0.2, "--root", tmp_path), []
    agent.until(lambda s: seen.append(s.value("tenant_cpu_seconds_total", tenant="ml/web-0") or 0) or seen[-1] > 2)
    assert seen == sorted(seen)


def test_a_users_cpu_time_is_that_of_their_gpu_processes_and_children(driver, start):
    agent = Agent(start, "--interval", 0.3)
    start(["sh", "-c", f"timeout 3 sh -c 'while :; do :; done' & exec {shlex.join(gpu_job(99))}"])
    scrape = agent.until(lambda s: (s.value("tenant_cpu_seconds_total", tenant_kind="user") or 0) > 0.5)
    assert scrape.value("tenant_cpu_seconds_total") < 3


def test_activity_that_cannot_be_divided_is_nobodys(driver, start, place):
    place(f"docker/{ID}", gpu_job(99, util=20, kind="mps"))
    start(gpu_job(99, util=30, kind="mps"))
    eventually(lambda: len(driver.users()) == 2)
    scrape = Agent(start, "--interval", 0.3).until(lambda s: s.find("tenant_gpu_utilization_ratio"))
    assert scrape.by("tenant", "tenant_gpu_utilization_ratio") == {"unattributed": 0.5}
    assert scrape.value("tenant_gpu_memory_bytes", tenant=ID[:12]) == 1000 * MIB
    assert "MPS" in scrape.find("gpu_missing_info", metric="loadprint_tenant_gpu_utilization_ratio")[0].labels["reason"]


def test_in_a_container_host_pids_are_never_matched(driver, start):
    driver.set({"processes": [{"pid": 1, "memory": 100, "util": 50}]}, driver="525.60.13")
    prefix = [program("unshare"), "--user", "--map-root-user", "--pid", "--kill-child", "--mount-proc"]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        unavailable("needs PID namespaces")
    scrape = Agent(start, prefix=prefix).until(lambda s: s.find("tenant_gpu_utilization_ratio"))
    assert scrape.by("tenant", "tenant_gpu_utilization_ratio") == {"unattributed": 0.5}


def qemu(start, folder, *options):
    """A process that looks like QEMU in /proc, and waits on its input."""
    if not (binary := folder / "qemu-system-x86_64").exists():
        shutil.copy(program("sh"), binary)
    return start([binary, "-c", "read line", "vm", *options], stdin=subprocess.PIPE)


def test_a_passed_through_gpu_is_shown_as_its_vms(driver, start, tmp_path):
    for address, kind in (("0000:07:00.0", "0x030200"), ("0000:07:00.1", "0x040300"), ("0000:08:00.0", "0x030200")):
        (device := tmp_path / "sys/bus/pci/drivers/vfio-pci" / address).mkdir(parents=True)
        for name, text in {"vendor": "0x10de", "device": "0x2330", "class": kind}.items():
            (device / name).write_text(text + "\n")
    qemu(start, tmp_path, "-name", "guest=lab-3,debug-threads=on", "-device", "vfio-pci,host=0000:07:00.0")
    host = Agent(start, "--root", tmp_path).until(lambda s: s.find("tenant_memory_bytes", tenant="lab-3"))
    owners = {s.labels["pci_bus_id"]: s.labels["tenant"] for s in host.find("gpu_passthrough_info")}
    assert owners == {"0000:07:00.0": "lab-3", "0000:08:00.0": "unattributed"}

    driver.set({"virtualization": 1, "processes": [{"pid": 1, "memory": 100, "util": 50}]})
    guest = Agent(start, "--vm", "lab-3").until(lambda s: s.find("tenant_gpu_utilization_ratio"))
    assert guest.value("tenant_gpu_utilization_ratio", tenant_kind="vm", tenant="lab-3") == 0.5
    assert Agent(start, "--host", "lab-4").scrape().value("gpu_passthrough_info", tenant="lab-4", seen_from="guest")


def test_vgpu_guests(driver, start, tmp_path):
    qemu(
        start,
        tmp_path,
        "-name",
        "guest=desk",
        "-uuid",
        POD,
        "-device",
        f"vfio-pci,sysfsdev=/sys/bus/mdev/devices/{ID[:36]}",
    )
    guests = [{"vm": POD, "memory": 4000, "util": 45}, {"vm": "7", "memory": 2000, "util": 15}]
    driver.set({"virtualization": 3, "vgpus": guests})
    scrape = Agent(start, "--interval", 0.3).until(lambda s: s.value("tenant_gpu_utilization_ratio", tenant="desk"))
    assert scrape.value("tenant_gpu_utilization_ratio", tenant="desk") == pytest.approx(0.45)
    assert scrape.by("tenant", "tenant_gpu_memory_bytes", tenant_kind="vm") == {"desk": 4000 * MIB, "7": 2000 * MIB}
