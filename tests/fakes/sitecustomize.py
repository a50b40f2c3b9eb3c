"""Puts the fake driver where pynvml looks for libnvidia-ml, in every Python that has this folder on its path."""

import ctypes
import os

_load = ctypes.CDLL


class _Loader(_load):
    def __new__(cls, name, *arguments, **options):
        if name != "libnvidia-ml.so.1":
            return _load(name, *arguments, **options)
        if "FAKE_NVML" not in os.environ:
            raise OSError("no such library")  # also on a machine that has a real one
        from fake_nvml import Library

        return Library(os.environ["FAKE_NVML"])


ctypes.CDLL = _Loader
