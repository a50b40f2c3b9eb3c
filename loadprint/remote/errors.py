"""Errors that cross the wire, and those of the wire itself."""

import builtins

import torch

from loadprint.core.units import size


class RemoteError(RuntimeError):
    """A remote GPU cannot do this, or cannot be reached. A RuntimeError, as PyTorch's own are."""


class LostError(RemoteError):
    """The session with a server has ended."""


class CorruptionError(RemoteError):
    """Redundant servers keep disagreeing."""


def call_too_large(need: int, limit: int) -> Exception:
    return torch.OutOfMemoryError(
        f"CUDA out of memory. One call needs {size(need)}, which exceeds the server's limit of {size(limit)}."
    )


def past_swap_limit(more: int, owned: int, room: int) -> Exception:
    return torch.OutOfMemoryError(
        f"CUDA out of memory. Tried to allocate {size(more)} beside {size(owned)}, and the server's "
        f"swap limit leaves this program {size(room)}."
    )


# The most specific first.
_KINDS: dict[str, type[Exception]] = {
    kind.__name__: kind
    for kind in (
        torch.OutOfMemoryError,
        torch.AcceleratorError,
        torch._C._LinAlgError,  # type: ignore[attr-defined]
        builtins.NotImplementedError,
        builtins.IndexError,
        builtins.TypeError,
        builtins.ValueError,
        builtins.RuntimeError,
    )
}


def write(error: Exception, where: str = "") -> tuple[str, str]:
    kind = next((name for name, kind in _KINDS.items() if isinstance(error, kind)), "RuntimeError")
    return kind, f"{error}{where}"


def lacks_memory(written: tuple[str, str] | None) -> bool:
    return written is not None and written[0] == torch.OutOfMemoryError.__name__


def read(written: tuple[str, str]) -> Exception:
    return _KINDS.get(written[0], RuntimeError)(written[1])
