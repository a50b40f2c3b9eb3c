"""Filling one run folder from several threads, on a disk that may fill up or go away."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from loadprint.core import table
from loadprint.core.run import Run, write_run

_MOST_NOTES = 50


class RunFolder:
    def __init__(self, path: Path, run: Run, warn: Callable[[str], None]) -> None:
        self.run = run
        self._path = path
        self._warn = warn
        self._lock = threading.RLock()
        self._writers: dict[str, table.TableWriter] = {}
        self._write_failed = False
        self._unsaved = False
        self._finished = False
        path.mkdir(parents=True)
        try:
            write_run(path, run)
        except OSError:
            for leftover in path.iterdir():
                leftover.unlink()
            path.rmdir()
            raise

    @contextmanager
    def changing(self) -> Iterator[Run]:
        """Change what the run says about itself, and save it."""
        with self._lock:
            yield self.run
            if not self._finished:
                self._save()

    def note(self, text: str) -> None:
        if text not in self.run.notes and len(self.run.notes) < _MOST_NOTES:
            with self.changing() as run:
                run.notes.append(text)

    def explain(self, name: str, missing: Mapping[str, str]) -> None:
        """Keep the reasons why a table lacks metrics."""
        if not missing.keys() <= self.run.missing.get(name, {}).keys():
            with self.changing() as run:
                run.missing[name] = dict(missing)

    def append(self, name: str, *rows: Mapping[str, float]) -> None:
        """Add rows to a table. Each table belongs to one thread."""
        if self._finished:
            return
        if name not in self._writers:
            columns = table.PHASE_COLUMNS if name == table.PHASES else table.columns_of(name.partition("-")[0])
            self._writers[name] = table.TableWriter(self._path / (name + table.SUFFIX), columns)
        try:
            self._writers[name].append(*rows)
        except OSError as error:
            self._failed(error)
        else:
            if self._unsaved:
                with self._lock:
                    self._save()

    def finish(self) -> None:
        """Save for the last time, without the samples of GPUs that were not the job's."""
        with self._lock:
            self._finished = True
            kept = {gpu.table for gpu in self.run.gpus}
            for name, writer in list(self._writers.items()):
                with suppress(OSError):
                    writer.close()
                    if name.startswith("gpu-") and name not in kept:
                        (self._path / (name + table.SUFFIX)).unlink()
            self._save()

    def _save(self) -> None:
        try:
            write_run(self._path, self.run)
            self._unsaved = False
        except OSError as error:
            self._unsaved = True
            self._failed(error)

    def _failed(self, error: OSError) -> None:
        with self._lock:
            if not self._write_failed:
                self._write_failed = self._unsaved = True
                self.run.notes.append(f"Some samples could not be stored ({error.strerror}).")
                self._warn(f"cannot write to {self._path}: {error.strerror}; the job goes on, its run will have a gap")
