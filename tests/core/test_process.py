import os

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadprint.core import process, units


@given(st.binary(max_size=15))
def test_any_process_name_parses(name):
    rest = process.read("/proc/self/stat").rpartition(b")")[2]
    assert process.parse_stat(b"12 (" + name + b")" + rest).parent == os.getppid()


def test_it_agrees_with_psutil():
    ours, theirs = process.stat(os.getpid()), psutil.Process()
    assert ours.cpu_seconds == pytest.approx(sum(theirs.cpu_times()[:2]), abs=0.05)
    assert ours.reaped_cpu_seconds == pytest.approx(sum(theirs.cpu_times()[2:4]))
    assert process.stat(2**22 + 1) is None


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [(0.008, "ratio", "0.8%"), (0.996, "ratio", "100%"), (1536 << 20, "bytes", "1.5 GiB"), (59.99, "seconds", "0:01:00"),
     (90061, "seconds", "25:01:01"), (0.9999, "seconds", "1.0 s"), (7.2e6, "joules", "2.00 kWh"), (None, "watts", "unknown")],
)  # fmt: skip
def test_units(value, unit, text):
    assert units.show(value, unit) == text
