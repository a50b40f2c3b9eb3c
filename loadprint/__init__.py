"""Learn what a GPU job really uses, and what holds it back.

with loadprint.record("train") as run:
    with loadprint.phase("eval"):
        ...
loadprint.load(run.id).gpu
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from loadprint.core import VERSION
from loadprint.core.errors import LoadprintError

if TYPE_CHECKING:
    from loadprint.api import load, record
    from loadprint.core.marks import phase

__version__ = VERSION
__all__ = ["LoadprintError", "load", "phase", "record"]

_HOMES = {"load": "loadprint.api", "record": "loadprint.api", "phase": "loadprint.core.marks"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'loadprint' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_HOMES[name]), name)
    return globals()[name]
