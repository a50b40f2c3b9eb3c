import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadprint.analysis.resources import summarize
from loadprint.analysis.samples import in_order, read_rows, to_samples, total_increase
from loadprint.analysis.share import job_share
from loadprint.core import table

UTILIZATION, ENERGY, POWER = "gpu_utilization_ratio", "gpu_energy_joules_total", "gpu_power_watts"
STEPS = st.lists(st.tuples(st.floats(0.1, 3), st.floats(0, 1)), min_size=1, max_size=40)


def rows(times, **columns):
    return np.rec.fromarrays(np.array([times, *columns.values()], float), names=[table.TIME, *columns])


@given(STEPS, st.integers(1, 9))
def test_means_are_weighted_by_time_on_any_grid(steps, count):
    widths, values = np.array(steps).T
    samples = to_samples(rows(np.cumsum(widths), **{UTILIZATION: values}), np.cumsum(widths)[-1], 1.0)
    expected = np.average(values, weights=widths)
    assert samples.mean(UTILIZATION) == pytest.approx(expected)
    bins = np.linspace(0, samples.edges[-1], count + 1)
    assert samples.binned(samples.get(UTILIZATION), bins).mean() == pytest.approx(expected, abs=1e-9)
    [resource] = summarize(samples, 0, samples.edges[-1])
    assert resource["p5"] <= resource["p50"] <= resource["p95"] <= resource["peak"] == values.max()
    assert (
        widths[values < resource["p50"]].sum()
        <= widths.sum() / 2 + 1e-9
        <= widths[values <= resource["p50"]].sum() + 2e-9
    )


def test_a_gap_is_not_idleness_but_a_counter_bridges_it():
    samples = to_samples(rows([0, 1, 2, 100], **{UTILIZATION: [1, 1, 1, 0], ENERGY: [0, 5, 10, 500]}), 200, 1.0)
    assert samples.mean(UTILIZATION) == pytest.approx(2 / 3)
    assert samples.covered(samples.get(UTILIZATION)) == 3
    assert samples.integral(samples.get("gpu_energy_joules_per_second")) == pytest.approx(500)


def test_a_counter_that_falls_was_reset():
    readings = rows([0, 1, 2, 3], **{ENERGY: [900, 1000, 7, 107]})
    assert total_increase(readings, ENERGY) == 200
    assert to_samples(readings, 3, 1.0).mean("gpu_energy_joules_per_second") == 100


def test_power_readings_give_energy_its_shape_and_the_counter_its_size():
    counter = [0.0, *[np.nan] * 9, 6000.0]
    share = job_share(rows(range(11), **{POWER: [100] * 6 + [500] * 5, ENERGY: counter}), 10, 1.0)
    assert list(share.samples.get(POWER)) == pytest.approx([200] * 5 + [1000] * 5)
    assert share.energy_is_measured


@pytest.mark.parametrize("period", [2, 5, 10])
def test_percentiles_of_a_long_run_are_not_fooled_by_a_rhythm(period):
    times = np.arange(1, 100_001)
    [resource] = summarize(to_samples(rows(times, **{UTILIZATION: times % period == 0}), 1e5, 1.0), 0, 1e5)
    assert (resource["p5"], resource["p95"], resource["mean"]) == (0, 1, pytest.approx(1 / period))


@given(st.integers(0, 1500), st.integers(0, 600))
def test_a_file_cut_anywhere_gives_its_whole_rows(tmp_path_factory, length, zeros):
    folder, columns = tmp_path_factory.mktemp("cut"), table.columns_of("host")
    writer = table.TableWriter(path := folder / "host.samples", columns)
    writer.append(*({table.TIME: second, "host_memory_used_bytes": 2**45 + second} for second in range(1, 20)))
    writer.close()
    header, whole = len(table.header(columns)), path.read_bytes()
    row = (len(whole) - header) // 19
    count = max(0, (length - header) // row)
    path.write_bytes(whole[:length] + bytes(zeros if length == header + count * row else 0))
    found = in_order(read_rows(folder, "host"))
    assert [int(r["host_memory_used_bytes"]) - 2**45 for r in found if r[table.TIME]] == list(range(1, count + 1))
