"""Makes one real GPU answer as $SIMULATED_GPUS cards, below pynvml, so that every call has its real cost.

A card's number travels in the top byte of its handle.
"""

import ctypes
import os

COUNT, SHIFT = int(os.environ.get("SIMULATED_GPUS", "1")), 56
_load = ctypes.CDLL


class Library:
    def __init__(self, name):
        self.real = _load(name)

    def __getattr__(self, symbol):
        function = getattr(self.real, symbol)

        def count(out):
            out._obj.value = COUNT
            return 0

        def by_index(index, out):
            code = function(0, out)
            ctypes.c_uint64.from_buffer(out._obj).value |= index.value << SHIFT
            return code

        def on_a_device(first=None, *rest):
            if type(first).__name__ != "LP_struct_c_nvmlDevice_t":
                return function(*([] if first is None else [first]), *rest)
            index, handle = divmod(ctypes.c_uint64.from_buffer(first).value, 1 << SHIFT)
            code = function(ctypes.c_void_p(handle), *rest)
            if symbol == "nvmlDeviceGetUUID":
                rest[0].value = rest[0].value[:-2] + b"%02d" % index
            elif symbol == "nvmlDeviceGetIndex":
                rest[0]._obj.value = index
            return code

        if symbol == "nvmlErrorString":
            return function
        return {"nvmlDeviceGetCount_v2": count, "nvmlDeviceGetHandleByIndex_v2": by_index}.get(symbol, on_a_device)


class _Loader(_load):
    def __new__(cls, name, *arguments, **options):
        return Library(name) if name == "libnvidia-ml.so.1" else _load(name, *arguments, **options)


ctypes.CDLL = _Loader
