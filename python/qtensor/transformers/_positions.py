"""Lets a step read a table of positions that is only as long as the longest context.

A context is `past + length` long. Each of the two has a bound, and the sum of those is beyond the
table. So it is each call that must be checked, and not the bounds.
"""

from typing import Any

import torch
from torch import fx
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.value_ranges import ValueRanges

from .._capture.programs import example_of
from .._quantize.editing import replace
from .._quantize.graph import arguments_of

_ATEN = torch.ops.aten


def _lift_upper_bounds(graph: fx.Graph) -> None:
    """From `past + length <= n` the exporter bounds `past` by `n - 2`. Its guards say the same."""
    ranges = graph.find_nodes(op="placeholder")[0].meta["val"].fake_mode.shape_env.var_to_range
    for symbol, own in ranges.items():
        if not own.is_singleton():
            ranges[symbol] = ValueRanges(own.lower, int_oo)


def _gather(table: Any, axis: int, start: Any, end: Any) -> Any:
    return _ATEN.index_select.default(table, axis, _ATEN.arange.start(start, end))


def _gather_for_slice(node: fx.Node) -> None:
    """The indices of a gather are checked at the call."""
    table: Any = node.args[0]
    given = arguments_of(node)
    size = table.meta["val"].shape[given["dim"]]
    ends = given["start"] or 0, size if given["end"] is None else given["end"]
    if isinstance(size, int) and given["step"] == 1 and any(isinstance(x, fx.Node) for x in ends):
        start, end = (example_of(x.meta["val"]) if isinstance(x, fx.Node) else x for x in ends)
        if 0 <= start <= end <= size:
            replace(node, _gather, table, given["dim"], *ends)
            node.graph.erase_node(node)


def defer_position_checks(module: fx.GraphModule) -> None:
    _lift_upper_bounds(module.graph)
    for node in module.graph.find_nodes(op="call_function", target=_ATEN.slice.Tensor):
        _gather_for_slice(node)
    module.recompile()
