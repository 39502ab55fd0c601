"""Lets PyTorch run a captured graph, in which a tensor shows its positional axes alone."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._mode_utils import no_dispatch

from .._labels.capture import untraced
from .binding import add_dims, bind, unbind_each, unbind_groups
from .errors import DimError
from .gathering import gather
from .products import pending_product
from .rules import run
from .tensor import AnyTensor, Dim, DimTensor, labels_of, map_results, unwrap
from .variable import Variables

aten = torch.ops.aten
_KEYS: dict[str, Any] = torch._C.DispatchKey.__members__  # type: ignore[assignment]
_AUTOCAST = functools.reduce(
    operator.or_,
    (torch._C.DispatchKeySet(key) for name, key in _KEYS.items() if name.startswith("Autocast")),
)


class Hidden(torch.Tensor):
    """A tensor with the shape of a DimTensor's positional axes, which runs each op on that."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    value: DimTensor
    # Dims of a pending product that are shown as leading axes, so that summing them contracts.
    ordered: Variables

    @staticmethod
    def __new__(cls, value: DimTensor, ordered: Variables = ()) -> "Hidden":
        shape = (*(label.number for label in ordered), *value.shape)
        strides = None
        if pending_product(value) is None:
            raw = unwrap(value)
            if raw.is_quantized:
                raise DimError(
                    f"a tensor of {raw.dtype} cannot have dims when it is traced or exported; "
                    "dequantize it before binding them"
                )
            strides = raw.stride()[len(value._labels) :]
        is_running = not any(label.is_being_traced for label in value._labels)
        self = torch.Tensor._make_wrapper_subclass(
            cls, shape, strides, dtype=value.dtype, device=value.device, dispatch_layout=is_running
        )
        self.value, self.ordered = value, ordered
        return self

    def __repr__(self, **_: Any) -> str:  # type: ignore[override]
        return repr(reveal(self))

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func is torch.ops.prim.layout.default:
            # TorchScript's fuser would read memory that this tensor lacks, but takes only strided
            # tensors. This is the one other layout for which ATen picks the strided kernels.
            return torch.jagged
        if func.namespace == "qtensor" and func._opname in KERNELS:
            return KERNELS[func._opname](*args, **(kwargs or {}))
        # vmap needs the layers of the dispatcher that this call has already passed.
        included = torch._C._dispatch_tls_local_include_set()
        with torch._C._ForceDispatchKeyGuard(included, _AUTOCAST), torch.no_grad():
            if func is aten.convolution.default and torch._C._is_tracing():
                # The tracer records not this op, but the one that its kernel would call.
                return aten._convolution.default(*args, False, False, True, True)
            with untraced():
                return _run_op(func, args, kwargs or {})


def reveal(x: Any) -> Any:
    return unbind_each(x.value, x.ordered) if isinstance(x, Hidden) else x


def hide(x: AnyTensor) -> torch.Tensor:
    return Hidden(x) if isinstance(x, DimTensor) else x


def _run_op(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    first: Any = args[0] if args else None
    if op is aten._assert_tensor_metadata.default:
        return None
    if op in (aten.sum.dim_IntList, aten.mean.dim) and first.ordered and args[1]:
        count, axes = len(first.ordered), [axis % first.ndim for axis in args[1]]
        if set(range(count)) <= set(axes) and not any(args[2:]):
            over = [Dim._of(first.ordered[n]) if n < count else n - count for n in axes]
            return hide(run(op, (first.value, over), kwargs))
    if op in (aten.view.default, aten._unsafe_view.default) and first.ordered:
        # Its strides were not known when it was made.
        op = aten.reshape.default
    values, keywords = pytree.tree_map(reveal, (tuple(args), kwargs))
    if op is aten.index_select.default and labels_of(values[2]) and first.ndim:
        # It stands for indexing, which counts a negative index from the end.
        return hide(gather(values[0], {values[1] % first.ndim: values[2].reshape(-1)}))
    if torch.Tag.inplace_view in op.tags and op is not aten.detach_.default:
        # matmul squeezes its result in place.
        view = getattr(getattr(aten, op._opname.removesuffix("_")), op._overloadname)
        result = Hidden(run(view, values, keywords))
        first.value, first.ordered = result.value, ()
        with no_dispatch():
            return first.as_strided_(result.shape, result.stride())
    result = run(op, values, keywords)
    if values and result is values[0]:
        return first
    return map_results(hide, result)


def _groups(tokens: Sequence[Any], counts: Sequence[int]) -> list[Variables]:
    labels = iter([token.variable for token in tokens])
    return [tuple(next(labels) for _ in range(count)) for count in counts]


def _bind(x: torch.Tensor, dims: Sequence[Any], groups: Sequence[int]) -> torch.Tensor:
    return hide(bind(reveal(x), _groups(dims, groups)))


def _order(x: torch.Tensor, dims: Sequence[Any], groups: Sequence[int]) -> torch.Tensor:
    inner, listed = reveal(x), tuple(token.variable for token in dims)
    # An op that reads only the shape of an operand, such as expand_as, drops its dims.
    if missing := tuple(label for label in listed if label not in labels_of(inner)):
        inner = add_dims(inner, missing)
    if pending_product(inner) and len(groups) == len(listed) < len(inner._labels):
        return Hidden(inner, listed)
    return hide(unbind_groups(inner, _groups(dims, groups)))


def _index(dim: Any) -> torch.Tensor:
    return Hidden(Dim._of(dim.variable).add(0))


KERNELS: dict[str, Any] = {"bind": _bind, "order": _order, "index": _index}
