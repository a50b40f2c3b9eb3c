"""A run's tables, read and laid on one time axis."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from loadprint.analysis.samples import Rows, Samples, in_order, read_rows, to_samples
from loadprint.analysis.share import GpuShare, job_share
from loadprint.core.run import Gpu, Run
from loadprint.core.table import TIME


@dataclass
class Recorded:
    folder: Path
    run: Run
    runtime: float
    """For a run that has not ended in good order, the time of its last sample."""
    job_rows: Rows
    job: Samples

    def host(self) -> Samples:
        return to_samples(in_order(read_rows(self.folder, "host")), self.runtime, self.run.interval_seconds)

    def gpu(self, gpu: Gpu, only: Collection[str] = ()) -> GpuShare:
        """Read anew on each call, so that a long run needs the memory of only one GPU's samples."""
        rows = in_order(read_rows(self.folder, gpu.table))
        if only:
            rows = rows[[name for name in rows.dtype.names or () if name == TIME or name in only]]
        joules = gpu.charged_joules
        return job_share(rows, self.runtime, self.run.interval_seconds, self.run.scope == "host", joules)


def open_run(folder: Path, run: Run) -> Recorded:
    rows = in_order(read_rows(folder, "job"))
    runtime = run.runtime_seconds
    if runtime is None:
        runtime = max(0.0, float(rows[TIME][-1])) if len(rows) else 0.0
    return Recorded(folder, run, runtime, rows, to_samples(rows, runtime, run.interval_seconds))
