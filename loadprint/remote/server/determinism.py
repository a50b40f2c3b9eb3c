"""Running an operator so that it gives the same bits on every server."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only


def _scans_one_row(tensor: torch.Tensor, dim: int, *_: Any) -> bool:
    """CUB scans it, and adds up its blocks in the order in which they happen to end."""
    is_inexact = tensor.is_floating_point() or tensor.is_complex()
    return is_inexact and tensor.numel() > 1 and tensor.numel() == tensor.size(dim)


# On a GPU, PyTorch neither makes these deterministic nor says that it cannot.
_UNANNOUNCED: dict[str, Callable[..., bool]] = {
    "adaptive_max_pool3d_backward": lambda *_: True,
    "kthvalue": lambda *_: True,  # which of equal values it points to
    "cumprod": _scans_one_row,
    "logcumsumexp": _scans_one_row,
    # Their deterministic kernels fail on a tensor of no dimensions.
    **dict.fromkeys(("scatter", "scatter_add", "scatter_reduce"), lambda tensor, *_: not tensor.dim()),
}
# To be deterministic, PyTorch fills all new memory. These write over every byte of theirs, and make the most of it.
_WRITE_ALL = frozenset(
    f"aten::{name}"
    for name in (
        *("convolution", "convolution_backward", "native_batch_norm", "native_batch_norm_backward"),
        *("clone", "_to_copy", "masked_fill.Scalar"),
    )
)
_fill_new_memory: Callable[[bool], None] = torch._C._set_deterministic_fill_uninitialized_memory


def _writes_all(name: str, args: list[Any]) -> bool:
    """Given an empty tensor, a kernel may return early."""
    return name in _WRITE_ALL and all(one.numel() for one in args if isinstance(one, torch.Tensor))


def deterministically(name: str, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """PyTorch picks a deterministic kernel, or says before it writes that it has none. Then the CPU does it."""
    unannounced = _UNANNOUNCED.get(name.partition("::")[2].partition(".")[0].strip("_"))
    if not (unannounced and unannounced(*args)):
        try:
            _fill_new_memory(not _writes_all(name, args))
            return function(*args, **kwargs)
        except RuntimeError as error:
            if "does not have a deterministic implementation" not in str(error):
                raise
        finally:
            _fill_new_memory(True)
    return _on_the_cpu(name, function, args, kwargs)


def _on_the_cpu(name: str, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    twins = {id(tensor): tensor.to("cpu", copy=True) for tensor in tensors}
    versions = {key: twin._version for key, twin in twins.items()}
    args, kwargs = tree_map_only(torch.Tensor, lambda tensor: twins[id(tensor)], (args, kwargs))
    threads = torch.get_num_threads()
    try:
        # On one thread, even a kernel that PyTorch will not vouch for writes in one order.
        torch.set_num_threads(1)
        torch._C._set_deterministic_algorithms(True, warn_only=True)
        result = function(*args, **kwargs)
    except NotImplementedError as error:
        reason = str(error).partition("\n")[0]
        raise NotImplementedError(
            f"{name} cannot be verified: it has no deterministic kernel, and the CPU cannot stand in ({reason})"
        ) from None
    finally:
        torch._C._set_deterministic_algorithms(True, warn_only=False)
        torch.set_num_threads(threads)
    for tensor in tensors:
        twin = twins[id(tensor)]
        if twin._version != versions[id(tensor)]:
            (tensor if tensor.shape == twin.shape else tensor.resize_(twin.shape)).copy_(twin)
    return result
