"""What a cgroup path says of its tenant, for cgroup v1 and v2."""

import re
from typing import Literal, NamedTuple

Runtime = Literal["slurm", "kubernetes", "podman", "docker", "libvirt", "proxmox", "firecracker", "lxc"]

_ID = "([0-9a-f]{64})"
_SHAPES: list[tuple[Runtime, str]] = [
    ("kubernetes", r"kubepods.*?pod([0-9a-f]{8}(?:[-_]?[0-9a-f]{4}){3}[-_]?[0-9a-f]{12})(?:\.slice)?(?::[^/]*)?"),
    ("slurm", r"/slurm(?:_[^/]+)?/uid_\d+/job_(\d+)"),
    ("slurm", r"slurmstepd\.scope/(?:job_(\d+)|(s[0-9A-HJKMNP-TV-Z]{13}))"),
    ("podman", rf"/libpod-{_ID}(?:\.scope)?"),
    ("docker", rf"/docker[-/]{_ID}(?:\.scope)?"),
    ("libvirt", r"/machine-qemu\\x2d\d+\\x2d([^/]+)\.scope"),
    ("libvirt", r"/qemu-\d+-([^/]+)\.libvirt-qemu"),
    ("proxmox", r"^/qemu\.slice/(\d+)\.scope"),
    ("firecracker", r"^/firecracker/([^/]+)"),
    ("lxc", r"^/lxc(?:/|\.payload\.)([^/]+)"),
]
_PATTERNS = [(runtime, re.compile(shape + "(?=/|$)")) for runtime, shape in _SHAPES]
_USERS_OWN = re.compile(r"/user@(\d+)\.service/")
_ESCAPE = re.compile(r"\\x([0-9a-f]{2})")


class Place(NamedTuple):
    runtime: Runtime
    id: str
    path: str
    """The cgroup that holds the whole tenant."""
    owner: int | None = None
    """The user, for a rootless container."""


def place_of(path: str) -> Place | None:
    """The outermost tenant on the path, since it can name the cgroups inside it as it likes.

    A pod is the exception: a Kubernetes node may itself be a container.
    """
    own = _USERS_OWN.search(path)
    found = [
        Place(runtime, match[match.lastindex or 0], path[: match.end()], int(own[1]) if own else None)
        for runtime, pattern in _PATTERNS
        if (match := pattern.search(path)) and (not own or runtime in ("podman", "docker"))
    ]
    if not found:
        return None
    found.sort(key=lambda place: len(place.path))
    pods = [place for place in found if place.runtime == "kubernetes"]
    place = pods[0] if pods and found[0].runtime in ("docker", "podman") else found[0]
    if place.runtime == "kubernetes":
        return place._replace(id=place.id.replace("_", "-"))
    return place._replace(id=_ESCAPE.sub(lambda match: chr(int(match[1], 16)), place.id))
