import gzip
import io
import json
import lzma
import tarfile
from dataclasses import asdict
from pathlib import Path

import pytest

from loadprint.analysis.cache import profile_of
from loadprint.analysis.importers import document
from loadprint.analysis.importers.archive import import_archive, write_archive
from loadprint.core.run import read_run
from loadprint.core.store import Stored
from tests import synthetic


@pytest.fixture
def run(tmp_path):
    return synthetic.write(tmp_path / "elsewhere", [synthetic.matmul(20)])


def files_of(folder, under=None):
    return {
        f"{folder.name if under is None else under}/{path.name}": path.read_bytes()
        for path in folder.iterdir()
        if path.name != "profile.cache"
    }


def tar(files, *special):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        for member in special:
            archive.addfile(member)
    return packed.getvalue()


def member(name, **fields):
    found = tarfile.TarInfo(name)
    for key, value in fields.items():
        setattr(found, key, value)
    return found


def changed(run, **fields):
    files = files_of(run)
    return files | {f"{run.name}/run.json": json.dumps(json.loads(files[f"{run.name}/run.json"]) | fields).encode()}


@pytest.mark.parametrize("name", ["runs.tar.xz", "runs.tgz", "runs.tar", "runs"])
def test_runs_come_back_whole_and_once(run, store, tmp_path, name):
    profile = profile_of(Stored(run, read_run(run)))
    write_archive([run], tmp_path / name)
    with tarfile.open(tmp_path / name) as archive:
        assert {(m.uid, m.gid, m.uname, m.gname) for m in archive} == {(0, 0, "", "")}
    for _ in range(2):
        [stored] = import_archive(tmp_path / name, store)
        assert list(store.iterdir()) == [stored.folder] and (stored.folder / "profile.cache").exists()
        assert files_of(stored.folder) == files_of(run) and profile_of(stored) == profile


def test_format_1_comes_through_untouched(store):
    path = Path(__file__).parents[2] / "data" / "h100-format-1.tar.xz"
    runs = import_archive(path, store)
    assert len(runs) == 39 and {run.format for _, run in runs} == {1}


def test_format_3_keeps_its_members_and_tenants(store):
    runs = import_archive(Path(__file__).parents[2] / "data" / "lending-format-3.tar.xz", store)
    assert sorted(len(run.members) for _, run in runs) == [0, 2, 3] and {run.format for _, run in runs} == {3}
    for stored in runs:
        written, profile = json.loads((stored.folder / "run.json").read_bytes()), profile_of(stored)
        assert profile["redundancy"] == [member | {"stopped": False} for member in written["members"]]
        assert stored.run.members or asdict(stored.run.server) == written["server"]


def test_format_4_keeps_a_stopped_gpu(store):
    (stored,) = import_archive(Path(__file__).parents[2] / "data" / "stopped-format-4.tar.xz", store)
    members = profile_of(stored)["redundancy"]
    assert stored.run.format == 4 and members == json.loads((stored.folder / "run.json").read_bytes())["members"]
    assert [(member["stopped"], member["faults"]) for member in members] == [(True, 0), (True, 1)]


@pytest.mark.parametrize("under", ["home/me/store/{}", "./{}", "."])
def test_a_plain_tar_from_any_folder(importer, run, under):
    files = files_of(run, under.format(run.name)) | {"notes/todo.txt": b"x"}
    assert importer.one(tar(files))["id"] == run.name == importer.ids()[0]


def test_a_cache_in_an_archive_is_not_believed(importer, run):
    profile_of(Stored(run, read_run(run)))
    forged = (run / "profile.cache").read_bytes().replace(b"gpu-compute", b"idle")
    assert importer.one(tar(files_of(run) | {f"{run.name}/profile.cache": forged}))["bottleneck"] == "gpu-compute"


def test_a_run_that_was_still_going_gives_way_to_its_end(importer, run):
    going = tar(changed(run, status="running", runtime_seconds=None))
    assert [importer.one(content)["status"] for content in (going, tar(files_of(run)), going)] == [
        "interrupted",
        "ok",
        "ok",
    ]


def test_another_run_of_the_same_id_is_kept(importer, run):
    for _ in range(2):
        first, second = importer.one(tar(files_of(run))), importer.one(tar(changed(run, started=5.0)))
    assert importer.ids() == sorted([first["id"], second["id"]]) and first["id"] == run.name


def test_a_folder_that_is_no_run_is_never_replaced(importer, run, store):
    (store / run.name).mkdir(parents=True)
    (store / run.name / "thesis.tex").write_text("mine")
    assert importer.one(tar(files_of(run)))["id"] != run.name and (store / run.name / "thesis.tex").exists()


HOSTILE = {
    "leads out": lambda run: tar(files_of(run) | {"../out/run.json": b"{}"}),
    "leads out of it": lambda run: tar(files_of(run, "/absolute")),
    "a link": lambda run: tar(files_of(run), member("x/run.json", type=tarfile.SYMTYPE, linkname="../run.json")),
    "special file": lambda run: tar(files_of(run), member("x/job.samples", type=tarfile.FIFOTYPE)),
    "larger than": lambda run: member("x/run.json", size=1 << 30).tobuf(),
    "impossible size": lambda run: member("x", type=tarfile.XHDTYPE, size=1 << 30).tobuf(tarfile.USTAR_FORMAT),
    "no run folder": lambda run: tar({"a/b.txt": b"x"}),
    "cannot be a run's id": lambda run: tar(files_of(run, ".hidden")),
    "wrong type": lambda run: tar(changed(run, host={"name": ["a"]})),
    "upgrade loadprint": lambda run: tar(changed(run, format=99)),
    "damaged": lambda run: tar(files_of(run) | {f"{run.name}/job.samples": b"\xff" * 99}),
    "not a whole tar": lambda run: tar(files_of(run))[:3000],
    "is cut short": lambda run: tar({f"{run.name}/run.json": (run / "run.json").read_bytes().ljust(4096)})[:4608],
    "cut short or damaged": lambda run: lzma.compress(tar(files_of(run)))[:-8],
}


@pytest.mark.parametrize("cause", HOSTILE)
def test_hostile_and_broken_archives_are_refused(importer, run, cause):
    assert cause in importer.refusal(HOSTILE[cause](run))
    assert not (importer.folder / "out").exists()


def test_a_bomb_is_refused(importer, monkeypatch):
    monkeypatch.setattr(document, "_FREE_BYTES", 1 << 20)
    monkeypatch.setattr(document, "_LARGEST_EXPANSION", 100)
    assert "times its size" in importer.refusal(gzip.compress(tar({"x/job.samples": bytes(20 << 20)})))
