"""A lack of memory that the client can foresee is raised by the call itself, as on a local GPU.

A server would tell of it only at the next wait. By then an optimizer's step may have spoiled the weights, and a
program that skips a batch which does not fit could not go on.
"""

from collections.abc import Iterable

import torch

from loadprint.remote.client.gpu import Gpu
from loadprint.remote.client.tensors import buffer_of
from loadprint.remote.errors import call_too_large, past_swap_limit


def check(gpu: Gpu, arguments: Iterable[torch.Tensor], more: int) -> None:
    """`more` is the size of the call's results. Needed only where the program's tensors then exceed `gpu.ample`."""
    need = more + sum(buffer.nbytes for buffer in set(map(buffer_of, arguments)) if buffer)
    if need > gpu.hello["memory"]:
        raise call_too_large(need, gpu.hello["memory"])
    if more and gpu.allocated + more > gpu.hello["swap_limit"]:
        raise past_swap_limit(more, gpu.allocated, gpu.hello["swap_limit"])
