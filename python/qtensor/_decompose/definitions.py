"""Finds the functions that compute an op from other ops: ours first, and then PyTorch's."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch._C import DispatchKey
from torch._decomp import decomposition_table
from torch._ops import OpOverload
from torch.utils import _pytree as pytree

from .._compiler import must_be_imported
from .rules import find_rules
from .rules.table import run_composite

_COMPOSITE = DispatchKey.CompositeImplicitAutograd

# PyTorch's references for these end in the op itself, under another name.
_PRIMITIVE = {
    *("digamma", "erfinv", "gcd", "i0", "igamma", "igammac", "lgamma", "nextafter"),
    *("special_bessel_j0", "special_bessel_j1", "special_erfcx", "special_i0e", "special_i1"),
    *("special_i1e", "special_ndtri", "special_zeta"),
}

# Ops that no definition can help, and what the user is told.
OBJECTIONS = {
    "aten::embedding_renorm_": "with max_norm, each call changes the table",
    "aten::embedding_renorm": "with max_norm, each call changes the table",
    "aten::_nested_tensor_from_mask": "hand over the live model, or trace it with gradients on",
}


class Definition(NamedTuple):
    # It takes the op's arguments, and returns NotImplemented if it is not meant for them.
    function: Callable[..., Any]
    is_ours: bool = False


def _find_sibling(op: OpOverload, name: str) -> OpOverload | None:
    """Returns the overload of the op `name` that has the parameters of `op`."""

    def get_types(own: OpOverload) -> list[str]:
        return [str(parameter.type) for parameter in own._schema.arguments]

    packet = getattr(getattr(torch.ops, op.namespace), name, None)
    overloads = (getattr(packet, overload) for overload in packet.overloads()) if packet else ()
    return next((own for own in overloads if get_types(own) == get_types(op)), None)


def _assign(functional: OpOverload, target: torch.Tensor, *arguments: Any, **keywords: Any) -> Any:
    result = functional(target, *arguments, **keywords)
    torch._check(torch.can_cast(result.dtype, target.dtype) and result.dim() == target.dim())
    return target.copy_(result)


def _copy(view: OpOverload, *arguments: Any, **keywords: Any) -> Any:
    return pytree.tree_map(torch.clone, view(*arguments, **keywords))


def _run_reference(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    # It has defaults of its own for the options that a schema leaves open, such as the layout.
    return function(*arguments, **{key: own for key, own in keywords.items() if own is not None})


def _unshared(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Copies what `function` gives back of its arguments, where the op's kernel would not."""
    given = filter(torch.is_tensor, pytree.tree_leaves((arguments, keywords)))
    memories = {tensor.untyped_storage() for tensor in given}
    return pytree.tree_map_only(
        torch.Tensor,
        lambda result: result.clone() if result.untyped_storage() in memories else result,
        function(*arguments, **keywords),
    )


def find_definitions(op: OpOverload) -> Iterator[Definition]:
    # In other ops, a quantizer would lose its eps, and a marker its meaning.
    if (
        torch.Tag.inplace_view in op.tags
        or op.namespace == "qtensor"
        or must_be_imported(op._schema.name)
    ):
        return
    for rule in find_rules(op):
        yield Definition(rule, is_ours=True)

    schema, name = op._schema, op.overloadpacket.__name__
    if schema.arguments and schema.arguments[0].is_write:
        plain = f"__{name[3:]}" if name.startswith("__i") else name.removesuffix("_")
        if plain != name and (functional := _find_sibling(op, plain)):
            yield Definition(functools.partial(_assign, functional), is_ours=True)
    if torch.Tag.view_copy in op.tags and (view := _find_sibling(op, name.removesuffix("_copy"))):
        yield Definition(functools.partial(_copy, view), is_ours=True)

    # A composite kernel is what runs eagerly. Its twin in Python more often takes symbolic sizes.
    is_composite = torch._C._dispatch_has_kernel(op.name()) and (
        torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), _COMPOSITE)
    )
    if is_composite:
        yield Definition(functools.partial(run_composite, op))
    if twin := op.py_kernels.get(_COMPOSITE):
        yield Definition(twin)
    if name not in _PRIMITIVE and (function := decomposition_table.get(op)):
        function = functools.partial(_run_reference, function)
        may_share = is_composite or any(result.alias_info for result in schema.returns)
        yield Definition(function if may_share else functools.partial(_unshared, function))
