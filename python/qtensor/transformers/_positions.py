"""Lets a step read a table of positions that is only as long as the longest context.

A context is `past + length` long. Each of the two has a bound, and the sum of those is beyond the
table. So it is each call that must be checked, and not the bounds.
"""

import operator
import sys
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true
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


def _gather_last(table: Any, axis: int, size: int, count: Any) -> Any:
    indices = _ATEN.add.Tensor(_ATEN.sub.Tensor(_ATEN.arange.default(count), count), size)
    return _ATEN.index_select.default(table, axis, indices)


def _find_count(start: Any, size: int) -> fx.Node | None:
    """Returns the `n` of `max(size - n, 0)`, which is where the last `n` rows start."""
    match start:
        case fx.Node(target=torch.sym_max, args=(fx.Node() as inner, 0) | (0, fx.Node() as inner)):
            if inner.target is operator.sub and inner.args[0] == size:
                return inner.all_input_nodes[0]
    return None


def _gather_for_slice(node: fx.Node) -> None:
    """The indices of a gather are checked at the call."""
    table: Any = node.args[0]
    given = arguments_of(node)
    axis, size = given["dim"], table.meta["val"].shape[given["dim"]]
    ends = given["start"] or 0, size if given["end"] is None else given["end"]
    if not isinstance(size, int) or given["step"] != 1:
        return
    if not any(isinstance(x, fx.Node) for x in ends):
        return
    start, end = (example_of(x.meta["val"]) if isinstance(x, fx.Node) else x for x in ends)
    count = _find_count(ends[0], size) if given["end"] in (None, sys.maxsize) else None
    if count is not None and statically_known_true(count.meta["val"] >= size):
        node.replace_all_uses_with(table)
    elif count is not None and start > 0:
        replace(node, _gather_last, table, axis, size, count)
    elif 0 <= start <= end <= size:
        replace(node, _gather, table, axis, *ends)
    else:
        return
    node.graph.erase_node(node)


def defer_position_checks(module: fx.GraphModule) -> None:
    _lift_upper_bounds(module.graph)
    for node in module.graph.find_nodes(op="call_function", target=_ATEN.slice.Tensor):
        _gather_for_slice(node)
    module.recompile()
