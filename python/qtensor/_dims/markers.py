"""The ops that stand for dims in a captured graph."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from .errors import DimError
from .replay import KERNELS
from .tensor import Dim

_library = torch.library.Library("qtensor", "FRAGMENT")
# As an op with unknown effects, it keeps TorchScript from folding tensors with dims to constants.
_library.define("dim(str name, int id, SymInt size) -> Tensor", alias_analysis="CONSERVATIVE")
_library.define("bind(Tensor(a) x, Tensor[] dims, int[] groups) -> Tensor(a)")
_library.define("order(Tensor(a) x, Tensor[] dims, int[] groups) -> Tensor(a)")
_library.define("index(Tensor dim) -> Tensor")


def _fake_dim(name: str, id: int, size: int) -> torch.Tensor:
    return torch.empty(0, id, size, device="cpu")


def _fake_bind(x: torch.Tensor, dims: Sequence[Any], groups: Sequence[int]) -> torch.Tensor:
    return x.new_empty([size for size, count in zip(x.shape, groups, strict=True) if count == 0])


def _fake_order(x: torch.Tensor, dims: Sequence[Any], groups: Sequence[int]) -> torch.Tensor:
    sizes = iter([token.shape[2] for token in dims])
    return x.new_empty([*(math.prod(next(sizes) for _ in range(n)) for n in groups), *x.shape])


def _fake_index(dim: torch.Tensor) -> torch.Tensor:
    return dim.new_empty((), dtype=torch.int64)


def _dim(name: str, id: int, size: int) -> torch.Tensor:
    token: Any = _fake_dim(name, id, size)
    token.variable = Dim(name, size)._labels[0]
    return token  # type: ignore[no-any-return]


class _NoBackward(torch.autograd.Function):
    """Autograd sees no dims in a captured graph, so it would not sum gradients over them."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, result: list[torch.Tensor]) -> torch.Tensor:
        return result[0].detach()

    @staticmethod
    def backward(ctx: Any, *_: Any) -> Any:
        raise DimError(
            "a traced or exported graph with dims cannot be differentiated; run the Python code"
        )


def _without_backward(op: Any) -> Any:
    def kernel(x: torch.Tensor, *args: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            result = op(x, *args)
        needs_grad = x.requires_grad and torch.is_grad_enabled()
        return _NoBackward.apply(x, [result]) if needs_grad else result

    return kernel


for _name, _kernel, _fake in (
    ("dim", _dim, _fake_dim),
    ("bind", KERNELS["bind"], _fake_bind),
    ("order", KERNELS["order"], _fake_order),
    ("index", KERNELS["index"], _fake_index),
):
    _library.impl(_name, _kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(f"qtensor::{_name}", _fake, lib=_library)
for _name in ("bind", "order"):
    _library.impl(_name, _without_backward(getattr(torch.ops.qtensor, _name).default), "Autograd")
