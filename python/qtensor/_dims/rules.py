"""Which rule runs each torch function. A function, its method and its ATen op share a name."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from .arguments import REDUCTION, AxisRule, renorm, total
from .batching import (
    Function,
    Keywords,
    Rule,
    batched,
    elementwise,
    fused_quantizer,
    has_dims,
    in_place,
    pointwise,
)
from .binding import add_dims
from .creation import DimList, spliced
from .errors import DimError
from .indexing import get_item, set_item
from .joining import split, stack
from .products import divide, multiply
from .tensor import Dim, DimTensor

ARITHMETIC = [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "and",
    "or",
    "xor",
    "lshift",
    "rshift",
]
COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]
_IN_PLACE_OPERATORS = {f"__i{name}__" for name in (*ARITHMETIC, "div")}


def _calling(function: Function) -> Rule:
    return lambda _, args, kwargs: function(*args, **kwargs)


def _split(tensor: Any, *args: Any, **kwargs: Any) -> Any:
    """Takes the names that PyTorch has for the sizes."""
    sizes = [kwargs.pop(key) for key in list(kwargs) if key.startswith("split_size")]
    return split(tensor, *args, *sizes, **kwargs)


def _expand(func: Function, args: Sequence[Any], kwargs: Keywords) -> Any:
    x, *sizes = args
    if len(sizes) == 1 and isinstance(sizes[0], tuple | list):
        sizes = list(sizes[0])
    if not any(isinstance(size, Dim | DimList) for size in sizes):
        return batched(func, args, kwargs)
    if not all(isinstance(size, Dim) for size in spliced(sizes)):
        raise TypeError("expand() takes either dims or sizes, not both")
    return add_dims(x, tuple(dim._labels[0] for dim in spliced(sizes)))


def _fill(func: Function, args: Sequence[Any], kwargs: Keywords) -> Any:
    """The rule for `fill_` and `masked_fill`, whose value PyTorch wants to have no axes."""
    names = ("input", "value") if _name_of(func) == "fill_" else ("input", "mask", "value")
    given = dict(zip(names, args, strict=False)) | kwargs
    x, value = given["input"], given["value"]
    if not has_dims(value):
        return pointwise(func, args, kwargs)
    if value.ndim:
        raise DimError(f"the value to fill with must have no positional axes, but has {value.ndim}")
    if "mask" in given:
        value = torch.where(given["mask"], value.to(x.dtype), x)
    return x.copy_(value) if _name_of(func).endswith("_") else value


def _where(func: Function, args: Sequence[Any], kwargs: Keywords) -> Any:
    # With one argument it is `nonzero`.
    return (pointwise if len(args) + len(kwargs) > 1 else batched)(func, args, kwargs)


def _refuse(reason: str) -> Rule:
    def rule(func: Function, args: Sequence[Any], kwargs: Keywords) -> Any:
        raise DimError(f"{_name_of(func)}() {reason}")

    return rule


def _keeping(offset: int = 0, name: str = "dim", single_dim: bool = True) -> AxisRule:
    return AxisRule(offset, None, name, single_dim, reduce=False)


def _flip(func: Function, args: Sequence[Any], kwargs: Keywords) -> Any:
    if len(args) > 1 and not isinstance(args[1], tuple | list):
        args = (args[0], args[1:])
    return _keeping(0, "dims", single_dim=False)(func, args, kwargs)


def _stack(func: Function, args: Sequence[Any], kwargs: Keywords) -> Any:
    dim = args[1] if len(args) > 1 else kwargs.get("dim")
    return stack(args[0], dim) if isinstance(dim, Dim) else batched(func, args, kwargs)


_GROUPS: list[tuple[Rule, str]] = [
    (_calling(get_item), "__getitem__"),
    (_calling(set_item), "__setitem__"),
    (_calling(_split), "split split_with_sizes"),
    (_stack, "stack"),
    (_expand, "expand"),
    (_fill, "fill_ masked_fill masked_fill_"),
    (_where, "where"),
    (multiply, "mul multiply __mul__ __rmul__"),
    (divide, "div divide true_divide __truediv__"),
    (pointwise, "copy_ floor_divide isclose __rdiv__ __neg__ __pos__ __abs__ __invert__"),
    (
        elementwise,
        "to _to_copy type cpu cuda float double half bfloat16 long int short char byte bool "
        "contiguous clone detach detach_ requires_grad_ retain_grad zero_ zeros_like ones_like "
        "empty_like full_like rand_like randn_like dropout hardswish log_sigmoid "
        "fake_quantize_per_tensor_affine fake_quantize_per_tensor_affine_cachemask "
        "_fake_quantize_per_tensor_affine_cachemask_tensor_qparams "
        "_fake_quantize_learnable_per_tensor_affine quantize_per_tensor dequantize_per_tensor "
        "dequantize int_repr",
    ),
    (fused_quantizer, "fused_moving_avg_obs_fake_quant _fused_moving_avg_obs_fq_helper"),
    (
        _keeping(2, "axis"),
        "fake_quantize_per_channel_affine fake_quantize_per_channel_affine_cachemask "
        "_fake_quantize_learnable_per_channel_affine quantize_per_channel dequantize_per_channel",
    ),
    (functools.partial(total, False), "sum"),
    (functools.partial(total, True), "mean"),
    (REDUCTION, "prod nansum nanmean all any amax amin aminmax count_nonzero logsumexp"),
    (AxisRule(keepdim_offset=2), "std var std_mean var_mean"),
    (AxisRule(1, 2), "norm linalg_vector_norm"),
    (AxisRule(single_dim=True), "max min argmax argmin median nanmedian mode"),
    (AxisRule(1, 2, single_dim=True), "kthvalue"),
    (AxisRule(keepdim_offset=None, single_dim=True), "unbind"),
    (
        _keeping(),
        "sort argsort softmax log_softmax softmin cumsum cumsum_ cumprod cumprod_ cummax cummin "
        "logcumsumexp narrow",
    ),
    (_keeping(1), "chunk topk"),
    (_keeping(1, single_dim=False), "normalize"),
    (_flip, "flip"),
    (_keeping(1, "dims", single_dim=False), "roll"),
    (renorm, "renorm"),
    (
        _refuse("needs a plain tensor; call order() first"),
        "item _local_scalar_dense tolist numpy backward equal allclose is_nonzero as_strided",
    ),
    (
        _refuse("cannot run in place on a tensor with dims"),
        "squeeze_ unsqueeze_ t_ transpose_ swapaxes_ swapdims_ as_strided_ resize_ resize_as_ set_",
    ),
]
_BY_NAME = {name: rule for rule, names in _GROUPS for name in names.split()}
_OPERATORS = {f"__{side}{name}__" for name in (*ARITHMETIC, *COMPARISONS) for side in ("", "r")}


def _name_of(func: Function) -> str:
    """The name of a function of PyTorch's own, and otherwise an empty string."""
    module = getattr(func, "__module__", None) or "torch"
    if module.startswith("torch._ops."):
        is_own = module.removeprefix("torch._ops.") in ("aten", "quantized_decomposed")
    else:
        is_own = module.partition(".")[0] == "torch"
    return getattr(func, "__name__", "").partition(".")[0] if is_own else ""


