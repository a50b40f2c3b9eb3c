"""Profiles of finished runs, kept beside them. The cache may be deleted, or be impossible to write."""

import json
import os
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

from loadprint.analysis.schema import Profile
from loadprint.core.errors import DamagedRunError
from loadprint.core.run import INFO_FILE
from loadprint.core.store import Stored
from loadprint.core.table import SUFFIX

CACHE_FILE = "profile.cache"


@cache
def _code_digest() -> int:
    package = Path(__file__).parents[1]
    sources = sorted([*package.glob("analysis/*.py"), *package.glob("core/*.py")])
    return zlib.crc32(b"".join(path.read_bytes() for path in sources))


def _key(stored: Stored) -> str:
    with os.scandir(stored.folder) as entries:
        inputs = [(e.name, e.stat()) for e in entries if e.name == INFO_FILE or e.name.endswith(SUFFIX)]
    files = sorted((name, stat.st_size, stat.st_mtime_ns) for name, stat in inputs)
    return repr((_code_digest(), stored.run.id, stored.run.status, files))


def profile_of(stored: Stored) -> Profile:
    try:
        return _profile_of(stored)
    except (OSError, ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
        raise DamagedRunError(f"run {stored.run.id} is damaged: {type(error).__name__}: {error}") from error


def _profile_of(stored: Stored) -> Profile:
    path, key = stored.folder / CACHE_FILE, _key(stored)
    with suppress(OSError, ValueError, KeyError, TypeError):
        cached = json.loads(path.read_bytes())
        if cached["key"] == key:
            found: Profile = cached["profile"]
            return found

    from loadprint.analysis.profile import make_profile  # numpy takes longer to load than a cached list to print

    profile = make_profile(*stored)
    text = json.dumps({"key": key, "profile": profile}, allow_nan=False)
    if stored.run.status != "running":
        draft = path.with_name(f".{CACHE_FILE}.{os.urandom(4).hex()}")
        with suppress(OSError):
            try:
                draft.write_text(text)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
    return profile
