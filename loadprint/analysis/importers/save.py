"""Writing imported runs: all or nothing, and under ids that make a second import replace the first."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from loadprint.analysis.samples import Array
from loadprint.core import table
from loadprint.core.errors import DamagedRunError, LoadprintError
from loadprint.core.run import Run, read_run, write_run
from loadprint.core.store import Stored, id_from

_GROWING = "growing"


def id_of(*identity: object) -> str:
    """Shaped as `store.new_id`, but the same each time."""
    return id_from(hashlib.sha256(json.dumps(identity).encode()).digest())


def write_table(folder: Path, name: str, columns: Mapping[str, Array]) -> None:
    """`name` is `job`, `host` or a GPU's table. Columns with no value at all are left out."""
    codes = table.columns_of(name.partition("-")[0])
    codes = {key: code for key, code in codes.items() if key in columns and not np.isnan(columns[key]).all()}
    rows = np.empty(len(columns[table.TIME]), [(key, "<" + code) for key, code in codes.items()])
    for key in codes:
        rows[key] = columns[key]
    with (folder / (name + table.SUFFIX)).open("wb") as file:
        file.write(table.header(codes))
        file.write(rows.tobytes())


class Drafts:
    """Runs in the making. They lie two levels down, where no reader of the store looks."""

    def __init__(self, store: Path, hidden: Path) -> None:
        self._store = store
        self._hidden = hidden
        self._finished: list[Stored] = []
        self._count = 0
        self.saved: list[Stored] = []

    def new_folder(self) -> Path:
        self._count += 1
        (folder := self._hidden / str(self._count)).mkdir()
        return folder

    def finish(self, folder: Path, run: Run, identity: Sequence[object], growing: bool = False) -> None:
        """`identity` says what the run is of and where it starts. A `growing` run gives way to a longer one."""
        run.id, run.recorder[_GROWING] = id_of(*identity), growing
        with suppress(DamagedRunError):
            old = read_run(self._store / run.id)
            longer_by = (run.runtime_seconds or 0) - (old.runtime_seconds or 0)
            another = id_of(*identity, round(run.runtime_seconds or 0, 3))
            outgrown = longer_by > 0 and old.recorder.get(_GROWING) and not (self._store / another).exists()
            if abs(longer_by) > 1e-3 and not outgrown:
                run.id = another
        write_run(folder, run)
        self._finished.append(Stored(folder, run))

    def publish(self) -> None:
        for draft, run in self._finished:
            place, aside = self._store / run.id, draft.with_suffix(".old")
            with suppress(FileNotFoundError):
                place.rename(aside)
            try:
                draft.rename(place)
            except BaseException:
                with suppress(OSError):
                    aside.rename(place)
                raise
            self.saved.append(Stored(place, run))


@contextmanager
def saving(store: Path) -> Iterator[Drafts]:
    """The finished drafts enter the store when the block ends well, and none does otherwise."""
    hidden = store / f".import-{os.urandom(6).hex()}"
    try:
        hidden.mkdir(parents=True)
        drafts = Drafts(store, hidden)
        yield drafts
        drafts.publish()
    except OSError as error:
        raise LoadprintError(f"cannot write to the store {store}: {error.strerror}") from error
    finally:
        shutil.rmtree(hidden, ignore_errors=True)
