import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadprint.collector.tenants import names
from loadprint.collector.tenants.paths import Place, place_of
from loadprint.collector.tenants.vms import parse_command

ID, OTHER = "3f" * 32, "a1" * 32
UID = "0b6f3c1e-52aa-4d0e-9c47-7e21d8a90f35"
U_ID = UID.replace("-", "_")
SESSION = "/user.slice/user-1000.slice/user@1000.service"


@pytest.mark.parametrize(
    ("tenant", "inside", "runtime", "found"),
    [
        (f"/system.slice/docker-{ID}.scope", "", "docker", ID),
        (f"/docker/{ID}", "/init.scope", "docker", ID),
        (f"/../docker-{ID}.scope", "", "docker", ID),
        (f"/machine.slice/libpod-{ID}.scope", "/container", "podman", ID),
        (f"/libpod_parent/libpod-{ID}", "", "podman", ID),
        (f"{SESSION}/user.slice/libpod-{ID}.scope", "", "podman", ID),
        (f"/kubepods/burstable/pod{UID}", f"/{ID}", "kubernetes", UID),
        (f"/kubepods/pod{UID.replace('-', '')}", f"/{ID}", "kubernetes", UID.replace("-", "")),
        (f"/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod{U_ID}.slice", f"/crio-{ID}.scope", "kubernetes", UID),
        (f"/kubepods.slice/kubepods-pod{U_ID}.slice", f"/docker-{ID}.scope", "kubernetes", UID),
        (f"/system.slice/containerd.service/kubepods-burstable-pod{U_ID}.slice:cri-containerd:{ID}", "", "kubernetes", UID),
        (f"/docker/{OTHER}/kubepods/besteffort/pod{UID}", f"/{ID}", "kubernetes", UID),
        ("/slurm/uid_1000/job_3385", "/step_0/task_0", "slurm", "3385"),
        ("/slurm_node7/uid_1000/job_3385", "/step_batch", "slurm", "3385"),
        ("/system.slice/n1_slurmstepd.scope/job_3385", f"/step_0/user/task_0/libpod-{ID}", "slurm", "3385"),
        ("/system.slice/slurmstepd.scope/s5K1KKYAYG5D00", "/step_0/user/task_0", "slurm", "s5K1KKYAYG5D00"),
        (r"/machine.slice/machine-qemu\x2d12\x2dweb\x2d1.scope", "/libvirt/emulator", "libvirt", "web-1"),
        ("/machine/qemu-1-vm1.libvirt-qemu", "/emulator", "libvirt", "vm1"),
        ("/qemu.slice/101.scope", "", "proxmox", "101"),
        ("/firecracker/fn-7", "", "firecracker", "fn-7"),
        ("/lxc/101", f"/ns/docker/{ID}", "lxc", "101"),
    ],
)  # fmt: skip
def test_cgroup_paths(tenant, inside, runtime, found):
    assert place_of(tenant + inside)[:3] == (runtime, found, tenant)


@pytest.mark.parametrize(
    "path",
    ["/", "/user.slice/user-1000.slice/session-3.scope", f"/machine.slice/libpod-conmon-{ID}.scope",
     "/system.slice/slurmstepd.scope/system", "/system.slice/docker.service",
     f"{SESSION}/slurmstepd.scope/job_1", f"{SESSION}/kubepods/pod{UID}"],  # a user may name their own cgroups anything
)  # fmt: skip
def test_paths_that_name_no_tenant(path):
    assert place_of(path) is None


@given(st.lists(st.sampled_from(["/", "docker", "-", ID, "kubepods", "pod", UID, ".scope", ":", "\\x", "lxc", "é"])))
def test_a_tenants_cgroup_is_always_above_its_process(parts):
    path = "".join(parts)
    place = place_of(path)
    assert place is None or (path + "/").startswith(place.path + "/")


@pytest.mark.parametrize(
    ("line", "name", "pci"),
    [
        ("/usr/bin/qemu-system-x86_64 -name guest=a,,b,debug-threads=on -device vfio-pci,host=07:00.0,id=x", "a,b", {"0000:07:00.0"}),
        ('/usr/libexec/qemu-kvm -name guest=vm1 -device {"driver":"vfio-pci","host":"0001:3B:00.0"}', "vm1", {"0001:3b:00.0"}),
        ("/usr/bin/kvm -id 101 -name web,debug-threads=on -device usb-host,host=01:02.3", "web", set()),
        ("/usr/bin/kvm -id 101", "101", set()),
        ("/firecracker --id=fn-7 --api-sock x", "fn-7", set()),
        ("firecracker --id fn-8", "fn-8", set()),
    ],
)  # fmt: skip
def test_hypervisor_command_lines(line, name, pci):
    vm = parse_command(line.split())
    assert (vm.name, vm.pci) == (name, pci)
    assert parse_command(["python", *line.split()]) is None


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_container_names(tmp_path):
    put(tmp_path / "etc/passwd", "root:x:0:0::/root:/bin/sh\nalice:x:1000:1000::/home/alice:/bin/sh\n")
    listing = json.dumps([{"id": OTHER, "names": ["no"]}, {"id": ID, "names": ["notebook"]}])
    for data in ("var/lib", "home/alice/.local/share"):
        file = put(tmp_path / data / "containers/storage/overlay-containers/containers.json", listing)
    assert names.container_name(Place("podman", ID, ""), tmp_path) == "notebook"
    assert names.container_name(Place("podman", ID, "", 1000), tmp_path) == "alice/notebook"
    assert names.container_name(Place("docker", ID, "", 1001), tmp_path) == f"1001/{ID[:12]}"
    file.unlink()
    os.mkfifo(file)
    assert names.container_name(Place("podman", ID, "", 1000), tmp_path) == f"alice/{ID[:12]}"


def test_a_sluid_is_turned_into_the_job_id(tmp_path, start):
    daemon = start(["slurmstepd: [3385.extern] stepmgr", "60"], executable="sleep")
    put(tmp_path / "step_extern/slurm/cgroup.procs", f"{daemon.pid}\n")
    place = Place("slurm", "s5K1KKYAYG5D00", "")
    assert (names.slurm_job(place, tmp_path), names.slurm_job(place, None)) == ("3385", place.id)
