"""Makes integer matmuls of those between two activations, as in attention.

Every step is chosen at run time from one token of one head. So no result depends on another row of
the batch, or on a token that is masked.
"""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import fx

from .._layers import packet_of
from .editing import replace
from .graph import arguments_of, is_float, rank_of
from .grids import Codes, PerToken
from .spelling import transpose

_ATEN = torch.ops.aten
_MATMULS = (_ATEN.matmul, _ATEN.bmm, _ATEN.mm)
_SOFTMAXES = (_ATEN.softmax, _ATEN._softmax, _ATEN._safe_softmax)
# What may come between a softmax and its matmul.
_COPIES = (
    *(_ATEN.dropout, _ATEN.to, _ATEN._to_copy, _ATEN.type_as, _ATEN.clone, _ATEN.contiguous),
    *(_ATEN.permute, _ATEN.view, _ATEN.reshape, _ATEN.unflatten, _ATEN.expand),
)
# Both have words, and share the bits that keep the sums of up to 4096 keys within 32. Most
# probabilities of a long row would round to zero in a byte.
_PROBABILITIES, _VALUES = PerToken(Codes(0, 2047)), PerToken(Codes(-255, 255))
# A channel of values that is this far below the largest of each token has an error of 10%.
_LEAST_CHANNEL_SHARE = 1 / 88


def count_multiplies(node: fx.Node, values: Mapping[Any, Any], result: Any) -> int:
    """Returns those of a matmul or of attention, and 0 for any other op."""
    op = packet_of(node.target)
    if op is _ATEN.scaled_dot_product_attention:
        query, key = (values[x] for x in node.args[:2])
        return int((query.numel() + result.numel()) * key.shape[-2])
    return int(result.numel() * values[node.args[0]].shape[-1]) if op in _MATMULS else 0


def would_lose_channel(node: fx.Node, values: Mapping[Any, Any]) -> bool:
    """Whether a product mixes values with a channel that is too small for their common step."""
    if packet_of(node.target) is _ATEN.scaled_dot_product_attention:
        mixed = values[node.args[2]]
    elif packet_of(node.target) in _MATMULS and _follows_softmax(node.all_input_nodes[0]):
        mixed = values[node.args[1]]
    else:
        return False
    rows = mixed.reshape(-1, mixed.shape[-1])
    shares = (rows / rows.abs().amax(1, keepdim=True)).square().nanmean(0).sqrt()
    return bool(((shares > 0) & (shares < _LEAST_CHANNEL_SHARE)).any())


def _score(queries: Any, keys: Any, depth: int) -> Any:
    """The CPU multiplies two activations as words, so they get all the bits that a sum allows."""
    top = min(math.isqrt((2**31 - 1) // depth), 2**15 - 1)
    grid = PerToken(Codes(-top, top))
    return _ATEN.matmul.default(grid.round(queries), transpose(grid.round(keys)))


def _mix(probabilities: Any, values: Any) -> Any:
    """A step must be the same all along a sum, so that of each value goes to its probability."""
    codes, steps, _ = _VALUES.quantize(values)
    shares = _PROBABILITIES.round(_ATEN.mul.Tensor(probabilities, transpose(steps)))
    return _ATEN.matmul.default(shares, _ATEN._to_copy.default(codes, dtype=torch.float32))


def _follows_softmax(node: fx.Node) -> bool:
    while packet_of(node.target) in _COPIES:
        node = node.all_input_nodes[0]
    return packet_of(node.target) in _SOFTMAXES


def _rewrite_attention(node: fx.Node) -> bool:
    given = arguments_of(node)
    operands = [given[name] for name in ("query", "key", "value", "attn_mask")]
    query_shape, depth = operands[0].meta["val"].shape, operands[0].meta["val"].shape[-1]
    if given["dropout_p"] or not isinstance(depth, int):
        return False
    is_boolean = operands[3] is not None and not is_float(operands[3])

    def share_heads(x: Any) -> Any:
        repeats = int(query_shape[-3] // x.node.meta["val"].shape[-3])
        return _ATEN.repeat_interleave.self_int(x, repeats, -3)

    def attend(query: Any, key: Any, value: Any, mask: Any) -> Any:
        if given["enable_gqa"]:
            key, value = share_heads(key), share_heads(value)
        scale = depth**-0.5 if given["scale"] is None else given["scale"]
        scores = _score(_ATEN.mul.Tensor(query, scale), key, depth)
        if given["is_causal"]:
            rows, columns = (_ATEN.arange.default(_ATEN.sym_size.int(x, -2)) for x in (query, key))
            is_later = _ATEN.gt.Tensor(columns, _ATEN.unsqueeze.default(rows, 1))
            scores = _ATEN.masked_fill.Scalar(scores, is_later, -math.inf)
        if is_boolean:
            scores = _ATEN.masked_fill.Scalar(scores, _ATEN.logical_not.default(mask), -math.inf)
        elif mask is not None:
            scores = _ATEN.add.Tensor(scores, mask)
        return _mix(_ATEN._safe_softmax.default(scores, -1), value)

    replace(node, attend, *operands)
    return True


def quantize_product(node: fx.Node) -> bool:
    """Rewrites attention or a matmul of activations. Returns whether it could."""
    if not is_float(node):
        return False
    if packet_of(node.target) is _ATEN.scaled_dot_product_attention:
        return _rewrite_attention(node)
    left, right = list[Any](node.args)
    if min(rank_of(left), rank_of(right)) < 2:
        return False
    if _follows_softmax(left):
        replace(node, _mix, left, right)
    elif isinstance(depth := left.meta["val"].shape[-1], int):
        replace(node, lambda a, b: _score(a, transpose(b), depth), left, right)
    else:
        return False
    return True
