"""A graph that is compiled for one set of weights, layouts and overlaps."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn

from .._compile import compile
from .._errors import CompileError
from .layouts import Layout, Overlap
from .splitting import Split
from .trial import copy_argument


class _PureBody(nn.Module):
    """A body with its constants in place, which takes and gives packed tensors and writes none."""

    def __init__(
        self,
        split: Split,
        arguments: Sequence[Any],
        inputs: Mapping[int, Layout],
        overlaps: Sequence[Overlap],
    ) -> None:
        super().__init__()
        self.model, self.inputs, self.overlaps = split.body, inputs, overlaps
        self.layouts = [output.layout for output in split.outputs]
        self.changed = {*split.written}
        self.numbers = [None if isinstance(x, torch.Tensor) else x for x in arguments]
        for index, x in enumerate(arguments):
            if isinstance(x, nn.Parameter) and index not in inputs:
                self.register_parameter(f"argument{index}", nn.Parameter(copy_argument(x), False))
            elif isinstance(x, torch.Tensor) and index not in inputs:
                self.register_buffer(f"argument{index}", copy_argument(x))

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        packed = dict(zip(self.inputs, tensors, strict=True))
        given: dict[int, torch.Tensor] = {}
        for overlap in self.overlaps:
            given |= self._overlay(overlap, packed)
        for index, x in packed.items():
            if index not in given:
                given[index] = self.inputs[index].unpack(x.clone() if index in self.changed else x)
        arguments = [
            given.get(index, getattr(self, f"argument{index}", number))
            for index, number in enumerate(self.numbers)
        ]
        return tuple(map(Layout.pack, self.layouts, self.model(*arguments)))

    def _overlay(
        self, overlap: Overlap, packed: Mapping[int, torch.Tensor]
    ) -> dict[int, torch.Tensor]:
        """Returns copies of some inputs, which overlap as the caller's tensors do."""
        first = packed[overlap[0][0]]
        offsets = {index: offset // first.dtype.itemsize for index, offset in overlap}
        size = max(offset + self.inputs[index].span for index, offset in offsets.items())
        # With whole rows, the compiler takes most views as slices and not as gathers.
        row = max(1, 1, *(stride for index in offsets for stride in self.inputs[index].strides))
        memory = first.new_zeros(size + -size % row)
        return {
            index: self.inputs[index].place(packed[index], memory, offset)
            for index, offset in offsets.items()
        }


class _NoBackward(torch.autograd.Function):
    """Makes `backward` an error, where it would otherwise leave gradients out in silence."""

    @staticmethod
    def forward(ctx: Any, results: list[torch.Tensor], source: torch.Tensor) -> Any:
        return results[0]

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        raise RuntimeError("the qtensor backend is for inference, and computes no gradients")


def _check_writes(split: Split, arguments: Sequence[Any], overlaps: Sequence[Overlap]) -> None:
    if any(Layout.of(arguments[index]).may_overlap_itself for index in split.written):
        raise CompileError(
            "error: the graph writes to a tensor whose elements share memory; clone it first"
        )
    for overlap in overlaps:
        dtype = arguments[overlap[0][0]].dtype
        if any(arguments[n].dtype != dtype or offset % dtype.itemsize for n, offset in overlap):
            raise CompileError(
                "error: the graph writes to memory that it also takes as another dtype; clone one "
                "of the two tensors first"
            )


class Variant:
    def __init__(
        self,
        split: Split,
        arguments: Sequence[Any],
        inputs: Sequence[int],
        overlaps: Sequence[Overlap],
        options: Mapping[str, Any],
    ) -> None:
        _check_writes(split, arguments, overlaps)
        self._outputs, self._written = split.outputs, split.written
        self._epilogue = split.epilogue.forward
        self._inputs = {index: Layout.of(arguments[index]) for index in inputs}
        if self._outputs:
            body = _PureBody(split, arguments, self._inputs, overlaps)
            examples = (x.detach().contiguous() for x in self._pack_inputs(arguments))
            self._fast = compile(body, tuple(examples), **options)

    def _pack_inputs(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        return [layout.pack(arguments[index]) for index, layout in self._inputs.items()]

    def __call__(self, arguments: Sequence[Any]) -> Sequence[Any]:
        packed = self._fast(*self._pack_inputs(arguments)) if self._outputs else ()
        outputs = []
        for (layout, requires_grad), x in zip(self._outputs, packed, strict=True):
            output = layout.restore(x)
            if requires_grad:
                with torch.enable_grad():
                    output = _NoBackward.apply([output], torch.empty(0, requires_grad=True))
            outputs.append(output)
        targets = [arguments[index] for index in self._written]
        results: Sequence[Any] = self._epilogue(*arguments, *outputs[len(targets) :])
        # Only now, so that a failed assertion leaves the arguments as they were.
        for target, value in zip(targets, outputs, strict=False):
            is_tracked = value.requires_grad and not (target.is_leaf and target.requires_grad)
            with torch.set_grad_enabled(is_tracked):
                target.copy_(value)
        return results
