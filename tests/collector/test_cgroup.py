from hypothesis import given
from hypothesis import strategies as st

from loadprint.collector.cgroup import Cgroups, Limits, parse_membership


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


def test_v2_takes_the_tightest_limit_above_the_process(tmp_path):
    write(tmp_path, {"job/cpu.max": "400000 100000", "job/memory.max": 8 << 30})
    write(
        tmp_path, {"job/step/cpu.max": "max 100000", "job/step/memory.max": "max", "job/step/task/memory.max": 9 << 30}
    )
    cgroups = Cgroups(f"30 24 0:26 / {tmp_path} rw shared:4 - cgroup2 cgroup2 rw,nsdelegate")
    limits = cgroups.limits(parse_membership("0::/job/step/task\n"))
    assert (limits.quota.cores, limits.memory_bytes) == (4, 8 << 30)
    assert cgroups.limits(parse_membership("0::/../elsewhere\n")) == Limits()


def test_v1_in_a_container_whose_mounts_show_a_subtree(tmp_path):
    write(tmp_path, {"cpu/cpu.cfs_quota_us": 150000, "cpu/cpu.cfs_period_us": 100000})
    write(tmp_path, {"cpu/cpu.stat": "nr_periods 90\nnr_throttled 30", "memory/memory.limit_in_bytes": 2**63 - 4096})
    cgroups = Cgroups(
        f"1 2 0:3 /docker/abc {tmp_path}/cpu ro - cgroup cgroup rw,cpu,cpuacct\n"
        f"1 2 0:4 /docker/abc {tmp_path}/memory ro - cgroup cgroup rw,memory"
    )
    limits = cgroups.limits(parse_membership("4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/\n"))
    assert (limits.quota.cores, limits.quota.throttled_seconds(), limits.memory_bytes) == (1.5, 3, None)


@given(st.text("ab/:.,\\-", max_size=30))
def test_a_path_is_kept_whole(path):
    assert parse_membership(f"3:cpu,cpuacct:/{path}\n0::/{path}") == dict.fromkeys(["cpu", "cpuacct", ""], f"/{path}")
