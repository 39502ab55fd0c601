"""Layers that take one named tensor and give another."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import torch
from torch import nn

from .._base import check_named
from .._names import AxisError, NameOrNames, Names, as_names


class _Layer(nn.Module):
    """Without a spec, a layer takes the axes in the order that they have."""

    # How many axes the torch module wants before those that play a role. None means any number.
    _batch_rank: ClassVar[int | None] = None

    _roles: Names = ()
    _sizes: Mapping[str, int] = {}
    _renames: Mapping[str, str] = {}

    def rename(self, /, **renames: str) -> Self:
        """Renames axes of the result, each as `new="old"`."""
        self._renames = renames
        return self

    def _set_roles(self, roles: Names, name_out: str | None = None, *sizes: int) -> Self:
        """`sizes` are those of the first roles, and `name_out` renames the very first."""
        self._roles, self._sizes = as_names(roles), dict(zip(roles, sizes, strict=False))
        return self.rename(**({name_out: roles[0]} if name_out else {}))

    def forward(self, input: Any) -> Any:
        x = check_named(input).assert_size(**self._sizes).transpose(*self._roles)
        return x._apply([self._run], None, self._renames)

    def _run(self, x: torch.Tensor) -> Any:
        if not self._roles or self._batch_rank is None:
            return super().forward(x)
        extra = x.dim() - len(self._roles) - self._batch_rank
        if extra > 0:
            return super().forward(x.flatten(0, extra)).unflatten(0, x.shape[: extra + 1])
        return super().forward(x[(None,) * -extra])[(0,) * -extra] if extra else super().forward(x)


def _counted(dims: NameOrNames, count: int, layer: nn.Module) -> Names:
    if len(names := as_names(dims)) != count:
        raise AxisError(f"this {type(layer).__name__} works on {count} axes, but got {names}")
    return names


class Dropout(_Layer, nn.Dropout):
    """`torch.nn.Dropout`, which needs no spec."""


class Linear(_Layer, nn.Linear):
    """`torch.nn.Linear`."""

    def spec(self, dim_in: str, name_out: str | None = None) -> Self:
        """Maps the axis `dim_in` to `name_out`, which by default is the same name."""
        return self._set_roles((dim_in,), name_out, self.in_features)


class LayerNorm(_Layer, nn.LayerNorm):
    """`torch.nn.LayerNorm`."""

    def spec(self, dim_normalized: NameOrNames, name_out: str | None = None) -> Self:
        """Normalizes over one axis for each size of `normalized_shape`."""
        roles = _counted(dim_normalized, len(self.normalized_shape), self)
        return self._set_roles(roles, name_out, *self.normalized_shape)


class Embedding(nn.Embedding):
    """`torch.nn.Embedding`. Without a spec, it appends the axis "embedding"."""

    _roles: Names = ()
    _added = "embedding"

    def spec(self, dim_index: str, name_embedding: str) -> Self:
        """Moves `dim_index` last, and appends the axis `name_embedding`."""
        self._roles, self._added = (dim_index,), name_embedding
        return self

    def augment(self, name: str) -> Self:
        """Appends the axis `name`."""
        self._added = name
        return self

    def forward(self, input: Any) -> Any:
        return check_named(input).transpose(*self._roles).augment(super().forward, self._added)


class _Conv(_Layer):
    _batch_rank = 1
    in_channels: int
    kernel_size: tuple[int, ...]

    def spec(self, dim_in: str, dims_conv: NameOrNames, name_out: str | None = None) -> Self:
        """Slides along `dims_conv`, and maps the channels `dim_in` to `name_out`."""
        roles = (dim_in, *_counted(dims_conv, len(self.kernel_size), self))
        return self._set_roles(roles, name_out, self.in_channels)


class _Pool(_Layer):
    _batch_rank = 2
    _rank: ClassVar[int]

    def spec(self, dims_conv: NameOrNames) -> Self:
        """Pools along these axes."""
        return self._set_roles(_counted(dims_conv, self._rank, self))


class _Pad(_Layer):
    padding: Any

    def spec(self, dims_pad: NameOrNames) -> Self:
        """Pads these axes. As in torch, the padding starts with that of the last."""
        return self._set_roles(_counted(dims_pad, len(self.padding) // 2, self))


class Conv1d(_Conv, nn.Conv1d):
    """`torch.nn.Conv1d`."""


class Conv2d(_Conv, nn.Conv2d):
    """`torch.nn.Conv2d`."""


class Conv3d(_Conv, nn.Conv3d):
    """`torch.nn.Conv3d`."""


class MaxPool1d(_Pool, nn.MaxPool1d):
    """`torch.nn.MaxPool1d`."""

    _rank = 1


class MaxPool2d(_Pool, nn.MaxPool2d):
    """`torch.nn.MaxPool2d`."""

    _rank = 2


class MaxPool3d(_Pool, nn.MaxPool3d):
    """`torch.nn.MaxPool3d`."""

    _rank = 3


class AvgPool1d(_Pool, nn.AvgPool1d):
    """`torch.nn.AvgPool1d`."""

    _rank = 1


class AvgPool2d(_Pool, nn.AvgPool2d):
    """`torch.nn.AvgPool2d`."""

    _rank = 2


class AvgPool3d(_Pool, nn.AvgPool3d):
    """`torch.nn.AvgPool3d`."""

    _rank = 3


class ConstantPad1d(_Pad, nn.ConstantPad1d):
    """`torch.nn.ConstantPad1d`."""


class ConstantPad2d(_Pad, nn.ConstantPad2d):
    """`torch.nn.ConstantPad2d`."""


class ConstantPad3d(_Pad, nn.ConstantPad3d):
    """`torch.nn.ConstantPad3d`."""
