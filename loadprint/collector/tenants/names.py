"""Readable names, from files that the runtimes keep and tenants cannot change. No daemon is asked.

Where a file is closed to the agent, the name is the id.
"""

import json
import os
import pwd
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from loadprint.collector.tenants.paths import Place
from loadprint.core import process

_SHORT_ID = 12
_LARGEST_FILE = 16 << 20
_STEP_TITLE = re.compile(rb"slurmstepd: \[(\d+)\.")
_UNREADABLE = (OSError, ValueError, KeyError, TypeError, IndexError, RecursionError)


def _account(uid: int, root: Path) -> tuple[str, str | None]:
    """Name and home folder. In a container, the host's accounts are in the host's file."""
    with suppress(*_UNREADABLE):
        if root == Path("/"):
            entry = pwd.getpwuid(uid)
            return entry.pw_name, entry.pw_dir
        for fields in (line.split(":") for line in (root / "etc/passwd").read_text().splitlines()):
            if fields[2:3] == [str(uid)]:
                return fields[0], fields[5]
    return str(uid), None


def user_name(uid: int, root: Path) -> str:
    return _account(uid, root)[0]


def pod_name(uid: str, root: Path) -> str:
    with suppress(OSError):
        for entry in os.listdir(root / "var/log/pods"):
            if len(parts := entry.split("_")) == 3 and parts[2].replace("-", "") == uid.replace("-", ""):
                return f"{parts[0]}/{parts[1]}"
    return uid


def _json(path: Path) -> Any:
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:  # a user's file may be a pipe
        return json.loads(file.read(_LARGEST_FILE))


def container_name(place: Place, root: Path) -> str:
    """A rootless container's name is its user's to choose, so it goes after the user's own."""
    user, home = ("", None) if place.owner is None else _account(place.owner, root)
    data = root / ("var/lib" if place.owner is None else f"{home or ''}/.local/share".lstrip("/"))
    name = place.id[:_SHORT_ID]
    with suppress(*_UNREADABLE):
        if place.runtime == "docker":
            name = str(_json(data / "docker/containers" / place.id / "config.v2.json")["Name"]).lstrip("/") or name
        else:
            containers = _json(data / "containers/storage/overlay-containers/containers.json")
            name = next((str(entry["names"][0]) for entry in containers if entry["id"] == place.id), name)
    return f"{user}/{name}" if user else name


def slurm_job(place: Place, folder: Path | None) -> str:
    """From Slurm 26.05 the cgroup is named by a SLUID. The job's id is in the title of its step daemons."""
    if not place.id.isdigit() and folder:
        for listing in folder.glob("step_*/slurm/cgroup.procs"):
            for pid in process.read(str(listing)).split():
                if title := _STEP_TITLE.match(process.read(f"/proc/{int(pid)}/cmdline")):
                    return title[1].decode()
    return place.id
