"""Programs with first-class dims, each beside the same program in positional PyTorch."""

import operator
import random

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import qtensor as qt
from qtensor import dimlists, dims

_generator = torch.Generator().manual_seed(0)
WEIGHT = torch.randn(5, 6, generator=_generator)
KERNEL = torch.randn(2, 2, 2, generator=_generator)
IDS = torch.tensor([[3, 0], [1, 1], [2, 0]])


class Function(nn.Module):
    """A function as a module, which torch.export needs."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


class LargestTensor(TorchDispatchMode):
    """Finds the most bytes that any op's result holds."""

    bytes = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if type(result) is torch.Tensor:
            self.bytes = max(self.bytes, result.untyped_storage().nbytes())
        return result


def attention(x):
    batch, query, key, head, feature = dims(sizes=[None, None, None, 2, None])
    q, k = x[batch, query, (head, feature)], x[batch, key, (head, feature)]
    weights = ((q * k).sum(feature) / 2).softmax(key)
    return (weights * k).sum(key).order(batch, query, (head, feature))


# Each of these takes a 4 by 6 tensor, and returns its results with dims and without.
CONSTRUCTS = []


def construct(function):
    CONSTRUCTS.append(function)
    return function


@construct
def views(x):
    i, j, a, b, n, m = dims(sizes=[None, None, 2, None, None, 3])
    axes = dimlists()
    split = x.view(4, 2, 3)
    return (
        x[i, (a, b)].order((b, i), a),
        x[i, 1:5][i].order(i),
        x[1, None, j].order(j),
        x[i].expand(m).order(m, i),
        x[i, j].index((j, i), n).order(n),
        split[axes, b].sum(axes).order(b),
        split[i].order(1, i),
    ), (
        split.permute(2, 0, 1).reshape(12, 2),
        x[:, 1:5].diagonal(),
        x[1, :, None],
        x.expand(3, 4, 6),
        x.T.flatten(),
        split.sum((0, 1)),
        split.permute(2, 0, 1),
    )


@construct
def contractions(x):
    i, j, k, o = dims()
    product = x[i, k] * WEIGHT[o, k]
    return (
        product.sum(k).order(o, i),
        product.mean(k).order(i, o),
        product.order(o, k).reshape(-1).order(i),
        (x[i] * x[j] / 4).sum(0).order(i, j),
        (x[i, k] * x[j, k] * x[j, 0]).sum((j, k)).order(i),
        (x[i, k] * x[i, 0]).sum((i, k)),
    ), (
        WEIGHT @ x.T,
        x @ WEIGHT.T / 6,
        (x[:, None] * WEIGHT).flatten(1),
        x @ x.T / 4,
        x @ x.T @ x[:, 0],
        (x * x[:, :1]).sum(),
    )


@construct
def dim_arguments(x):
    i, j = dims()
    t = x[i, j]
    value, gate = t.chunk(2, j)
    top = t.topk(2, i).values
    return (
        t.softmax(i).order(i, j),
        t.max(j).indices.order(i),
        t.sort(i).values.order(i, j),
        x.view(4, 2, 3)[i].amax((1, i)),
        t.std(i).order(j),
        t.cumsum(j).order(j, i),
        t.unbind(j)[2].order(i),
        (value * gate).order(*value.dims),
        top.order(*top.dims),
        t.renorm(2, j, 1.0).order(i, j),
    ), (
        x.softmax(0),
        x.argmax(1),
        x.sort(0).values,
        x.view(4, 2, 3).amax((0, 2)),
        x.std(0),
        x.cumsum(1).T,
        x[:, 2],
        x[:, :3] * x[:, 3:],
        x.topk(2, 0).values,
        x.renorm(2, 1, 1.0),
    )


@construct
def dims_as_values(x):
    i, j, n, m, b = dims(sizes=[4, 6, 3, 2, None])
    steps = torch.arange(6, dtype=torch.int32)
    return (
        torch.where(i <= j, x[i, j], 0.0).order(i, j),
        x[n + 1, n + m].order(n, m),
        x[IDS[b], j].order(b, 0, j),
        x[i, IDS[b]].order(i, b),
        x[IDS[b, m], IDS[b, :1]].order(b, m),
        (steps + i).order(i),
        (steps[j] + 1).order(j),
    ), (
        x.triu(),
        x[1:].unfold(1, 2, 1).diagonal().T,
        x[IDS],
        x[:, IDS],
        x[IDS, IDS[:, :1]][..., None],
        steps + torch.arange(4)[:, None],
        steps + 1,
    )