def _is_pointwise(name: str) -> bool:
    packet = getattr(torch.ops.aten, name, None) if name else None
    overloads = packet.overloads() if isinstance(packet, torch._ops.OpOverloadPacket) else ()
    return any(torch.Tag.pointwise in getattr(packet, own).tags for own in overloads)


@functools.lru_cache(maxsize=4096)
def _rule_for(func: Function) -> Rule:
    name = _name_of(func)
    rule = _BY_NAME.get(name) or _BY_NAME.get(name.removeprefix("special_"))
    if rule is None:
        is_operator = name in _OPERATORS or name in _IN_PLACE_OPERATORS
        rule = pointwise if is_operator or _is_pointwise(name.removesuffix("_")) else batched
    if name in _IN_PLACE_OPERATORS or (name.endswith("_") and not name.endswith("__")):
        return functools.partial(in_place, rule)
    return rule


def run(func: Function, args: Sequence[Any], kwargs: Keywords) -> Any:
    """Runs a torch function on arguments with dims."""
    if kwargs:
        if kwargs.get("out") is not None:
            raise DimError("out= cannot go with dims; assign the result with `out[...] = `")
        if kwargs.get("inplace") and isinstance(args[0], DimTensor):
            return in_place(_rule_for(func), func, args, kwargs)
    return _rule_for(func)(func, args, kwargs)
