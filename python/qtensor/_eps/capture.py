"""Takes eps into a captured graph.

The IR has no eps without a range, so one is declared as a quantizer with the widest codes, which
leaves values on the grid alone. The compiler narrows those to what it can prove. So that the
quantizer never changes a value, constants are checked now, and anything else at each call.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _disable_current_modes

from .._errors import CompileError, CompileWarning
from .._labels.capture import is_exporting, static_shape, untraced
from . import grid_checks, hooks
from .carrier import Aliases, Carrier, as_plain, warn
from .grid_checks import MAX_CODE
from .steps import Steps, compact

_ATEN = torch.ops.aten
_INPUT, _STATE = ("prim::Param",), ("prim::TracedAttr", "prim::Constant")
_READS_SHAPE = ("aten::size", "aten::numel", "aten::zeros_like", "aten::ones_like")


def _producer(x: torch.Tensor) -> Any:
    return torch._C._get_value_trace(x).node()  # type: ignore[attr-defined]


def depends_on_inputs(x: torch.Tensor) -> bool:
    """Whether the trace under way computes `x` from the values of its inputs."""
    seen, pending = set(), [_producer(x)]
    while pending:
        node = pending.pop()
        if node.kind() in _INPUT:
            return True
        if node not in seen and node.kind() not in _READS_SHAPE:
            seen.add(node)
            pending += [value.node() for value in node.inputs()]
    return False


def to_scales(steps: Steps, device: torch.device | str) -> torch.Tensor:
    with untraced():
        return torch.tensor(compact(steps), dtype=torch.float32, device=device)


def find_quantizer(rank: int, eps: torch.Tensor) -> tuple[Any, tuple[Any, ...]]:
    """Returns the op that gives a tensor of that rank this eps, and its further arguments."""
    shape = static_shape(eps)
    axes = [rank - len(shape) + axis for axis, size in enumerate(shape) if size > 1]
    if len(axes) > 1:
        raise CompileError(
            f"error: an eps of shape {list(shape)} cannot be compiled; it may vary along one axis"
        )
    scales = eps.detach().float().reshape(-1)
    with untraced():
        zeros = torch.zeros(scales.shape, dtype=torch.int32, device=eps.device)
    op = _ATEN.fake_quantize_per_tensor_affine.tensor_qparams
    if axes:
        op = _ATEN.fake_quantize_per_channel_affine.default
    return op, (scales, zeros, *axes, -MAX_CODE, MAX_CODE)


def _lies_on_grid(example: torch.Tensor, eps: torch.Tensor, warns: bool) -> bool:
    if is_exporting() or grid_checks.holds(example, eps):
        return True
    if warns:
        warn(f"{grid_checks.MESSAGE}; it is compiled without that eps", CompileWarning)
    return False


def declare(x: torch.Tensor, eps: torch.Tensor, warns: bool = True) -> torch.Tensor:
    """Returns a plain copy of `x`, which has that eps in the graph. Integers have eps 1 there."""
    with as_plain():
        if not x.is_floating_point():
            return x.clone()
        op, arguments = find_quantizer(x.ndim, eps)
        if not _lies_on_grid(x, eps, warns):
            return x.clone()
        if is_exporting() or depends_on_inputs(x):
            grid_checks.record(x, eps)
        declared: torch.Tensor = op(x, *arguments)
    return declared


def declare_in_program(source: object, value: Any, run_op: Callable[..., Any]) -> Any:
    """Gives `value` the eps of the weight or example that it stands for, which an export drops."""
    if not isinstance(source, Carrier) or not source.is_floating_point():
        return value
    check_no_hooks()
    if (steps := source._get_steps()) is None:
        return value
    eps = to_scales(steps, "cpu")
    op, arguments = find_quantizer(source.ndim, eps)
    if not _lies_on_grid(source, eps.to(source.device), warns=True):
        return value
    if not isinstance(value, torch.Tensor):
        grid_checks.record_in_program(value, eps, run_op)
    return run_op(op, value, *arguments)


class DeclareConstants(TorchFunctionMode):
    """Gives an export a plain tensor, with a declared eps, for each QTensor in a closure."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_query = getattr(func, "__name__", "") == "__get__"
        if any(issubclass(own, Carrier) for own in types) and not is_query and is_exporting():
            args, kwargs = pytree.tree_map_only(Carrier, _declare_constant, (args, kwargs))
        return func(*args, **(kwargs or {}))


def _declare_constant(x: Carrier) -> torch.Tensor:
    check_no_hooks()
    with _disable_current_modes():
        steps = x._get_steps()
        with as_plain():
            plain = x.detach().as_subclass(torch.Tensor)
    return plain if steps is None else declare(plain, to_scales(steps, "cpu"))


def is_state(x: torch.Tensor) -> bool:
    """Whether `x` is a parameter, a buffer or a constant of the trace under way."""
    return _producer(x).kind() in _STATE


def prepare(x: torch.Tensor, written: Sequence[torch.Tensor]) -> torch.Tensor:
    """Returns an operand, or a stand-in with a declared eps if it comes from outside the trace."""
    if not isinstance(x, Carrier):
        return x
    if any(x is own for own in written):
        if x._aliases is not None and x._aliases.is_state:
            raise CompileError(
                "error: the model writes to a QTensor among its parameters or buffers, but a "
                "compiled model has no state"
            )
        return x
    steps = x._get_steps()
    if steps is None or _producer(x).kind() not in _INPUT + _STATE:
        return x
    stand_in = x._adopt(declare(x, to_scales(steps, x.device)), steps)
    stand_in._aliases = Aliases({id(stand_in): stand_in})
    stand_in._aliases.is_state = is_state(x)
    return stand_in


def check_no_hooks() -> None:
    if hooks.exist():
        raise CompileError("error: an export has plain tensors, and so skips the hooks of QTensor")