@construct
def batching(x):
    i, j = dims()
    row = x[i]
    return (
        F.linear(row, WEIGHT, WEIGHT[:, 0]).order(i),
        (row @ WEIGHT.T).order(i),
        F.layer_norm(row, (6,)).order(i),
        F.conv1d(row.view(2, 3), KERNEL).order(i),
        torch.cat([row, x[j]]).order(i, j),
        row.view(2, 3).T.reshape(6).order(i),
        (torch.zeros_like(row) + 1).order(i),
        x[0].expand_as(row).order(i),
        torch.fake_quantize_per_tensor_affine(row, 0.25, 0, -8, 7).order(i),
    ), (
        F.linear(x, WEIGHT, WEIGHT[:, 0]),
        x @ WEIGHT.T,
        F.layer_norm(x, (6,)),
        F.conv1d(x.view(4, 2, 3), KERNEL),
        torch.cat([x[:, None].expand(4, 4, 6), x.expand(4, 4, 6)], 2),
        x.view(4, 2, 3).mT.reshape(4, 6),
        torch.ones(4, 6),
        x[0].expand(4, 6),
        torch.fake_quantize_per_tensor_affine(x, 0.25, 0, -8, 7),
    )


@construct
def joins(x):
    i, j, s, n, a, b = dims(sizes=[None] * 4 + [2, None])
    left, right = x[i, j].split([a, b], j)
    return (
        qt.stack([x[i, j], x[0, j]], s).order(s, i, j),
        qt.cat([x[i, j], -x[i, j]], i, n).order(n, j),
        left.order(i, a),
        right.order(i, b),
    ), (torch.stack([x, x[0].expand(4, 6)]), torch.cat([x, -x]), x[:, :2], x[:, 2:])


@construct
def writes(x):
    i, j, a, b = dims(sizes=[None, None, 2, None])
    y, z = x.clone(), x.clone()
    before = y[i, j] * y[0, j]
    y[i, j] += x[0, j]
    y[i, :4][i].fill_(3)
    y[i, (a, b)].order(b, a).relu_()
    y[1:][:, j] = x[2, j]
    y[i, 0] = x[i, 1] * 2
    y[i, [5, 3]] = x[i, :2]
    z += x[0]
    z.diagonal().fill_(3)
    z.relu_()
    z[1:] = x[2]
    z[:, 0] = x[:, 1] * 2
    z[:, 5], z[:, 3] = x[:, 0], x[:, 1]
    return (y, before.order(i, j)), (z, x * x[0])


@construct
def masked_writes(x):
    j = dims()
    y = x.clone()
    t = y[:, j]
    t[t < 0] = x[0, j]
    return (y,), (torch.where(x < 0, x[0], x),)


def scatter(x):
    n, j = dims(sizes=[3, None])
    y = x.clone()
    y[n + 1, j] = x[n + 0, j]
    return (y,), (torch.cat([x[:1], x[:3]]),)


# The size of each dim of a random program. Two are equal, so that they have a diagonal.
SIZES = (2, 3, 3, 4)


class Value:
    """A value of a random program: with dims, and as `full`, with an axis for each of SIZES.

    `axes` are the dims that it has, and `full` has size 1 along the others.
    """

    def __init__(self, bound, full, axes):
        self.bound, self.full, self.axes = bound, full, set(axes)


