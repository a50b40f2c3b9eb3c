"""Mean, peak and percentiles of every metric, weighted by time."""

import numpy as np

from loadprint.analysis.samples import Array, Samples
from loadprint.analysis.schema import Resource
from loadprint.core.metrics import METRICS

_BY_RATE_NAME = {metric.rate_name: metric for metric in METRICS.values()}
_PERCENTILES = np.array([0.05, 0.5, 0.95])
_MOST_STEPS = 10_000
_GOLDEN = (5**0.5 - 1) / 2


def percentiles(values: Array, weights: Array) -> list[float | None]:
    valid = ~np.isnan(values) & (weights > 0)
    if not valid.any():
        return [None] * len(_PERCENTILES)
    values, weights = values[valid], weights[valid]
    order = np.argsort(values)
    reached = np.cumsum(weights[order])
    return [float(value) for value in values[order[np.searchsorted(reached, _PERCENTILES * reached[-1])]]]


def summarize(samples: Samples, start: float, end: float, gpu_uuid: str | None = None) -> list[Resource]:
    steady = samples.weights_within(np.array([start]), np.array([end]))
    picks, weights = np.arange(len(steady)), steady
    if len(steady) > _MOST_STEPS:
        # Sorting every column of a long run is slow. These moments are evenly spread, yet in step with no rhythm.
        moments = start + (end - start) * np.sort(np.arange(_MOST_STEPS) * _GOLDEN % 1)
        picks = np.minimum(np.searchsorted(samples.edges, moments, "right") - 1, len(steady) - 1)
        weights = np.ones(_MOST_STEPS)
    resources = []
    for name, metric in _BY_RATE_NAME.items():
        if (mean := samples.mean(name)) is not None:
            p5, p50, p95 = percentiles(samples.columns[name][picks], weights)
            resources.append(
                Resource(
                    metric=name, label=metric.label, unit=metric.rate_unit, gpu_uuid=gpu_uuid, mean=mean,
                    peak=samples.peak(name) or 0.0, steady_mean=samples.mean(name, steady), p5=p5, p50=p50, p95=p95,
                )
            )  # fmt: skip
    return resources
