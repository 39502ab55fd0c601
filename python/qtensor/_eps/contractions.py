"""The laws of ops that combine many elements into one: reductions, pools, matmuls, convolutions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._labels.markers import split_names
from .arithmetic import add, scaled
from .steps import (
    ONE,
    Lost,
    Operand,
    PlainWeights,
    Steps,
    axes_of,
    divide,
    is_on_grid,
    join,
    reduce,
    spread,
    values_of,
)
from .table import Call, Function, find_law, law

_MAX_WHOLE_WEIGHT = 2**15


@law("sum nansum amax amin")
def _sum(call: Call, input: Any, dim: Any = None, keepdim: bool = False, **_: Any) -> Steps:
    return reduce(spread(input), axes_of(input, dim), keepdim)


@law("aminmax")
def _aminmax(call: Call, input: Any, **options: Any) -> list[Steps]:
    return [_sum(call, input, **options)] * 2


@law("max min median nanmedian mode")
def _pick(call: Call, input: Any, dim: Any = None, keepdim: bool = False, **options: Any) -> Steps:
    other = options.get("other", dim)
    if isinstance(other, Operand) or (hasattr(other, "shape") and len(call.results) == 1):
        return join([input, other])
    is_last = dim is None and len(call.results) == 2
    return _sum(call, input, -1 if is_last else dim, keepdim)


@law("kthvalue")
def _kthvalue(call: Call, input: Any, k: int, dim: int = -1, keepdim: bool = False) -> Steps:
    return _sum(call, input, dim, keepdim)


@law("mean")
def _mean(call: Call, input: Any, dim: Any = None, keepdim: bool = False, **_: Any) -> Steps:
    steps = _sum(call, input, dim, keepdim)
    return divide(steps, [input.shape[axis] for axis in axes_of(input, dim)])


@law("cumsum cummax cummin sort")
def _scan(call: Call, input: Any, dim: Any = -1, *_: Any, **__: Any) -> Steps:
    return _sum(call, input, dim, keepdim=True)


@law("topk")
def _topk(call: Call, input: Any, k: int, dim: int = -1, *_: Any, **__: Any) -> Steps:
    return _scan(call, input, dim)


def _window_axes(call: Call) -> range:
    """A pool's name says how many of the last axes it slides along."""
    (count,) = filter(str.isdigit, call.func.__name__)
    return range(-int(count), 0)


def _each_rank(*names: str) -> str:
    return " ".join(name.format(rank) for name in names for rank in (1, 2, 3))