class RandomProgram:
    """A seeded chain of ops on dims. Calling it gives the results with dims and without."""

    def __init__(self, seed, length=8):
        self.seed, self.length = seed, length
        draw = random.Random(seed)
        self.layouts = [draw.sample(range(4), draw.randint(2, 4)) for _ in range(3)]

    def make_inputs(self, **options):
        return tuple(torch.randn([SIZES[n] for n in axes], **options) for axes in self.layouts)

    def __call__(self, *inputs):
        self.draw, self.dims = random.Random(self.seed), dims(sizes=SIZES)
        values = [self.bind(x, axes) for x, axes in zip(inputs, self.layouts, strict=True)]
        steps = [self.combine, self.contract, self.reduce, self.scan, self.mask, self.shift]
        steps += [self.regroup, self.swap, self.diagonal, self.batch]
        for _ in range(self.length):
            x = self.draw.choice(values[-2:])
            result = self.draw.choice(steps)(x, self.draw.choice(values), self.shuffled(x.axes))
            values += [result] if result.axes else []
        return tuple(zip(*map(self.order, values[-3:]), strict=True))

    def shuffled(self, axes):
        return self.draw.sample(sorted(axes), len(axes))

    def named(self, axes):
        return tuple(self.dims[n] for n in axes)

    def bind(self, x, axes):
        full = x.permute(sorted(range(len(axes)), key=axes.__getitem__))
        full = full.reshape([size if n in axes else 1 for n, size in enumerate(SIZES)])
        return Value(x[self.named(axes)], full, axes)

    def order(self, x):
        axes = self.shuffled(x.axes)
        full = x.full.permute(*axes, *(n for n in range(4) if n not in axes))
        return x.bound.order(*self.named(axes)), full.reshape([SIZES[n] for n in axes])

    def positions(self, axis):
        return torch.arange(SIZES[axis]).view([-1 if n == axis else 1 for n in range(4)])

    def combine(self, x, y, _):
        op = self.draw.choice([operator.add, operator.sub, operator.mul, torch.maximum])
        return Value(op(x.bound, y.bound).tanh(), op(x.full, y.full).tanh(), x.axes | y.axes)

    def contract(self, x, y, _):
        over = self.shuffled(x.axes | y.axes)[: self.draw.randint(1, 2)]
        bound = (x.bound * y.bound * 0.5).sum(self.named(over))
        return Value(bound, (x.full * y.full * 0.5).sum(over, True), (x.axes | y.axes) - {*over})

    def reduce(self, x, _, axes):
        op = self.draw.choice([torch.sum, torch.mean, torch.amax, torch.logsumexp])
        over = axes[: self.draw.randint(1, 2)]
        return Value(op(x.bound, self.named(over)), op(x.full, over, True), x.axes - {*over})

    def scan(self, x, _, axes):
        op = self.draw.choice([torch.softmax, torch.cumsum, torch.log_softmax])
        return Value(op(x.bound, self.dims[axes[0]]), op(x.full, axes[0]), x.axes)

    def mask(self, x, y, _):
        first, second = self.draw.sample(range(4), 2)
        bound = torch.where(self.dims[first] < self.dims[second], x.bound, y.bound)
        full = torch.where(self.positions(first) < self.positions(second), x.full, y.full)
        return Value(bound, full, x.axes | y.axes | {first, second})

    def shift(self, x, _, axes):
        dim = self.dims[axes[0]]
        return Value(x.bound.index(dim, (dim + 1) % dim.size), x.full.roll(-1, axes[0]), x.axes)

    def regroup(self, x, _, axes):
        """Flattens dims, reverses the axis, and splits it again."""
        group = self.named(axes[:2])
        return Value(x.bound.order(group).flip(0)[group,], x.full.flip(axes[:2]), x.axes)

    def swap(self, x, *_):
        if not {1, 2} <= x.axes:
            return x
        bound = x.bound.order(*self.named([1, 2]))[self.named([2, 1])]
        return Value(bound, x.full.transpose(1, 2), x.axes)

    def diagonal(self, x, *_):
        if not {1, 2} <= x.axes:
            return x
        full = x.full.diagonal(0, 1, 2).movedim(-1, 1).unsqueeze(2)
        return Value(x.bound.index(self.dims[2], self.dims[1]), full, x.axes - {2})

    def batch(self, x, _, axes):
        """Runs a layer on one positional axis, batched over the other dims."""
        dim, weight = self.dims[axes[0]], WEIGHT[: SIZES[axes[0]], : SIZES[axes[0]]]
        full = F.linear(x.full.movedim(axes[0], -1), weight).movedim(-1, axes[0])
        return Value(F.linear(x.bound.order(dim), weight)[dim], full, x.axes)
