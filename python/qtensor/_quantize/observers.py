"""torchao's observers, made to work at any scale, and those that it lacks.

Left as they are, they choose no step below 1.2e-7, whatever the size of the values.
"""

import math
import operator
from typing import Any

import torch
from torch import fx

from .torchao import pt2e

_OPS = torch.ops.quantized_decomposed
_FLOAT32 = torch.finfo(torch.float32)
# The step of a tensor that has only ever been zero.
_STEP_OF_ZEROS = _FLOAT32.eps
# A step's reciprocal must be finite.
_LEAST_STEP = _FLOAT32.tiny


class _AnyScale(pt2e.UniformQuantizationObserverBase):
    """Works a step out for a range near 1, and scales it by a power of two, which is exact."""

    min_val: torch.Tensor
    max_val: torch.Tensor

    def calculate_qparams(self) -> Any:
        low, high = self.min_val, self.max_val
        if not (magnitude := float(torch.maximum(-low, high))):
            return torch.tensor([_STEP_OF_ZEROS]), torch.tensor([0])
        unit = 2.0 ** math.frexp(magnitude)[1]
        self.min_val, self.max_val = ((x.double() / unit).float() for x in (low, high))
        step, zero_point = self._calculate_near_one()
        self.min_val, self.max_val = low, high
        return (step.double() * unit).float().clamp(min=_LEAST_STEP), zero_point

    def _calculate_near_one(self) -> Any:
        return super().calculate_qparams()


class MinMaxObserver(_AnyScale, pt2e.MinMaxObserver):
    pass


class LeastSquaresObserver(_AnyScale, pt2e.HistogramObserver):
    pass


class PercentileObserver(_AnyScale, pt2e.HistogramObserver):
    """Takes the range that leaves out a small share of all the values at each end."""

    _TAIL = 1e-4

    def _calculate_near_one(self) -> Any:
        shares = self.histogram.double().cumsum(0) / self.histogram.double().sum()
        first, last = torch.searchsorted(shares, shares.new_tensor([self._TAIL, 1 - self._TAIL]))
        edges = torch.linspace(self.min_val, self.max_val, self.bins + 1)
        return self._calculate_qparams(edges[first], edges[last + 1])


class PerChannelObserver(pt2e.PerChannelMinMaxObserver):
    """For weights. torchao passes the axis only to a class with "PerChannel" in its name."""

    # A channel this far below the largest is dead, and a finer step would lead to denormals.
    _LEAST_SHARE = 2.0**-40

    def calculate_qparams(self) -> Any:
        if largest := float(torch.maximum(-self.min_val, self.max_val).max()):
            least = min(largest / self.quant_max * self._LEAST_SHARE, _STEP_OF_ZEROS)
            self.eps.fill_(max(least, _LEAST_STEP))
        return super().calculate_qparams()


class PerTokenObserver(pt2e.PlaceholderObserver):
    """Becomes a quantizer that chooses a symmetric step for each row, at run time."""

    # PyTorch's op takes a row to be at least this large.
    _LEAST_MAGNITUDE = 1e-5
    # The least and the greatest magnitude of the rows that are not zero.
    _least, _greatest = math.inf, 0.0

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if (rows := x.abs().amax(-1)).any():
            self._least = min(self._least, float(rows[rows > 0].min()))
            self._greatest = max(self._greatest, float(rows.max()))
        return x

    @property
    def _gain(self) -> float:
        """A power of two that lifts tiny rows well clear of that limit, and overflows none."""
        if self._least > 10 * self._LEAST_MAGNITUDE:
            return 1.0
        return 2.0 ** min(-math.frexp(self._least)[1], 64 - math.frexp(self._greatest)[1], 110)

    def _emit(self, call: Any, x: Any) -> Any:
        if (gain := self._gain) != 1:
            x = call(torch.ops.aten.mul.Tensor, (x, gain))
        chosen = call(_OPS.choose_qparams_per_token.default, (x, self.dtype))
        step, zero_point = (call(operator.getitem, (chosen, index)) for index in (0, 1))
        grid = (zero_point, self.quant_min, self.quant_max, self.dtype)
        codes = call(_OPS.quantize_per_token.default, (x, step, *grid))
        if gain != 1:
            step = call(torch.ops.aten.mul.Tensor, (step, 1 / gain))
        return call(_OPS.dequantize_per_token.default, (codes, step, *grid, torch.float32))

    def round(self, x: torch.Tensor) -> Any:
        return self._emit(lambda op, arguments: op(*arguments), x)

    def convert(self, model: fx.GraphModule, observer: fx.Node) -> None:
        with model.graph.inserting_before(observer):
            values = self._emit(model.graph.call_function, observer.args[0])
        observer.replace_all_uses_with(values)
        model.graph.erase_node(observer)


RANGE_ESTIMATORS = {
    "minmax": MinMaxObserver,
    "percentile": PercentileObserver,
    "mse": LeastSquaresObserver,
}


def find_observers(model: fx.GraphModule) -> dict[fx.Node, Any]:
    calls = model.graph.find_nodes(op="call_module")
    modules = {node: model.get_submodule(node.target) for node in calls}
    return {
        node: module for node, module in modules.items() if isinstance(module, pt2e.ObserverBase)
    }
