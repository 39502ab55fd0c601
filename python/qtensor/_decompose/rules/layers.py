"""Layers of `torch.nn` that PyTorch runs as one fused op."""

import math
import string
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..calls import Undecomposable
from .table import aten, require, rule

# The kind of mask that has a row for each sequence, and marks its padding.
_KEY_PADDING = 1


@rule("_native_multi_head_attention")
def multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None,
    need_weights: bool,
    average_weights: bool,
    mask_type: int | None,
) -> tuple[Tensor, Tensor | None]:
    projections = zip((query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True)
    q, k, v = (F.linear(*own).unflatten(-1, (heads, -1)).transpose(1, 2) for own in projections)
    weights = None
    if mask is None and not need_weights:
        mixed = aten.scaled_dot_product_attention(q, k, v)
    else:
        scores = (q / math.sqrt(width // heads)) @ k.mT
        if mask is not None:
            # The kernel hides whatever is not zero, also in a mask of floats.
            hidden = mask[:, None, None] if mask_type == _KEY_PADDING and mask.dim() == 2 else mask
            scores = scores.masked_fill(hidden.bool(), -math.inf)
        probabilities = scores.softmax(-1)
        mixed = probabilities @ v
        if need_weights:
            weights = probabilities.mean(1) if average_weights else probabilities
    return F.linear(mixed.transpose(1, 2).flatten(2), out_weight, out_bias), weights


@rule("_transformer_encoder_layer_fwd")
def transformer_encoder_layer(
    x: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    use_gelu: bool,
    norm_first: bool,
    epsilon: float,
    gamma1: Tensor,
    beta1: Tensor,
    gamma2: Tensor,
    beta2: Tensor,
    up_weight: Tensor,
    up_bias: Tensor,
    down_weight: Tensor,
    down_bias: Tensor,
    mask: Tensor | None,
    mask_type: int | None,
) -> Tensor:
    def attend(x: Tensor) -> Tensor:
        weights = (qkv_weight, qkv_bias, out_weight, out_bias)
        return multi_head_attention(x, x, x, width, heads, *weights, mask, False, False, mask_type)[
            0
        ]

    def feed_forward(x: Tensor) -> Tensor:
        hidden = F.linear(x, up_weight, up_bias)
        return F.linear(F.gelu(hidden) if use_gelu else hidden.relu(), down_weight, down_bias)

    for block, gamma, beta in ((attend, gamma1, beta1), (feed_forward, gamma2, beta2)):
        if norm_first:
            x = x + block(torch.layer_norm(x, (width,), gamma, beta, epsilon))
        else:
            x = torch.layer_norm(x + block(x), (width,), gamma, beta, epsilon)
    return x


@rule("batch_norm")
def batch_norm(
    x: Tensor,
    gamma: Tensor | None,
    beta: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    training: bool,
    _momentum: float,
    epsilon: float,
    *_: Any,
) -> Any:
    """For a layer that keeps no running statistics, or is given them at run time."""
    if training and mean is None and variance is None:
        variance, mean = torch.var_mean(x, [0, *range(2, x.dim())], correction=0)
    elif training or mean is None or variance is None:
        return NotImplemented
    channels = (-1, *[1] * (x.dim() - 2))
    factor = (variance + epsilon).rsqrt()
    y = (x - mean.view(channels)) * (factor if gamma is None else factor * gamma).view(channels)
    return y if beta is None else y + beta.view(channels)


@rule("native_batch_norm _native_batch_norm_legit.default _native_batch_norm_legit_no_training")
def batch_norm_with_statistics(x: Tensor, *arguments: Any) -> Any:
    *tensors, momentum, epsilon = arguments
    gamma, beta, mean, variance, *training = tensors
    if any(training):
        return NotImplemented
    y = batch_norm(x, gamma, beta, mean, variance, False, momentum, epsilon)
    return y, torch.zeros(0), torch.zeros(0)


_SUM, _MEAN, _MAX = range(3)


@rule("embedding_bag _embedding_bag _embedding_bag_forward_only")
def embedding_bag(
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    _scale_gradients: bool,
    mode: int,
    _sparse: bool,
    factors: Tensor | None,
    has_last_offset: bool,
    padding: int | None = None,
) -> tuple[Tensor, None, None, None]:
    length, count = indices.shape[0], offsets.shape[0] - has_last_offset
    position = torch.arange(offsets.shape[0])
    previous = offsets.index_select(0, (position - 1).clamp(min=0))
    are_ordered = (offsets >= previous) & (offsets <= length) & ((position > 0) | (offsets == 0))
    require(are_ordered, "the offsets of bags must start at 0, and ascend within the indices")
    if has_last_offset:
        # PyTorch's kernels differ in what they do with indices that come after it.
        require(offsets[-1] == length, "the last offset of bags must be the number of indices")

    bag = torch.searchsorted(offsets, torch.arange(length), right=True) - 1
    # The padding goes into a bag of its own, which is dropped.
    if padding is not None and padding >= 0:
        bag = bag.masked_fill(indices == padding, count)
    rows = torch.embedding(table, indices)
    if factors is not None:
        rows = rows * factors.unsqueeze(1)
    empty = torch.zeros(count + 1, table.shape[1])
    if mode == _MAX:
        spread = bag.unsqueeze(1).expand(rows.shape)
        bags = empty.scatter_reduce(0, spread, rows, "amax", include_self=False)
    else:
        bags = empty.index_add(0, bag, rows)
    if mode == _MEAN:
        sizes = torch.zeros(count + 1).index_add(0, bag, torch.ones(length))
        bags = bags / sizes.clamp(min=1).unsqueeze(1)
    return bags.narrow(0, 0, count), None, None, None


@rule("_trilinear")
def trilinear(
    first: Tensor,
    second: Tensor,
    third: Tensor,
    *axes: Any,
) -> Tensor:
    """Multiplies three tensors, each of which lacks some axes, and sums over some."""
    *lacking, summed, _unrolled = axes
    rank = first.dim() + len(lacking[0])

    def spell(missing: list[int]) -> str:
        return "".join(string.ascii_lowercase[axis] for axis in range(rank) if axis not in missing)

    equation = f"{','.join(map(spell, lacking))}->{spell(summed)}"
    product: Tensor = aten.einsum(equation, [first, second, third])
    return product


@rule("tensordot")
def tensordot(x: Tensor, y: Tensor, x_dims: list[int], y_dims: list[int]) -> Any:
    left = list(string.ascii_lowercase[: x.dim()])
    right = list(string.ascii_uppercase[: y.dim()])
    for x_dim, y_dim in zip(x_dims, y_dims, strict=True):
        right[y_dim] = left[x_dim]
    kept = [letter for letter in left + right if (letter in left) != (letter in right)]
    return aten.einsum(f"{''.join(left)},{''.join(right)}->{''.join(kept)}", [x, y])


@rule("addbmm")
def addbmm(bias: Tensor, first: Tensor, second: Tensor, *, beta: float, alpha: float) -> Tensor:
    rows, columns = first.transpose(0, 1).flatten(1), second.flatten(0, 1)
    return torch.addmm(bias, rows, columns, beta=beta, alpha=alpha)


@rule("native_dropout")
def native_dropout(x: Tensor, probability: float, train: bool | None) -> tuple[Tensor, Tensor]:
    if train is not False and probability != 0:
        raise Undecomposable("this dropout is in training mode; call eval() on the model")
    return x.clone(), torch.ones_like(x, dtype=torch.bool)
