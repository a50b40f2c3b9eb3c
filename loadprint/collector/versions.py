"""The versions of the libraries that the job has really loaded, read from its memory maps."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_LIBRARY = re.compile(r"/lib(cudart|cublas|cudnn|nccl|nvinfer|mpi)(?:-\w+)?\.so\.(\d+(?:\.\d+)*)$")
_PACKAGE = re.compile(r"(.*/(?:site|dist)-packages)/(\w+)/")
_PYTHON = re.compile(r"/(?:lib)?python(3\.\d+)")
_DISTRIBUTION = re.compile(r"(\w+)-(.+)\.dist-info")
# The folder that a process maps, to the distributions that may have installed it.
_PACKAGES = {
    name: re.compile(pattern)
    for name, pattern in {
        "torch": "torch",
        "torchvision": "torchvision",
        "triton": "triton",
        "jaxlib": "jax|jaxlib",
        "tensorflow": r"tensorflow(_cpu|_gpu)?",
        "cupy": r"cupy(_cuda\w+)?",
        "vllm": "vllm",
        "onnxruntime": r"onnxruntime(_gpu)?",
        "numpy": "numpy",
        "nvidia": r"nvidia_(cuda_runtime|cublas|cudnn|nccl)(_cu\d+)?",
    }.items()
}


def mapped_files(pid: int) -> set[str]:
    try:
        lines = os.fsdecode(Path(f"/proc/{pid}/maps").read_bytes()).splitlines()
    except OSError:
        return set()
    return {line[start:] for line in lines if (start := line.find("/")) > 0}


def has_loaded_cuda(pid: int) -> bool:
    return any("/libcuda.so" in path for path in mapped_files(pid))


def library_versions(paths: Iterable[str]) -> dict[str, str]:
    versions = {}
    packages: dict[str, set[str]] = {}
    for path in paths:
        if python := _PYTHON.search(path):
            versions["python"] = python[1]
        if package := _PACKAGE.match(path):
            packages.setdefault(package[1], set()).add(package[2])
        elif library := _LIBRARY.search(path):
            versions[library[1]] = library[2]
    for folder, loaded in packages.items():
        patterns = [_PACKAGES[name] for name in loaded & _PACKAGES.keys()]
        with suppress(OSError):
            for entry in os.listdir(folder) if patterns else []:
                if (found := _DISTRIBUTION.fullmatch(entry)) and any(p.fullmatch(found[1]) for p in patterns):
                    versions[found[1].replace("_", "-")] = found[2]
    return versions
