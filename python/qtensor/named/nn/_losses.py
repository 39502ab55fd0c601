"""Losses over a named axis of classes."""

from typing import Any, Self

from torch import nn

from .._base import check_named, check_sizes
from .._names import AxisError


class _Loss(nn.Module):
    _classes: str | None = None

    def spec(self, dim_target: str) -> Self:
        """Names the axis of classes. The target has the other axes, or all for probabilities."""
        self._classes = dim_target
        return self

    def forward(self, input: Any, target: Any) -> Any:
        if self._classes is None:
            raise AxisError(f"call spec on this {type(self).__name__}, to name the axis of classes")
        scores = check_named(input).transpose(self._classes)
        batch = scores.dims[:-1]
        if set(check_named(target).dims) - {self._classes} != set(batch):
            raise AxisError(
                f"the target {target._describe()} must have the axes of the input "
                f"{input._describe()}, but for {self._classes!r}"
            )
        check_sizes(input._labelled(), target._labelled())
        target = target._permuted(scores.dims[: len(target.dims)])
        rows, labels = (x._regroup(batch, ("all batch axes",), [-1]) for x in (scores, target))
        loss = super().forward(rows.values, labels.values)
        if loss.dim():
            return scores._new(loss.reshape(scores.vshape[:-1]), batch, target)
        return scores._new(loss, ())


class CrossEntropyLoss(_Loss, nn.CrossEntropyLoss):
    """`torch.nn.CrossEntropyLoss`."""


class NLLLoss(_Loss, nn.NLLLoss):
    """`torch.nn.NLLLoss`."""
