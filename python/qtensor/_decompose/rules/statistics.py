"""Moments and distances."""

from typing import Any

import torch
from torch import Tensor

from ..calls import Undecomposable
from .table import as_float, aten, require, rule, run_composite


def _with_mean(spread: Any, x: Tensor, *arguments: Any, **keywords: Any) -> tuple[Tensor, Tensor]:
    # The overloads give the axes, and `keepdim`, in different places or not at all.
    dim = arguments[0] if not isinstance(arguments[0], bool) else None
    keepdim = keywords.get("keepdim", len(arguments) == 3 and arguments[2])
    return spread(x, *arguments, **keywords), x.mean(dim, keepdim)


@rule("var_mean")
def var_mean(*arguments: Any, **keywords: Any) -> tuple[Tensor, Tensor]:
    return _with_mean(aten.var, *arguments, **keywords)


@rule("std_mean")
def std_mean(*arguments: Any, **keywords: Any) -> tuple[Tensor, Tensor]:
    return _with_mean(aten.std, *arguments, **keywords)


def _quantile(op: Any, x: Tensor, q: Tensor, *arguments: Any, **keywords: Any) -> Any:
    # PyTorch leaves out this check for a tensor that has no data.
    require((q >= 0) & (q <= 1), "a quantile must be from 0 to 1")
    return run_composite(op, x, q, *arguments, **keywords)


@rule("quantile.default")
def quantile(*arguments: Any, **keywords: Any) -> Any:
    return _quantile(aten.quantile.default, *arguments, **keywords)


@rule("nanquantile.default")
def nanquantile(*arguments: Any, **keywords: Any) -> Any:
    return _quantile(aten.nanquantile.default, *arguments, **keywords)


# PyTorch finds Euclidean distances with a matmul where either side has more points than this.
_MAX_DIRECT_POINTS = 25


@rule("cdist _cdist_forward")
def cdist(first: Tensor, second: Tensor, p: float, mode: int | None) -> Any:
    points = (first.shape[-2], second.shape[-2])
    are_many = any(not isinstance(count, int) or count > _MAX_DIRECT_POINTS for count in points)
    if p == 2 and (mode == 1 or (not mode and are_many)):
        return aten._euclidean_dist(first, second)
    return torch.linalg.vector_norm(first.unsqueeze(-2) - second.unsqueeze(-3), p, dim=-1)


@rule("pdist _pdist_forward")
def pdist(points: Tensor, p: float) -> Any:
    first, second = torch.triu_indices(len(points), len(points), 1)
    return torch.linalg.vector_norm(points[first] - points[second], p, dim=-1)


@rule("dist")
def dist(x: Tensor, y: Tensor, p: float) -> Any:
    return torch.linalg.vector_norm(x - y, p)


@rule("cov")
def covariance(
    x: Tensor, *, correction: int, fweights: Tensor | None, aweights: Tensor | None
) -> Any:
    if fweights is not None or aweights is not None:
        raise Undecomposable("it takes no weights")
    variables = as_float(x if x.dim() == 2 else x.reshape(1, -1))
    centred = variables - variables.mean(1, keepdim=True)
    freedom = torch.scalar_tensor(variables.shape[1] - correction).clamp(min=0)
    return (centred @ centred.T / freedom).squeeze()


@rule("corrcoef")
def correlation(x: Tensor) -> Any:
    matrix = covariance(x, correction=1, fweights=None, aweights=None)
    if matrix.dim() == 0:
        return matrix / matrix
    deviations = matrix.diagonal().sqrt()
    return (matrix / deviations.unsqueeze(1) / deviations).clamp(-1, 1)
