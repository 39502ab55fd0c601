"""Keeps the formulas of an export's open sizes short.

PyTorch reasons about each size in SymPy. Where a layer uses a size twice, as to pad it to whole
windows, the formula doubles with each layer, and so does the time. Such a size is fixed instead.
"""

import functools
from typing import Any

import sympy
import torch
from torch.overrides import TorchFunctionMode

# The most symbols, numbers and operators in a formula. A stack of strided layers needs about 10.
_MAX_TERMS = 40


@functools.lru_cache(4096)
def _count_terms(formula: sympy.Expr) -> int:
    return 1 + sum(map(_count_terms, formula.args))


def _fix_if_long(size: torch.SymInt) -> None:
    formula, shapes = size.node.expr, size.node.shape_env
    if _count_terms(formula) <= _MAX_TERMS:
        return
    # A plain factor, as the batch is of the number of windows, may stay open.
    counts = {
        own: formula.count(own) for own in formula.free_symbols & shapes.backed_var_to_val.keys()
    }
    for symbol in sorted(counts, key=str):
        if counts[symbol] > max(1, max(counts.values()) / 2):
            shapes.evaluate_expr(sympy.Eq(symbol, shapes.backed_var_to_val[symbol]))


class ShortFormulas(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor):
            with torch._C.DisableTorchFunction():
                for size in result.shape:
                    if isinstance(size, torch.SymInt):
                        _fix_if_long(size)
        return result
