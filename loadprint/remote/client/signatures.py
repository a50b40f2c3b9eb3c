"""What the client needs to know of an operator's arguments. Each goes by both its place and its name."""

from typing import Any, NamedTuple

from loadprint.remote.layouts import is_written

_SHAPED_BY_NUMBERS = ("aten::arange", "aten::range")
_CHOOSE_KERNELS = ("dropout_p", "dropout")
# On a real GPU too, these may be CPU tensors of any size.
_ON_HOST = ("input_lengths", "target_lengths", "batch_sizes", "scalars")
_KEEP_VERSIONS = ("aten::_fused_", "aten::_amp_")  # as on a real GPU


class Signature(NamedTuple):
    varies: dict[int | str, bool]
    """Whether a number there has no bearing on the shapes of the results."""
    returned: list[int | str]
    written: set[int | str]
    deciding: set[int | str]
    """Even a single number there decides on which device a result lies."""
    on_host: set[int | str]
    indices: set[int | str]
    versioned: list[int | str]
    """Lists that it writes, of which autograd learns only from the kernel. Else it would use a stale saved tensor."""


def read(schema: Any) -> Signature:
    found = Signature({}, [], set(), set(), set(), set(), [])
    for place, argument in enumerate(schema.arguments):
        kind, keys = str(argument.type), (place, argument.name)
        varies = "Tensor" in kind or kind in ("float", "Optional[float]") or "number" in kind
        shapes = schema.name in _SHAPED_BY_NUMBERS or argument.name in _CHOOSE_KERNELS
        found.varies.update(dict.fromkeys(keys, varies and not shapes))
        if is_written(argument):
            found.written.update(keys)
            if not schema.returns and not schema.name.startswith(_KEEP_VERSIONS):
                found.versioned.append(argument.name if argument.kwarg_only else place)
        if is_written(argument) or (not place and schema.name.startswith("aten::_foreach_")):
            found.deciding.update(keys)
        if kind == "List[Optional[Tensor]]":
            found.indices.update(keys)
        if argument.name in _ON_HOST or (argument.name == "targets" and "ctc" in schema.name):
            found.on_host.update(keys)
    found.returned.extend(
        argument.name if argument.kwarg_only else place
        for result in filter(is_written, schema.returns)
        for place, argument in enumerate(schema.arguments)
        if is_written(argument) and argument.alias_info.before_set == result.alias_info.before_set
    )
    return found