def _per_axis(value: Any, axes: Sequence[int]) -> list[int]:
    values = list(map(int, value)) if isinstance(value, Sequence) else [int(value)]
    return values * (len(axes) // len(values))


@law(_each_rank("max_pool{}d", "max_pool{}d_with_indices", "adaptive_max_pool{}d"))
@law(_each_rank("adaptive_max_pool{}d_with_indices"))
def _max_pool(call: Call, input: Any, *_: Any, **__: Any) -> Steps:
    return reduce(spread(input), _window_axes(call))


def _window_mean(call: Call, input: Operand, lengths: Sequence[set[int]]) -> Steps:
    if any(len(own) != 1 for own in lengths):
        raise Lost("the windows differ in size")
    return divide(_max_pool(call, input), [min(own) for own in lengths])


@law(_each_rank("avg_pool{}d"))
def _avg_pool(
    call: Call,
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Steps:
    if divisor_override:
        return _max_pool(call, input) / abs(divisor_override)
    axes, lengths = _window_axes(call), []
    options = (_per_axis(own, axes) for own in (kernel_size, stride or kernel_size, padding))
    for axis, length, step, pad in zip(axes, *options, strict=True):
        low, high = (-pad, input.shape[axis] + pad) if count_include_pad else (0, input.shape[axis])
        starts = [index * step - pad for index in range(call.results[0].shape[axis])]
        lengths.append({min(start + length, high) - max(start, low) for start in starts})
    return _window_mean(call, input, lengths)


@law(_each_rank("adaptive_avg_pool{}d"))
def _adaptive_avg_pool(call: Call, input: Any, output_size: Any) -> Steps:
    sizes = [(input.shape[axis], call.results[0].shape[axis]) for axis in _window_axes(call)]
    lengths = [{math.ceil((i + 1) * n / m) - i * n // m for i in range(m)} for n, m in sizes]
    return _window_mean(call, input, lengths)


def _factor(x: Any) -> Steps:
    """Plain weights that are whole numbers have eps 1, as in an integerized network."""
    if isinstance(x, Operand):
        return spread(x)
    values = values_of(x)
    if not is_on_grid(values, ONE) or (np.abs(values) > _MAX_WHOLE_WEIGHT).any():
        raise PlainWeights("an operand has no eps")
    return np.ones((1,) * values.ndim)


def _contract(
    operands: Sequence[Any], labels: Sequence[Sequence[Any]], kept: Sequence[Any]
) -> Steps:
    """Returns the steps of a sum of products, whose result has the axes `kept`."""
    every = list(dict.fromkeys([*kept, *(label for own in labels for label in own)]))
    arguments: list[Any] = []
    for operand, own in zip(operands, labels, strict=True):
        steps = _factor(operand)
        # An axis that a label repeats is read on its diagonal.
        sizes = [max(n for n, at in zip(steps.shape, own, strict=True) if at == x) for x in own]
        arguments += [np.broadcast_to(steps, sizes), list(map(every.index, own))]
    terms = np.asarray(np.einsum(*arguments, list(range(len(every)))))
    return reduce(terms, range(len(kept), len(every)), keepdim=False)


def _with_bias(call: Call, steps: Steps, bias: Any) -> Steps:
    if bias is None:
        return steps
    return add(Operand(call.results[0], call.results[0].shape, steps), bias)


@law("matmul __matmul__ mm bmm mv dot")
def _matmul(call: Call, input: Any, other: Any = None, **renamed: Any) -> Steps:
    (other,) = renamed.values() or [other]
    left, right = len(input.shape), len(other.shape)
    rows, columns = ["row"][: left - 1], ["column"][: right - 1]
    labels = [[*range(2 - left, 0), *rows, "k"], [*range(2 - right, 0), "k", *columns]]
    return _contract([input, other], labels, [*range(2 - max(left, right), 0), *rows, *columns])


@law("Tensor.__rmatmul__")
def _rmatmul(call: Call, input: Any, other: Any) -> Steps:
    return _matmul(call, other, input)


@law("outer")
def _outer(call: Call, input: Any, vec2: Any) -> Steps:
    return _contract([input, vec2], ["i", "j"], "ij")


@law("addmm addmv baddbmm")
def _addmm(call: Call, input: Any, mat1: Any, mat2: Any, *, beta: Any = 1, alpha: Any = 1) -> Steps:
    result = call.results[0]
    product = Operand(result, result.shape, _matmul(call, mat1, mat2))
    return add(scaled(product, alpha), scaled(input, beta))


@law("linear")
def _linear(call: Call, input: Any, weight: Any, bias: Any = None) -> Steps:
    batch, outputs = range(len(input.shape) - 1), ["out"][: len(weight.shape) - 1]
    steps = _contract([input, weight], [[*batch, "k"], [*outputs, "k"]], [*batch, *outputs])
    return _with_bias(call, steps, bias)


@law("einsum")
def _einsum(call: Call, equation: str, *operands: Any, path: Any = None) -> Steps:
    operands = tuple(operands[0]) if isinstance(operands[0], Sequence) else operands
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    if not arrow:
        output = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))

    def spell(term: str, rank: int) -> list[Any]:
        before, _, after = term.partition("...")
        return [*before, *range(len(before + after) - rank, 0), *after]

    terms = zip(inputs.split(","), operands, strict=True)
    labels = [spell(term, len(own.shape)) for term, own in terms]
    return _contract(operands, labels, spell(output, call.results[0].ndim))


@law("qtensor::dot")
def _named_dot(call: Call, lhs: Any, lhs_names: str, rhs: Any, rhs_names: str, over: str) -> Steps:
    labels = [split_names(lhs_names), split_names(rhs_names)]
    kept = [name for name in dict.fromkeys(labels[0] + labels[1]) if name not in split_names(over)]
    return _contract([lhs, rhs], labels, kept)


def _convolve(
    call: Call, input: Any, weight: Any, bias: Any, groups: int, is_transposed: bool
) -> Steps:
    window = range(2 - len(weight.shape), 0)
    ones = [1] * len(window)

    def by_channel(x: Any) -> Steps:
        return np.broadcast_to(reduce(_factor(x), window), (*x.shape[: window[0]], *ones))

    # These are laid out as [sample, group, output, input].
    inputs = by_channel(input).reshape(-1, groups, 1, input.shape[window[0] - 1] // groups)
    weights = by_channel(weight).reshape(1, groups, -1, weight.shape[1])
    inputs = inputs[:1] if (inputs == inputs[:1]).all() and len(inputs) else inputs
    terms = inputs * (weights.swapaxes(2, 3) if is_transposed else weights)
    shape = call.results[0].shape
    steps = np.broadcast_to(reduce(terms, [3]), (*terms.shape[:3], 1))
    steps = steps.reshape(-1, shape[window[0] - 1], *ones)
    steps = steps if len(shape) == steps.ndim else steps[0]
    if isinstance(bias, Operand):
        bias = Operand(bias.tensor, bias.shape, spread(bias).reshape(-1, *ones))
    elif bias is not None:
        bias = values_of(bias).reshape(-1, *ones)
    return _with_bias(call, steps, bias)


def find_channel_axis(func: Function) -> int | None:
    """Returns the axis of a convolution's channels, from the end, and None for any other op."""
    is_convolution = find_law(func) in (_conv, _conv_transpose)
    return _window_axes(Call(func, []))[0] - 1 if is_convolution else None


@law(_each_rank("conv{}d"))
def _conv(
    call: Call,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Steps:
    return _convolve(call, input, weight, bias, groups, is_transposed=False)


@law(_each_rank("conv_transpose{}d"))
def _conv_transpose(
    call: Call,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Steps:
    return _convolve(call, input, weight, bias, groups, is_transposed=True)
