"""Checks that a tensor lies on the grid that is declared for it, now or in a captured graph."""

from collections.abc import Callable
from typing import Any

import torch

from .._labels.capture import untraced

type RunOp = Callable[..., Any]

# `QuantizerAttr::kMaxCode`.
MAX_CODE = 2**22
MESSAGE = "a QTensor holds values that are not its eps times a whole number of at most 23 bits"

# A value may lie this many steps from the grid, as when wide codes have cancelled in float32, and
# further by its own rounding.
_STEP_TOLERANCE = 2.0**-7
_RELATIVE_TOLERANCE = 2.0**-20
_ATEN = torch.ops.aten
# The tracer drops an assertion, but keeps a branch that raises.
_TRACED_ASSERTION = f"""
graph(%holds : Tensor):
  %condition : bool = aten::Bool(%holds)
  %message : str = prim::Constant[value="{MESSAGE}"]()
  %kind : str = prim::Constant[value="builtins.ValueError"]()
  prim::If(%condition)
    block0():
      -> ()
    block1():
      prim::RaiseException(%message, %kind)
      -> ()
  return (%holds)
"""


def _call(op: Any, *arguments: Any) -> Any:
    return op(*arguments)


def _test(x: Any, eps: torch.Tensor, run: RunOp) -> Any:
    """Returns a boolean with no axes. `run` applies an op to whatever stands for a tensor."""
    counts = run(_ATEN.abs.default, run(_ATEN.div.Tensor, x, eps))
    offsets = run(_ATEN.sub.Tensor, counts, run(_ATEN.round.default, counts))
    # A sum whose terms cancel has the rounding error of its larger neighbours.
    magnitudes = run(_ATEN.add.Tensor, counts, run(_ATEN.mean.default, counts))
    rounding = run(_ATEN.mul.Tensor, magnitudes, _RELATIVE_TOLERANCE)
    excess = run(_ATEN.sub.Tensor, run(_ATEN.abs.default, offsets), rounding)
    is_near = run(_ATEN.le.Scalar, excess, _STEP_TOLERANCE)
    is_in_range = run(_ATEN.le.Scalar, counts, MAX_CODE)
    return run(_ATEN.all.default, run(_ATEN.logical_and.default, is_near, is_in_range))


def holds(x: torch.Tensor, eps: torch.Tensor) -> bool:
    """Whether the present values of `x`, if it has any, lie on the grid."""
    with untraced(), torch._C.DisableTorchFunction():
        return x.is_meta or bool(_test(x.detach(), eps.detach(), _call))


def record(x: torch.Tensor, eps: torch.Tensor) -> None:
    """Adds the check to the trace or the export under way."""
    if not torch._C._is_tracing():
        return record_in_program(x, eps, _call)
    flag = torch._C._get_value_trace(_test(x, eps, _call))  # type: ignore[attr-defined]
    graph: Any = torch._C._get_tracing_state().graph()
    assertion: Any = torch._C.parse_ir(_TRACED_ASSERTION)
    # The error names the user's line.
    assertion.findNode("prim::RaiseException").copyMetadata(flag.node())
    graph.insertGraph(assertion, [flag])


def record_in_program(x: Any, eps: torch.Tensor, run: RunOp) -> None:
    run(_ATEN._assert_async.msg, _test(x, eps, run), MESSAGE)
