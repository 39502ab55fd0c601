"""The views and layers that random graphs are made of.

Each `draw_*` function takes a `Draw`, and returns a function of tensors, or None if it does not
suit the operand. Given float32, that function is the model's code. Given float64, it is plain
positional PyTorch on exact values.
"""

import math
import random
from dataclasses import dataclass

import torch
import torch.nn.functional as F

import qtensor as qt

# Around the widths of vectors, tiles and warps.
SIZES = (1, 1, 2, 3, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 48, 65)
NAMES = ("a", "größe", "长度", "_0", "f32", "eps", "x" * 40, "Ω")


@dataclass
class Draw:
    """A source of choices about one tensor, whose dynamic sizes are None."""

    rng: random.Random
    shape: tuple

    @property
    def rank(self):
        return len(self.shape)

    def static_axis(self, least=1):
        axes = [axis for axis, size in enumerate(self.shape) if (size or 0) >= least]
        return self.rng.choice(axes) if axes else None

    def some_axes(self):
        return self.rng.sample(range(self.rank), self.rng.randint(1, self.rank))

    def constant(self, *shape, scale=1.0):
        values = scale * torch.randn(shape)
        return lambda like: values.to(like.dtype)

    def weights(self, *shape):
        """Weights with one step, or one for each index along the first axis."""
        high = self.rng.choice([127, 127, 63, 7, 1])
        codes = torch.randint(-high, high + 1, shape)
        if self.rng.random() < 0.1:
            codes = codes.sign() * high
        steps = (torch.rand(self.rng.choice([1, shape[0]])) + 0.5) / high
        exact = codes.double() * steps.double().reshape(-1, *[1] * (len(shape) - 1))
        values, zeros = exact.float(), torch.zeros(len(steps), dtype=torch.int32)
        step = steps[0].item()

        def get(like):
            if like.dtype == torch.float64:
                return exact
            if len(zeros) == 1:
                return torch.fake_quantize_per_tensor_affine(values, step, 0, -128, 127)
            return torch.fake_quantize_per_channel_affine(values, steps, zeros, 0, -128, 127)

        return get


def either(labelled, positional):
    return lambda *xs: (positional if xs[0].dtype == torch.float64 else labelled)(*xs)


# Views


def draw_permute(draw):
    order = draw.rng.sample(range(draw.rank), draw.rank)
    return lambda x: x.permute(order)


def draw_slice(draw):
    if (axis := draw.static_axis(2)) is None:
        return None
    start = draw.rng.randrange(draw.shape[axis]) // 2
    stop = draw.rng.choice([None, draw.rng.randint(start + 1, draw.shape[axis])])
    index = (slice(None),) * axis + (slice(start, stop, draw.rng.choice([1, 1, 2, 3])),)
    return lambda x: x[index]


def draw_merge(draw):
    axis = draw.rng.randrange(draw.rank)
    return (lambda x: x.flatten(axis - 1, axis)) if axis else None


