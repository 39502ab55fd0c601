"""Ops on complex tensors, in terms of their real and imaginary parts."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from .table import Rule, Size, as_float, aten, rule, shared_stack

type Operand = Tensor | complex


def _is_complex(value: object) -> bool:
    if isinstance(value, Tensor):
        return value.is_complex()
    return isinstance(value, complex) or value is torch.complex64


def complex_rule[T: Rule](names: str) -> Callable[[T], T]:
    """Registers a rule for the calls that have a complex argument, or ask for that dtype."""

    def register(function: T) -> T:
        def guarded(*arguments: Any, **keywords: Any) -> Any:
            if not any(map(_is_complex, pytree.tree_leaves((arguments, keywords)))):
                return NotImplemented
            return function(*arguments, **keywords)

        rule(names)(guarded)
        return function

    return register


def as_pairs(z: Tensor) -> Tensor:
    # A constant may be a conjugate that PyTorch has not computed yet.
    return torch.view_as_real(aten.resolve_conj(z))


def split(z: Operand) -> tuple[Any, Any]:
    """Returns the real and the imaginary part, which for a real tensor is zeros."""
    if not isinstance(z, Tensor):
        return (z.real, z.imag) if isinstance(z, complex) else (z, 0.0)
    if z.is_complex():
        # A trace has a Python number as a double with no axes.
        real, imaginary = (as_pairs(z) if z.dim() else as_pairs(z).float()).unbind(-1)
        return real, imaginary
    return z.float(), torch.zeros(()).expand(z.shape)


@rule("complex")
def join(real: Tensor, imaginary: Tensor) -> Tensor:
    return torch.view_as_complex(torch.stack(torch.broadcast_tensors(real, imaginary), -1))


@rule("polar")
def polar(length: Tensor, angle: Tensor) -> Tensor:
    return join(length * angle.cos(), length * angle.sin())


# Views are those of the pairs, with the axis of the parts kept last.


@complex_rule("real")
def real(z: Tensor) -> Tensor:
    return as_pairs(z).select(-1, 0)


@complex_rule("imag")
def imag(z: Tensor) -> Tensor:
    return as_pairs(z).select(-1, 1)


@complex_rule("resolve_conj resolve_neg alias detach")
def same(z: Tensor) -> Tensor:
    return z


@complex_rule("_conj")
def conjugate_view(z: Tensor) -> Tensor:
    return torch.view_as_complex(shared_stack([real(z), -imag(z)], -1))


def _view(name: str, z: Tensor, *arguments: Any, **keywords: Any) -> Any:
    result = getattr(aten, name)(as_pairs(z), *arguments, **keywords)
    return pytree.tree_map(torch.view_as_complex, result)


def _view_along(name: str, z: Tensor, dim: int, *arguments: Any) -> Any:
    return _view(name, z, dim - (dim < 0), *arguments)


def _view_as_shape(name: str, z: Tensor, sizes: list[Size], **keywords: Any) -> Any:
    return _view(name, z, [*sizes, 2], **keywords)


def _cut(name: str, z: Tensor, sizes: Any, dim: int) -> Any:
    return _view(name, z, sizes, dim - (dim < 0))


for _names, _function in (
    ("slice select narrow unsqueeze unbind unflatten", _view_along),
    ("view _unsafe_view reshape expand", _view_as_shape),
    ("split split_with_sizes chunk", _cut),
):
    for _name in _names.split():
        complex_rule(_name)(functools.partial(_function, _name))


@complex_rule("permute")
def permute(z: Tensor, dims: list[int]) -> Any:
    return _view("permute", z, [*(dim % z.dim() for dim in dims), z.dim()])


@complex_rule("transpose")
def transpose(z: Tensor, first: int, second: int) -> Any:
    return _view("transpose", z, first % z.dim(), second % z.dim())


@complex_rule("t")
def transpose_matrix(z: Tensor) -> Any:
    return transpose(z, 0, -1)


@complex_rule("squeeze")
def squeeze(z: Tensor, dims: int | list[int] | None = None) -> Any:
    listed = range(z.dim()) if dims is None else pytree.tree_leaves(dims)
    return _view("squeeze", z, [dim % z.dim() for dim in listed])


@complex_rule("contiguous")
def contiguous(z: Tensor, *, memory_format: torch.memory_format) -> Any:
    return _view("contiguous", z)


@complex_rule("copy_")
def assign(z: Tensor, source: Tensor, _non_blocking: bool) -> Any:
    if not z.is_complex():
        return z.copy_(real(source))
    as_pairs(z).copy_(as_pairs(source.to(z.dtype)))
    return z


# Conversions.


@complex_rule("_to_copy")
def convert(z: Tensor, *, dtype: torch.dtype | None, **_: Any) -> Any:
    real, imaginary = split(z)
    if dtype == torch.bool:
        return (real != 0) | (imaginary != 0)
    if dtype is None or dtype.is_complex:
        return join(real, imaginary) if dtype != torch.complex128 else NotImplemented
    return real.to(dtype, copy=True)


def _create(name: str, sizes: list[Size], **_: Any) -> Any:
    return getattr(aten, name)(sizes).to(torch.complex64)


for _name in ("zeros", "ones", "empty"):
    complex_rule(_name)(functools.partial(_create, _name))


def _create_like(
    name: str, like: Tensor, *arguments: Any, dtype: torch.dtype | None, **_: Any
) -> Any:
    created = getattr(aten, name)(split(like)[0], *arguments)
    return created.to(dtype or like.dtype)


for _name in ("zeros_like", "ones_like", "empty_like", "new_zeros", "new_ones", "new_empty"):
    complex_rule(_name)(functools.partial(_create_like, _name))


# Arithmetic.


def _on_each_part(name: str, operands: range, *arguments: Any, **keywords: Any) -> Any:
    """Runs an op that is linear in its `operands`, each of which may be a list."""
    if keywords.get("dtype") not in (None, torch.complex64):
        return NotImplemented
    keywords.pop("dtype", None)
    others = [own for index, own in enumerate(arguments) if index not in operands]
    if any(map(_is_complex, pytree.tree_leaves((others, keywords)))):
        return NotImplemented
    leaves, tree = pytree.tree_flatten(arguments[operands.start : operands.stop])
    before, after = arguments[: operands.start], arguments[operands.stop :]
    return join(
        *(
            getattr(aten, name)(*before, *pytree.tree_unflatten(part, tree), *after, **keywords)
            for part in zip(*map(split, leaves), strict=True)
        )
    )


for _names, _operands in (
    ("clone neg sum mean cumsum cat stack flip roll repeat diagonal_copy tril triu", range(1)),
    ("index index_select gather", range(1)),
    ("add sub rsub copy slice_scatter select_scatter", range(2)),
    ("where", range(1, 3)),
):
    for _name in _names.split():
        complex_rule(_name)(functools.partial(_on_each_part, _name, _operands))


@complex_rule("constant_pad_nd")
def constant_pad(z: Tensor, amounts: list[Size], value: complex) -> Tensor:
    parts = zip(split(z), split(value), strict=True)
    return join(*(torch.constant_pad_nd(part, amounts, fill) for part, fill in parts))


@complex_rule("masked_fill")
def masked_fill(z: Tensor, mask: Tensor, value: Operand) -> Tensor:
    parts = zip(split(z), split(value), strict=True)
    return join(*(part.masked_fill(mask, fill) for part, fill in parts))


def _multiply(product: Callable[[Any, Any], Tensor], z: Operand, w: Operand) -> Tensor:
    (a, b), (c, d) = split(z), split(w)
    if not _is_complex(w):
        return join(product(a, c), product(b, c))
    if not _is_complex(z):
        return join(product(a, c), product(a, d))
    return join(product(a, c) - product(b, d), product(a, d) + product(b, c))


for _name in ("mul", "matmul", "mm", "bmm", "mv", "dot", "outer"):
    complex_rule(_name)(functools.partial(_multiply, getattr(aten, _name)))


@complex_rule("einsum")
def einsum(equation: str, operands: list[Tensor], *, path: list[int] | None) -> Any:
    if len(operands) != 2:
        return NotImplemented
    return _multiply(lambda x, y: aten.einsum(equation, [x, y]), *operands)


@complex_rule("div.Tensor div.Scalar")
def divide(z: Operand, w: Operand) -> Tensor:
    (a, b), (c, d) = map(as_float, split(z)), map(as_float, split(w))
    if not _is_complex(w):
        return join(a / c, b / c)
    # Dividing by the length twice keeps its square from overflow.
    length = torch.hypot(c, d)
    c, d = c / length, d / length
    return join((a * c + b * d) / length, (b * c - a * d) / length)


@complex_rule("reciprocal")
def reciprocal(z: Tensor) -> Tensor:
    return divide(1.0, z)


@complex_rule("conj_physical _conj_physical")
def conjugate(z: Tensor) -> Tensor:
    return join(real(z), -imag(z))


@complex_rule("abs")
def absolute(z: Tensor) -> Tensor:
    return torch.hypot(*split(z))


@complex_rule("angle")
def angle(z: Tensor) -> Tensor:
    return torch.atan2(imag(z), real(z))


@complex_rule("exp")
def exp(z: Tensor) -> Tensor:
    return polar(real(z).exp(), imag(z))


@complex_rule("log")
def log(z: Tensor) -> Tensor:
    return join(absolute(z).log(), angle(z))


@complex_rule("pow.Tensor_Scalar")
def power(z: Tensor, exponent: complex) -> Any:
    return z * z if exponent == 2 else NotImplemented


@complex_rule("eq")
def equal(z: Tensor, w: Operand) -> Any:
    (a, b), (c, d) = split(z), split(w)
    return (a == c) & (b == d)


@complex_rule("ne")
def unequal(z: Tensor, w: Operand) -> Any:
    return ~equal(z, w)
