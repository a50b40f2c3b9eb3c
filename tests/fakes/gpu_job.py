"""A real process that the fake driver lists on a GPU: `gpu_job.py SECONDS JSON`.

The JSON gives `gpu`, `memory` (MiB) and activity in percent (`util`, `sm`, `tensor`, ...), and may add `spin` (keep
a core busy), `after` (seconds before it takes the GPU) and `cuda` (map a file named as the CUDA library is).
"""

import json
import mmap
import os
import sys
import time
from pathlib import Path

seconds, user = float(sys.argv[1]), {"pid": os.getpid(), "gpu": 0, "memory": 1000} | json.loads(sys.argv[2])
folder = Path(os.environ["FAKE_NVML"])
if user.get("cuda"):
    with open(folder / "libcuda.so.1", "w+b") as library:
        library.truncate(4096)
        mapping = mmap.mmap(library.fileno(), 4096)
time.sleep(user.get("after", 0))
draft = folder / f"{os.getpid()}.draft"
draft.write_text(json.dumps(user))
draft.rename(draft.with_suffix(".user"))
end = time.monotonic() + seconds
while time.monotonic() < end:
    if not user.get("spin"):
        time.sleep(0.02)