def draw_split(draw):
    if (axis := draw.static_axis()) is None or draw.rank > 4:
        return None
    size = draw.shape[axis]
    factor = draw.rng.choice([n for n in range(1, size + 1) if size % n == 0])
    return lambda x: x.unflatten(axis, (factor, size // factor))


def draw_pad(draw):
    axis = draw.rng.randrange(draw.rank)
    amounts = [0, 0] * (draw.rank - 1 - axis) + [draw.rng.randrange(3), draw.rng.randrange(3)]
    return lambda x: F.pad(x, amounts)


def draw_reorder(draw):
    if (axis := draw.static_axis(2)) is None:
        return None
    picks = torch.randint(draw.shape[axis], (draw.rng.choice(SIZES),))
    return draw.rng.choice(
        [
            lambda x: x.flip(axis),
            lambda x: x.roll(1, axis),
            lambda x: x.index_select(axis, picks),
            lambda x: x.repeat_interleave(2, axis),
        ]
    )


def draw_select(draw):
    if (axis := draw.static_axis()) is None:
        return None
    index = draw.rng.randrange(draw.shape[axis])
    return lambda x: x.select(axis, index)


def draw_repeat(draw):
    axis, count = draw.rng.randint(0, draw.rank), draw.rng.randint(1, 3)
    sizes = [count if own == axis else -1 for own in range(draw.rank + 1)]
    return (lambda x: x.unsqueeze(axis).expand(sizes)) if draw.rank < 5 else None


def draw_restack(draw):
    axis, to = draw.static_axis(), draw.rng.randrange(draw.rank)
    if axis is None or draw.shape[axis] > 5:
        return None
    return lambda x: torch.stack(x.unbind(axis), to)


VIEWS = (
    *[draw_permute] * 3,
    draw_slice,
    draw_slice,
    draw_merge,
    draw_split,
    draw_pad,
    draw_reorder,
    draw_select,
    draw_repeat,
    draw_restack,
)

# Layers of one operand


def draw_linear(draw):
    if draw.shape[-1] is None:
        return None
    count = draw.rng.choice(SIZES)
    weights, bias = draw.weights(count, draw.shape[-1]), draw.constant(count)
    return lambda x: F.linear(x, weights(x), bias(x))


def draw_convolution(draw):
    if draw.rank < 3 or (channels := draw.shape[1]) is None:
        return None
    rng, spatial = draw.rng, range(draw.rank - 2)
    groups = rng.choice([1, 1, channels, math.gcd(channels, 4)])
    count = groups * rng.choice(SIZES if groups == 1 else [1, 1, 2, 5])
    taps = [rng.choice([1, 1, 2, 3, 3, 5]) for _ in spatial]
    strides = [rng.choice([1, 1, 2, 3]) for _ in spatial]
    dilations = [rng.choice([1, 1, 1, 2]) for _ in spatial]
    padding = [rng.randint(0, size - 1) for size in taps]
    if rng.random() < 0.3:
        taps, strides, dilations, padding = ([n] * len(spatial) for n in (3, 1, 1, 1))
    weights, bias = draw.weights(count, channels // groups, *taps), draw.constant(count)
    convolve = (F.conv1d, F.conv2d, F.conv3d)[draw.rank - 3]
    return lambda x: convolve(x, weights(x), bias(x), strides, padding, dilations, groups)


def draw_transposed_convolution(draw):
    if draw.rank not in (3, 4) or None in draw.shape[1:]:
        return None
    taps, stride = draw.rng.randint(1, 4), draw.rng.randint(1, 3)
    padding = draw.rng.randint(0, (taps - 1) // 2)
    weights = draw.weights(draw.rng.choice(SIZES), draw.shape[1], *[taps] * (draw.rank - 2))
    convolve = F.conv_transpose1d if draw.rank == 3 else F.conv_transpose2d
    return lambda x: convolve(x, weights(x).transpose(0, 1), None, stride, padding)


def draw_resize(draw):
    if draw.rank != 4:
        return None
    mode = "nearest" if None in draw.shape[2:] else draw.rng.choice(["nearest", "bilinear"])
    return lambda x: F.interpolate(x, scale_factor=2, mode=mode)


def draw_scan(draw):
    axis = draw.rng.randrange(draw.rank)
    if draw.shape[axis] is None:
        return None
    return draw.rng.choice([lambda x: x.cumsum(axis), lambda x: x.sort(axis).values])


def draw_pool(draw):
    if draw.rank not in (3, 4):
        return None
    size, stride = draw.rng.randint(1, 3), draw.rng.randint(1, 2)
    padding = draw.rng.randint(0, size // 2)
    pools = (F.max_pool1d, F.avg_pool1d) if draw.rank == 3 else (F.max_pool2d, F.avg_pool2d)
    pool = draw.rng.choice(pools)
    return lambda x: pool(x, size, stride, padding)


def draw_reduction(draw):
    axes = draw.some_axes()[:2]
    keeps = len(axes) == draw.rank or draw.rng.random() < 0.5
    # A mean over a dynamic axis is a float layer.
    means = [torch.mean] if all(draw.shape[axis] for axis in axes) else []
    reduce = draw.rng.choice([torch.sum, torch.amax, torch.amin, *means])
    return lambda x: reduce(x, axes, keeps)


def draw_affine(draw):
    shape = [size if size and draw.rng.random() < 0.4 else 1 for size in draw.shape]
    factor, offset = draw.constant(*shape), draw.constant(*shape)
    return lambda x: x * factor(x) + offset(x)


def draw_copy(draw):
    return torch.clone


def draw_named_dot(draw):
    if (axis := draw.static_axis()) is None:
        return None
    *names, new = draw.rng.sample(NAMES, draw.rank + 1)
    weights = draw.weights(draw.rng.choice(SIZES), draw.shape[axis])
    kept = [*names[:axis], *names[axis + 1 :], new]
    order = draw.rng.sample(range(draw.rank), draw.rank)

    def labelled(x):
        y = qt.NamedTensor(x, names).dot(
            names[axis], qt.NamedTensor(weights(x), (new, names[axis]))
        )
        return y.transpose(*[kept[index] for index in order]).values

    return either(labelled, lambda x: F.linear(x.movedim(axis, -1), weights(x)).permute(order))


def draw_dim_product(draw):
    if (axis := draw.static_axis()) is None:
        return None
    weights = draw.weights(draw.rng.choice(SIZES), draw.shape[axis])
    order = draw.rng.sample(range(draw.rank), draw.rank)

    def labelled(x):
        *dims, new = (qt.Dim(f"d{index}") for index in range(draw.rank + 1))
        kept = [*dims[:axis], *dims[axis + 1 :], new]
        y = (x[tuple(dims)] * weights(x)[new, dims[axis]]).sum(dims[axis])
        return y.order(*[kept[index] for index in order])

    return either(labelled, lambda x: F.linear(x.movedim(axis, -1), weights(x)).permute(order))


INTEGER_LAYERS = (
    *[draw_convolution] * 6,
    *[draw_linear] * 2,
    *[draw_pool] * 2,
    draw_transposed_convolution,
    draw_resize,
    draw_scan,
    draw_reduction,
    draw_affine,
    draw_copy,
    draw_named_dot,
    draw_dim_product,
)


def draw_function(draw):
    return draw.rng.choice([torch.sigmoid, torch.tanh, F.gelu, F.silu, F.hardswish, F.elu])


def draw_mean(draw):
    axis = draw.rng.randrange(draw.rank)
    return lambda x: x.mean(axis, keepdim=True)


def draw_softmax(draw):
    axis = draw.rng.choice([-1, draw.rng.randrange(draw.rank)])
    return lambda x: x.softmax(axis)


def draw_norm(draw):
    if (size := draw.shape[-1]) is None:
        return None
    weight, bias = draw.constant(size), draw.constant(size)
    # A large eps keeps a row that is almost constant from amplifying f32's rounding.
    return lambda x: F.layer_norm(x, (size,), weight(x), bias(x), eps=0.5)


def draw_float_linear(draw):
    if (size := draw.shape[-1]) is None:
        return None
    weights = draw.constant(draw.rng.choice(SIZES), size, scale=size**-0.5)
    return lambda x: F.linear(x, weights(x))


FLOAT_LAYERS = (draw_function, draw_mean, draw_softmax, draw_norm, draw_float_linear)

# Layers of two operands of one shape


def draw_elementwise(draw):
    combine = draw.rng.choice([torch.add, torch.add, torch.sub, torch.mul, torch.maximum])
    if draw.rng.random() < 0.7:
        return combine
    axes = draw.some_axes()
    return lambda x, y: combine(x, y.amax(axes, keepdim=True))


def draw_choice(draw):
    return lambda x, y: torch.where(x > 0, y, -x)


def draw_cat(draw):
    axis = draw.rng.randrange(draw.rank)
    return draw.rng.choice(
        [lambda x, y: torch.cat([x, y], axis), lambda x, y: torch.cat([y, x, y], axis)]
    )


def draw_matmul(draw):
    if draw.rank < 2:
        return None
    return draw.rng.choice([lambda x, y: x @ y.mT, lambda x, y: x.mT @ y])


def draw_named_sum(draw):
    names = draw.rng.sample(NAMES, draw.rank)
    order = draw.rng.sample(range(draw.rank), draw.rank)

    def labelled(x, y):
        moved = qt.NamedTensor(y.permute(order), [names[axis] for axis in order])
        return (qt.NamedTensor(x, names) + moved).values

    return either(labelled, torch.add)


def draw_dim_sum(draw):
    bound = draw.rng.randint(1, draw.rank)
    order = draw.rng.sample(range(bound), bound)

    def labelled(x, y):
        dims = tuple(qt.Dim(f"d{index}") for index in range(bound))
        return (x[dims] - y[dims].relu()).order(*[dims[axis] for axis in order])

    return either(labelled, lambda x, y: (x - y.relu()).permute(*order, *range(bound, draw.rank)))


JOINS = (*[draw_elementwise] * 3, draw_choice, draw_cat, draw_matmul, draw_named_sum, draw_dim_sum)

ACTIVATIONS = (torch.clone, torch.clone, torch.relu, F.relu6)
