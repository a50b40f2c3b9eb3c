"""Workloads that `loadprint bench` records. Each runs as `python -m loadprint.workloads NAME`, under the recorder.

This file stays free of torch, so that workloads can be listed without it.
"""

WORKLOADS = {
    "matmul": "Multiplies two square matrices, with upload, compute and download timed apart.",
}
PRECISIONS = ("fp32", "tf32", "bf16", "fp16", "fp64")
