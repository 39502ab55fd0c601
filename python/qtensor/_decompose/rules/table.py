"""The table of our own decompositions, and what they share.

A rule takes the arguments of its op's schema, with stand-ins for tensors. A size may be symbolic,
and a rule that branches on one refuses the call. It returns NotImplemented to leave a call to the
next definition, and None for a result that only training needs.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from ..._pytorch import is_oldest

type Rule = Callable[..., Any]
# At run time, a size may be symbolic.
type Size = Any

aten: Any = torch.ops.aten

# By an op's name, with or without that of an overload.
RULES: dict[str, list[Rule]] = defaultdict(list)


def rule[T: Rule](names: str) -> Callable[[T], T]:
    """Registers a rule for ATen ops, such as `"atan2 round.decimals"`."""

    def register(function: T) -> T:
        for name in names.split():
            exists = hasattr(aten, name.partition(".")[0])
            assert exists or not is_oldest(), f"PyTorch has no {name}"
            RULES[name].append(function)
        return function

    return register


def find_rules(op: OpOverload) -> list[Rule]:
    if op.namespace != "aten":
        return []
    return [*RULES.get(op.__name__, ()), *RULES.get(op.overloadpacket.__name__, ())]


def run_composite(op: OpOverload, *arguments: Any, **keywords: Any) -> Any:
    """Runs the kernel in which PyTorch itself computes `op` from other ops."""
    # A function mode of the tracer's would make this an ordinary call of the op.
    with torch._C.DisableTorchFunction():
        return op._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *arguments, **keywords)


def require(condition: Tensor, message: str) -> None:
    """Fails each run on which `condition` does not hold everywhere."""
    aten._assert_async.msg(condition.all(), message)


def upper_bound(size: Size) -> int:
    if isinstance(size, int):
        return size
    return int(size.node.shape_env.bound_sympy(size.node.expr).upper)


def is_static(*sizes: Size) -> bool:
    return all(isinstance(size, int) for size in sizes)


def as_float(x: Tensor | float) -> Tensor:
    """Promotes an operand of an op that gives floats."""
    if not isinstance(x, Tensor):
        return torch.scalar_tensor(x, dtype=torch.float32)
    return x if x.is_floating_point() else x.float()


def shared_stack(tensors: list[Tensor], dim: int) -> Tensor:
    """Stacks views into what PyTorch has as a view, so that the importer refuses a write to it."""
    stack: Tensor = torch.ops.qtensor.stack_view(tensors, dim)
    return stack
