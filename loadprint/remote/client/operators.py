"""The kernel of every operator that a server runs: describe the call, queue it, and hand back tensors to be."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, NamedTuple

import torch

from loadprint.remote import settings, wire
from loadprint.remote.client import arguments, devices, metas, outcomes, placing, room, signatures, tensors
from loadprint.remote.client.gpu import Gpu
from loadprint.remote.client.outcomes import Outcome, Source
from loadprint.remote.layouts import Layout, overload

MOST_FORMS = 4096
"""For each operator."""
_MASKS = (torch.bool, torch.uint8)
Shapes = Callable[[Sequence[Any], Sequence[torch.Tensor]], list[Layout]]
"""Of the results, from a call's positional arguments and its remote tensors."""


class _Form(NamedTuple):
    gpu: Gpu
    packed: bytes
    outcome: Outcome | None
    nbytes: int
    """Of its result, if that is a single tensor."""
    new_bytes: int
    """Of all its results, as far as they are known."""


class Operator:
    """Thousands are registered and few are called, so each reads its schema at its first call."""

    def __init__(
        self, name: str, source: Source | None = None, gradient: Any = None, shapes: Shapes | None = None
    ) -> None:
        self.name = name
        self._source = source
        self._gradient = gradient
        self._shapes = shapes
        self._forms: dict[Any, _Form] = {}
        self._examples: dict[Any, Any] = {}
        self._signature: signatures.Signature | None = None

    def _read_schema(self) -> signatures.Signature:
        operator = overload(self.name.replace("loadprint::batch_norm_uses_cudnn", "aten::batch_norm"))
        self._source = self._source or outcomes.source_of(self.name, operator)
        self._signature = signatures.read(operator._schema)
        return self._signature

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        signature = self._signature or self._read_schema()
        given = arguments.Arguments()
        describe, varies = given.describe, signature.varies.get
        described = tuple([describe(value, varies(place, False)) for place, value in enumerate(args)])
        named: Any = ()
        if kwargs:
            if "device" in kwargs:
                kwargs["device"] = devices.indexed(kwargs["device"])
            named = tuple([(name, describe(value, varies(name, False))) for name, value in kwargs.items()])
        key = (described, named, settings.current())
        form = self._forms.get(key)
        if form is None:
            return self._first(key, given, args, kwargs)
        if form.gpu.allocated + form.new_bytes > form.gpu.ample:
            room.check(form.gpu, given.tensors, form.new_bytes)
        first = next(form.gpu.numbers)
        if form.nbytes:
            form.gpu.send(wire.OPERATE, form.packed, given.places, given.values, first)
            return tensors.new(form.gpu, first, form.outcome.results, form.nbytes)  # type: ignore[union-attr]
        return self._results(form.gpu, self._send(form, given, first), first, given, args, kwargs)

    def _send(self, form: _Form, given: arguments.Arguments, first: int) -> Outcome:
        call = (wire.OPERATE, form.packed, given.places, given.values, first)
        if form.outcome is None:
            return Outcome.read(form.gpu.ask(wire.RESULT, after=call))
        form.gpu.send(*call)
        return form.outcome

    def _results(
        self, gpu: Gpu, outcome: Outcome, first: int, given: arguments.Arguments, args: Any, kwargs: dict[str, Any]
    ) -> Any:
        for index, layout in outcome.resized:
            tensors.reshape(given.tensors[index], layout.shape, layout.stride)
        for at in self._signature.versioned:  # type: ignore[union-attr]
            torch.autograd.graph.increment_version(args[at] if isinstance(at, int) else kwargs[at])
        if places := self._signature.returned:  # type: ignore[union-attr]
            returned = [args[at] if isinstance(at, int) else kwargs[at] for at in places]
            return returned[0] if len(returned) == 1 else tuple(returned)
        return _make(outcome.results, gpu, count(first))

    def _first(self, key: Any, given: arguments.Arguments, args: Any, kwargs: dict[str, Any]) -> Any:
        """A call whose form is not known yet."""
        signature = self._signature or self._read_schema()
        described = dict((*enumerate(key[0]), *key[1]))
        gpu, on_host = placing.find(signature, described, kwargs.get("device"))
        if isinstance(gpu, list):
            return placing.across(self.name, gpu, args, kwargs)
        if any(layout.nbytes > wire.INLINE for layout in on_host):
            return self(*placing.uploaded(signature, args, gpu), **kwargs)
        # What a mask on the CPU holds decides the result's shape, and is no part of the key.
        lasting = not any(layout.dtype in _MASKS for layout in on_host)
        told = None
        try:
            # The meta device does not object to writing an expanded tensor.
            if not any(arguments.overlaps(described.get(at)) for at in signature.written):
                told = self._foretell(args, kwargs, given.tensors)
        except Exception as error:
            # The server gives the result, or the proper error. That may be about a number that the key leaves out.
            lasting &= isinstance(error, NotImplementedError) or self._source is not Source.CLIENT
        foretold, likeness = (None, None) if told is None else self._outcome(told, key, given.tensors)
        form, first = self._pack(key, gpu, foretold), next(gpu.numbers)
        room.check(gpu, given.tensors, form.new_bytes)
        outcome = self._send(form, given, first)
        repeats = told or self._source in (Source.FIRST_CALL, Source.FIRST_ALIKE)
        if foretold is None and repeats and not outcome.holds_values:
            form = self._pack(key, gpu, outcome)
            if told and likeness and not outcome.resized and outcomes.is_example(outcome.results, told.results):
                _remember(self._examples, likeness, outcome.results)
        if lasting:
            _remember(self._forms, key, form)
        return self._results(gpu, outcome, first, given, args, kwargs)

    def _foretell(self, args: Any, kwargs: dict[str, Any], remote: list[torch.Tensor]) -> metas.Foretold | None:
        if self._source not in (Source.CLIENT, Source.FIRST_ALIKE):
            return None
        if self._shapes:
            return metas.Foretold(self._shapes(args, remote), list(map(Layout.of, remote)), True)
        told = metas.foretell(overload(self.name), args, kwargs, remote)
        return told._replace(results=None) if self._signature and self._signature.returned else told

    def _outcome(self, told: metas.Foretold, key: Any, remote: list[torch.Tensor]) -> tuple[Outcome | None, Any]:
        """If it can be known, and else the key under which the server's answer may serve for other sizes."""
        resized = [(n, layout) for n, layout in enumerate(told.arguments) if layout.shape != remote[n].shape]
        new = [leaf for leaf in outcomes.leaves(told.results) if isinstance(leaf, Layout)]
        if self._source is Source.CLIENT:
            doubtful = resized or (new and not all(one.is_contiguous() for one in remote))
            if not (told.guessed and doubtful):
                return Outcome(told.results, resized), None
        if resized:
            return None, None
        likeness = (arguments.likeness(key[:2]), key[2], tuple(layout.likeness() for layout in new))
        if likeness in self._examples:
            return Outcome(outcomes.like(self._examples[likeness], told.results)), None
        return None, likeness

    def _pack(self, key: Any, gpu: Gpu, outcome: Outcome | None) -> _Form:
        described, named, switches = key
        results = outcome and outcome.results
        new_bytes = sum(leaf.nbytes for leaf in outcomes.leaves(results) if isinstance(leaf, Layout))
        is_single = outcome and isinstance(results, Layout) and not outcome.resized
        kwargs = {name: arguments.write(value) for name, value in named}
        args = [arguments.write(value) for value in described]
        known = outcome and outcome.write()
        packed = wire.pack((self.name, settings.write(switches), args, kwargs, known, self._gradient))
        return _Form(gpu, packed, outcome, new_bytes if is_single else 0, new_bytes)


def _remember(known: dict[Any, Any], key: Any, value: Any) -> None:
    if len(known) >= MOST_FORMS:
        known.clear()
    known[key] = value


def _make(results: Any, gpu: Gpu, numbers: "count[int]") -> Any:
    if isinstance(results, Layout):
        return tensors.new(gpu, next(numbers), results, results.nbytes)
    return [_make(result, gpu, numbers) for result in results] if isinstance(results, list) else results
