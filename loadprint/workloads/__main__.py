"""Runs one workload: `python -m loadprint.workloads NAME [SETTINGS as JSON]`."""

import getpass
import json
import os
import sys
from importlib import import_module

import torch

from loadprint.core.errors import LoadprintError
from loadprint.core.marks import send_results
from loadprint.workloads.settings import Settings


def _device(name: str | None) -> torch.device:
    device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    if device.type == "cuda":
        if (device.index or 0) >= torch.cuda.device_count():
            raise LoadprintError(f"there is no device {name}: PyTorch sees {torch.cuda.device_count()} GPU(s)")
        torch.cuda.set_device(device.index or 0)
    return device


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # containers often run under a uid that has no name
        return str(os.getuid())


def main(name: str, settings_text: str = "{}") -> int:
    settings = Settings(**json.loads(settings_text))
    try:
        device = _device(settings.device)
        results = import_module(f"loadprint.workloads.{name}").run(settings, device)
    except (LoadprintError, RuntimeError, MemoryError) as error:
        reason = str(error).partition("\n")[0] or type(error).__name__
        send_results({"summary": reason[:500]})
        print(f"loadprint: {name}: {reason}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    send_results({"tenant": _user(), "device": device.type, **results})
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
