"""The observers that torchao lacks."""

import operator
from typing import Any

import torch
from torch import fx

from .torchao import pt2e

_OPS = torch.ops.quantized_decomposed


class PercentileObserver(pt2e.HistogramObserver):
    """Takes the range that leaves out a small share of all the values at each end."""

    _TAIL = 1e-4

    def calculate_qparams(self) -> Any:
        shares = self.histogram.double().cumsum(0) / self.histogram.double().sum()
        first, last = torch.searchsorted(shares, shares.new_tensor([self._TAIL, 1 - self._TAIL]))
        edges = torch.linspace(self.min_val, self.max_val, self.bins + 1)
        return self._calculate_qparams(edges[first], edges[last + 1])


class PerTokenObserver(pt2e.PlaceholderObserver):
    """Becomes a quantizer that chooses a symmetric step for each row, at run time."""

    def convert(self, model: fx.GraphModule, observer: fx.Node) -> None:
        call, (x,) = model.graph.call_function, observer.args
        with model.graph.inserting_before(observer):
            chosen = call(_OPS.choose_qparams_per_token.default, (x, self.dtype))
            step, zero_point = (call(operator.getitem, (chosen, index)) for index in (0, 1))
            grid = (step, zero_point, self.quant_min, self.quant_max, self.dtype)
            codes = call(_OPS.quantize_per_token.default, (x, *grid))
            values = call(_OPS.dequantize_per_token.default, (codes, *grid, torch.float32))
        observer.replace_all_uses_with(values)
        model.graph.erase_node(observer)


RANGE_ESTIMATORS = {
    "minmax": pt2e.MinMaxObserver,
    "percentile": PercentileObserver,
    "mse": pt2e.HistogramObserver,
}
